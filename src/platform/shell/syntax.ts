import { readFile } from 'node:fs/promises';
import { Language, Parser, type TreeCursor } from 'web-tree-sitter';
import {
  type Assignment,
  type Doubt,
  literal,
  literalValue,
  MAX_COMMAND_CHARS,
  MAX_PARSE_MS,
  MAX_PARSER_STEPS,
  MAX_TREE_DEPTH,
  type Redirect,
  type Word,
} from './script';

/** A copy of a tree-sitter node that outlives the wasm tree. */
export interface SyntaxNode {
  readonly type: string;
  readonly field: string | undefined;
  /** False for punctuation and keywords, whose type is their text. */
  readonly isNamed: boolean;
  readonly start: number;
  readonly end: number;
  readonly text: string;
  readonly children: readonly SyntaxNode[];
}

/** A tree with a doubt is a best effort. */
export type ReadSyntax = (source: string) => { root?: SyntaxNode; doubt?: Doubt['reason'] };

export async function loadSyntaxReader(): Promise<ReadSyntax> {
  await Parser.init();
  // Given a path, the library would use a dynamic import, which not every CommonJS host allows.
  const bash = await Language.load(await readFile(require.resolve('tree-sitter-bash/tree-sitter-bash.wasm')));
  return (source) => (source.length > MAX_COMMAND_CHARS ? { doubt: 'too-long' } : read(bash, source));
}

function read(bash: Language, source: string): ReturnType<ReadSyntax> {
  const allocated: { delete(): void }[] = [];
  try {
    // The grammar's scanner keeps here-document state, so a shared parser would let one command colour the next.
    const parser = new Parser();
    allocated.push(parser);
    let steps = 0;
    const deadline = performance.now() + MAX_PARSE_MS;
    const shouldStop = (): boolean => ++steps > MAX_PARSER_STEPS || performance.now() > deadline;
    const tree = parser.setLanguage(bash).parse(source, null, { progressCallback: shouldStop });
    if (!tree) return { doubt: 'too-intricate' };
    allocated.push(tree);
    const cursor = tree.walk();
    allocated.push(cursor);
    const root = copy(cursor, source, 0);
    if (!root) return { doubt: 'too-deep' };
    return tree.rootNode.hasError ? { root, doubt: 'syntax-error' } : { root };
  } catch {
    return { doubt: 'syntax-error' };
  } finally {
    for (const resource of allocated.reverse()) resource.delete();
  }
}

function copy(cursor: TreeCursor, source: string, depth: number): SyntaxNode | undefined {
  if (depth > MAX_TREE_DEPTH) return undefined;
  const { nodeType: type, nodeIsNamed: isNamed, startIndex: start, endIndex: end } = cursor;
  const field = cursor.currentFieldName ?? undefined;
  const children: SyntaxNode[] = [];
  if (cursor.gotoFirstChild()) {
    do {
      const child = copy(cursor, source, depth + 1);
      if (!child) return undefined;
      children.push(child);
    } while (cursor.gotoNextSibling());
    cursor.gotoParent();
  }
  return { type, field, isNamed, start, end, text: source.slice(start, end), children };
}

export function childOfType(node: SyntaxNode, type: string): SyntaxNode | undefined {
  return node.children.find((child) => child.type === type);
}

export function childrenInField(node: SyntaxNode, field: string): SyntaxNode[] {
  return node.children.filter((child) => child.field === field);
}

export function tokensOf(node: SyntaxNode): SyntaxNode[] {
  return node.children.length > 0 ? node.children.flatMap(tokensOf) : [node];
}

export function isRedirect(node: SyntaxNode): boolean {
  return node.type.endsWith('_redirect');
}

// Reads single commands and redirects out of the shapes that the grammar gives them.

const CHAINS = new Set(['list', 'pipeline', 'negated_command', 'redirected_statement']);
/** Between `[` and `]`, any other operator is the shell's own: `[ a > b ]` writes to `b`. */
const TEST_PUNCTUATION = new Set(['[', ']', '!', '=', '==', '!=']);

export function wordNodesOf(command: SyntaxNode): SyntaxNode[] {
  if (command.type === 'test_command') return command.children.flatMap(termsOf);
  const isPrefix = (node: SyntaxNode): boolean => command.type === 'command' && node.type === 'variable_assignment';
  return command.children.filter((node) => !isPrefix(node) && !isRedirect(node) && node.type !== 'comment');
}

export function assignmentsOf(command: SyntaxNode): Assignment[] {
  if (command.type !== 'command') return [];
  return command.children
    .filter(({ type }) => type === 'variable_assignment')
    .map((assignment) => {
      const [value] = childrenInField(assignment, 'value');
      return { name: assignedName(assignment), value: value ? readWord(value) : literal('') };
    });
}

