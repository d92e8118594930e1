import { domainToASCII } from 'node:url';
import { globExcess } from '../../platform/files/glob';

export type Behaviour = 'allow' | 'ask' | 'deny';

export interface Parameter {
  readonly name: string;
  readonly pattern: string;
}

/** With neither a specifier nor a parameter, a rule is bare. With both, its text can be read either way. */
export interface RuleSyntax {
  /** May hold wildcards. */
  readonly tool: string;
  /** What it asks of a call besides its tool. */
  readonly specifier?: { readonly kind: 'command' | 'path' | 'domain' | 'name'; readonly pattern: string };
  readonly parameter?: Parameter;
}

type ParsedRule = RuleSyntax | { readonly malformed: string } | { readonly ignored: string };

const SHAPE = /^([\w*.-]+)(?:\((.+)\))?$/s;
const TWO_RULES = /\)[\s,]+[A-Z]\w*\(/;
const BASH_PARAMETERS = new Set(['dangerouslyDisableSandbox', 'description', 'run_in_background', 'timeout']);
/** A rule on their raw text would miss every other way to spell the same thing. */
const MAIN_PARAMETERS = new Set(
  'Bash.command Edit.file_path Glob.path Grep.path Read.file_path WebFetch.url Write.file_path'.split(' '),
);
const USE_INSTEAD = new Map([
  ...['MultiEdit', 'NotebookEdit', 'Write'].map((tool) => [tool, 'Edit'] as const),
  ...['Glob', 'Grep', 'LS', 'NotebookRead'].map((tool) => [tool, 'Read'] as const),
]);
/** Existing settings have rules for these. */
const ABSENT_TOOLS = new Set(['Cd', 'PowerShell', 'SlashCommand']);

export function readRule(text: string, behaviour: Behaviour): ParsedRule {
  const [, name, inside] = SHAPE.exec(text.trim()) ?? [];
  if (name === undefined || (TWO_RULES.test(text) && splitRules(text).length > 1))
    return { malformed: 'a rule is one Tool or one Tool(specifier)' };
  if (behaviour === 'allow' && name.includes('*') && !/^mcp__[^*]+__/.test(name)) {
    return { malformed: 'a wildcard may allow only the tools of one MCP server, as in mcp__server__*' };
  }
  const tool = name === 'Task' ? 'Agent' : /^mcp__(?!.*__)[^*]+$/.test(name) ? `${name}__*` : name;
  const content = inside?.trim() ?? '*';
  if (content === '*') return { tool };
  if (content === '') return { malformed: 'its parentheses are empty' };

  const parameter = behaviour === 'allow' ? undefined : parameterIn(content);
  if (parameter && parameter.pattern !== '*' && MAIN_PARAMETERS.has(`${tool}.${parameter.name}`)) {
    const instead = 'Bash(command), Read(path), Edit(path) or WebFetch(domain:host)';
    return { malformed: `${parameter.name} is not matched as a parameter; write ${instead}` };
  }
  return specified(tool, content, parameter);
}

function specified(tool: string, content: string, parameter: Parameter | undefined): ParsedRule {
  switch (tool) {
    case 'Bash':
      // `Bash(timeout:*)` is about the program of that name.
      if (parameter && BASH_PARAMETERS.has(parameter.name) && content !== 'timeout:*') return { tool, parameter };
      return { tool, specifier: { kind: 'command', pattern: prefixed(content.replaceAll(/\\([()])/g, '$1')) } };
    case 'Read':
    case 'Edit': {
      const malformed = globExcess(content);
      return malformed ? { malformed } : { tool, specifier: { kind: 'path', pattern: content }, parameter };
    }
    case 'Agent':
    case 'Skill':
      return { tool, specifier: { kind: 'name', pattern: prefixed(content) }, parameter };
    case 'WebFetch':
      if (parameter && ['offset', 'prompt'].includes(parameter.name)) return { tool, parameter };
      return domainRule(content);
    default: {
      if (parameter) return { tool, parameter };
      const instead = USE_INSTEAD.get(tool);
      if (instead) return { ignored: `only Read and Edit rules take a path, so write ${instead}(${content})` };
      if (ABSENT_TOOLS.has(tool)) return { ignored: `Longhaul has no ${tool} tool` };
      return { malformed: `${tool} takes no specifier, except parameter:value in a deny or ask rule` };
    }
  }
}

function parameterIn(content: string): Parameter | undefined {
  const [, name, pattern] = /^([\w-]+)\s*:\s*(.+)$/s.exec(content) ?? [];
  return name && pattern ? { name, pattern } : undefined;
}

function prefixed(pattern: string): string {
  return pattern.endsWith(':*') ? `${pattern.slice(0, -':*'.length).trimEnd()} *` : pattern;
}

function domainRule(content: string): ParsedRule {
  const [, host = ''] = /^domain:\s*([^\s/:?#@]+|\[[\da-f:.]+\])$/i.exec(content) ?? [];
  const pattern = domainToASCII(host).replace(/\.$/, '');
  if (pattern === '') return { malformed: 'it takes a host without scheme, port or path, as in domain:example.com' };
  return { tool: 'WebFetch', specifier: { kind: 'domain', pattern } };
}

/** The rules in a list such as `Bash(git commit *),Edit`. Commas and spaces separate only outside parentheses. */
export function splitRules(text: string): string[] {
  const rules = [''];
  let depth = 0;
  for (const [token] of text.matchAll(/\\?./gs)) {
    if (token === '(') depth++;
    if (token === ')' && depth > 0) depth--;
    if (depth === 0 && /^[\s,]$/.test(token)) rules.push('');
    else rules[rules.length - 1] += token;
  }
  return rules.filter(Boolean);
}
