// The values of words, assignments and redirects, as far as they are known before the command runs.

import { type Assignment, literal, literalValue, type Redirect, setOf, type Word } from './script';
import { assignedName, childrenInField, closesDescriptor, type SyntaxNode } from './syntax';

/** A run of a word's value, or an expansion if it has no `text`. */
interface WordPart {
  readonly text?: string;
  readonly isQuoted: boolean;
}

/** Stands for a quoted character where only the unquoted ones have a meaning. */
const INERT = '_';
const ANSI_C_ESCAPES: Readonly<Record<string, string>> = { n: '\n', r: '\r', t: '\t', '\\': '\\', "'": "'", '"': '"' };
const BARE_TOKENS = setOf('word number variable_name test_operator extglob_pattern regex');
const FOLDER_VARIABLES = new Map(Object.entries({ $HOME: '~', '${HOME}': '~', $PWD: '.', '${PWD}': '.' }));

export function assignmentsOf(command: SyntaxNode): Assignment[] {
  if (command.type !== 'command') return [];
  return command.children
    .filter(({ type }) => type === 'variable_assignment')
    .map((assignment) => {
      const [value] = childrenInField(assignment, 'value');
      return { name: assignedName(assignment), value: value ? readWord(value) : literal('') };
    });
}

export function readRedirect(node: SyntaxNode): Omit<Redirect, 'folders'> {
  if (closesDescriptor(node)) return { direction: 'descriptor', target: literal('-') };
  const [operator, operand] = node.children.slice(node.children.findIndex(({ isNamed }) => !isNamed));
  if (operand?.type === 'heredoc_start') return { direction: 'text', target: literal(operand.text) };
  const target = operand ? readWord(operand) : literal('');
  return { direction: directionOf(operator?.type, target), target };
}

function directionOf(operator: string | undefined, target: Word): Redirect['direction'] {
  if (operator === '<<<') return 'text';
  if ((operator === '<&' || operator === '>&') && /^(?:\d+|-)$/.test(literalValue(target) ?? '')) return 'descriptor';
  return operator === '<' || operator === '<&' ? 'read' : 'write';
}

export function readWord(node: SyntaxNode): Word {
  const source = node.text;
  const parts = partsOf(node);
  const value = parts.map(({ text = INERT }) => text).join('');
  const bare = parts.map(({ text = INERT, isQuoted }) => (isQuoted ? INERT.repeat(text.length) : text)).join('');
  const wildcard = firstWildcard(bare);
  const expansions = parts.filter(({ text }) => text === undefined);

  const hasBraces = hasBraceExpansion(bare);
  if (hasBraces || expansions.length > 0 || /(?:^|[=:])~/.test(bare)) {
    const splits = hasBraces || wildcard >= 0 || expansions.some(({ isQuoted }) => !isQuoted);
    return { kind: 'computed', source, splits, sketch: sketchOf(node) };
  }
  if (wildcard >= 0) return { kind: 'glob', source, value, prefix: value.slice(0, wildcard) };
  return { kind: 'literal', source, value };
}

function sketchOf(node: SyntaxNode): string {
  if (node.type === 'concatenation' || node.type === 'string') return node.children.map(sketchOf).join('');
  if (node.type === '"') return '';
  if (node.type === 'string_content') return node.text;
  const parts = partsOf(node).map(({ text = '…' }) => text);
  return FOLDER_VARIABLES.get(node.text) ?? parts.join('');
}

function partsOf(node: SyntaxNode): WordPart[] {
  const { type, text } = node;
  if (BARE_TOKENS.has(type) || (!node.isNamed && !text.includes('$'))) return unquoted(text);
  switch (type) {
    case 'command_name':
    case 'concatenation':
      return node.children.flatMap(partsOf);
    case 'variable_assignment':
      // As an argument of `export` and its kin, an assignment is not split.
      return node.children.flatMap(partsOf).map((part) => ({ ...part, isQuoted: true }));
    case 'raw_string':
      return [{ text: text.slice(1, -1), isQuoted: true }];
    case 'string':
      return [doubleQuoted(text.slice(1, -1))];
    case 'ansi_c_string':
      return [ansiC(text.slice(2, -1))];
    default:
      // An exit status is digits, so it is as good as quoted.
      return [{ isQuoted: text === '$?' }];
  }
}

function unquoted(text: string): WordPart[] {
  return text.split(/\\(.)/s).map((part, index) => ({ text: part, isQuoted: index % 2 === 1 }));
}

function doubleQuoted(body: string): WordPart {
  // "$@" and "${list[@]}" are many words in spite of their quotes.
  if (/`|\$[\w({[@*#?$!-]/.test(body.replaceAll(/\\./gs, ' '))) return { isQuoted: !body.includes('@') };
  return { text: body.replaceAll(/\\(?:\n|([$`"\\]))/g, '$1'), isQuoted: true };
}

function ansiC(body: string): WordPart {
  const parts = body.split(/\\(.)/s).map((part, index) => (index % 2 === 1 ? ANSI_C_ESCAPES[part] : part));
  return parts.includes(undefined) ? { isQuoted: true } : { text: parts.join(''), isQuoted: true };
}

function firstWildcard(bare: string): number {
  const lastBracket = bare.lastIndexOf(']');
  return bare.split('').findIndex((char, at) => char === '*' || char === '?' || (char === '[' && at < lastBracket));
}

function hasBraceExpansion(bare: string): boolean {
  const [open, close] = [bare.indexOf('{'), bare.lastIndexOf('}')];
  return open >= 0 && close > open && /,|\.\./.test(bare.slice(open, close));
}