/** Those that outlast a command, unlike the `A` of `A=1 make`. */
export function variablesSetBy(node: SyntaxNode): string[] {
  if (node.type === 'command') return [];
  const counters = node.type === 'for_statement' ? childrenInField(node, 'variable') : [];
  const assignments = node.children.filter(({ type }) => type === 'variable_assignment');
  return [...counters.map(({ text }) => text), ...assignments.map(assignedName)];
}

export function assignedName(assignment: SyntaxNode): string {
  const [target] = assignment.children;
  return (target?.children[0] ?? target)?.text ?? '';
}

export function isMisreadTest(node: SyntaxNode): boolean {
  const isForeign = ({ type, isNamed }: SyntaxNode): boolean =>
    isNamed ? type === 'redirected_statement' || type === 'regex' : !TEST_PUNCTUATION.has(type);
  return node.children[0]?.type === '[' && wordNodesOf(node).some(isForeign);
}

/** The grammar files the `b` of `a >file b` under the redirect, though it is an argument of `a`. */
export function strayArguments(redirect: SyntaxNode): SyntaxNode[] {
  const destinations = childrenInField(redirect, 'destination');
  return [
    ...(closesDescriptor(redirect) ? destinations : destinations.slice(1)),
    ...childrenInField(redirect, 'argument'),
    ...redirect.children.filter(isRedirect).flatMap(strayArguments),
  ];
}

/** The grammar hangs the redirect of `a && b >file` on the whole list, though it belongs to `b`. */
export function redirectedPart(statement: SyntaxNode): SyntaxNode {
  const last = statement.children.findLast((child) => !isRedirect(child));
  return last && CHAINS.has(statement.type) ? redirectedPart(last) : statement;
}

export function readRedirect(node: SyntaxNode): Omit<Redirect, 'folders'> {
  if (closesDescriptor(node)) return { direction: 'descriptor', target: literal('-') };
  const at = node.children.findIndex(({ isNamed }) => !isNamed);
  const [operator, operand] = node.children.slice(at);
  if (operand?.type === 'heredoc_start') return { direction: 'text', target: literal(operand.text) };
  const target = operand ? readWord(operand) : literal('');
  return { direction: directionOf(operator?.type, target), target };
}

function directionOf(operator: string | undefined, target: Word): Redirect['direction'] {
  if (operator === '<<<') return 'text';
  if ((operator === '<&' || operator === '>&') && /^(?:\d+|-)$/.test(literalValue(target) ?? '')) return 'descriptor';
  return operator === '<' || operator === '<&' ? 'read' : 'write';
}

function closesDescriptor(redirect: SyntaxNode): boolean {
  return (childOfType(redirect, '>&-') ?? childOfType(redirect, '<&-')) !== undefined;
}

function termsOf(node: SyntaxNode): SyntaxNode[] {
  return node.type.endsWith('_expression') && node.type !== 'brace_expression'
    ? node.children.flatMap(termsOf)
    : [node];
}

/** A run of a word's value, or an expansion if it has no `text`. */
interface WordPart {
  readonly text?: string;
  readonly isQuoted: boolean;
}

/** Stands for a quoted character where only the unquoted ones have a meaning. */
const INERT = '_';
const ANSI_C_ESCAPES: Readonly<Record<string, string>> = { n: '\n', r: '\r', t: '\t', '\\': '\\', "'": "'", '"': '"' };
const BARE_TOKENS = new Set(['word', 'number', 'variable_name', 'test_operator', 'extglob_pattern', 'regex']);
const FOLDER_VARIABLES = new Map(Object.entries({ $HOME: '~', '${HOME}': '~', $PWD: '.', '${PWD}': '.' }));

export function readWord(node: SyntaxNode): Word {
  const source = node.text;
  const parts = partsOf(node);
  const value = parts.map(({ text = INERT }) => text).join('');
  const bare = parts.map(({ text = INERT, isQuoted }) => (isQuoted ? INERT.repeat(text.length) : text)).join('');
  const wildcard = firstWildcard(bare);
  const expansions = parts.filter(({ text }) => text === undefined);

  if (hasBraceExpansion(bare)) return { kind: 'computed', source, splits: true, sketch: sketchOf(node) };
  if (expansions.length > 0 || /(?:^|[=:])~/.test(bare)) {
    const splits = wildcard >= 0 || expansions.some(({ isQuoted }) => !isQuoted);
    return { kind: 'computed', source, splits, sketch: sketchOf(node) };
  }
  if (wildcard >= 0) return { kind: 'glob', source, value, prefix: value.slice(0, wildcard) };
  return { kind: 'literal', source, value };
}

/** `text` with each backslash and the character that it protects made harmless. */
export function withoutEscapes(text: string): string {
  return text.replaceAll(/\\./gs, INERT);
}

export function isVariableName(text: string): boolean {
  return /^[A-Za-z_]\w*$/.test(text);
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
