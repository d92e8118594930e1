import { readFile } from 'node:fs/promises';
import { Language, Parser, type TreeCursor } from 'web-tree-sitter';
import { type Ambiguity, MAX_COMMAND_CHARS, MAX_PARSE_MS, MAX_PARSER_STEPS, MAX_TREE_DEPTH, setOf } from './script';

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

export async function loadGrammar(): Promise<Language> {
  await Parser.init();
  // Given a path, the library would use a dynamic import, which not every CommonJS host allows.
  return Language.load(await readFile(require.resolve('tree-sitter-bash/tree-sitter-bash.wasm')));
}

/** A tree with a doubt is a best effort. */
export function readSyntax(bash: Language, source: string): { root?: SyntaxNode; ambiguity?: Ambiguity['reason'] } {
  if (source.length > MAX_COMMAND_CHARS) return { ambiguity: 'too-long' };
  let parser, tree, cursor;
  try {
    // The grammar's scanner keeps here-document state, so a shared parser would let one command colour the next.
    parser = new Parser();
    let steps = 0;
    const deadline = performance.now() + MAX_PARSE_MS;
    const shouldStop = (): boolean => ++steps > MAX_PARSER_STEPS || performance.now() > deadline;
    tree = parser.setLanguage(bash).parse(source, null, { progressCallback: shouldStop });
    if (!tree) return { ambiguity: 'too-intricate' };
    cursor = tree.walk();
    const root = copy(cursor, source, 0);
    if (!root) return { ambiguity: 'too-deep' };
    return tree.rootNode.hasError ? { root, ambiguity: 'syntax-error' } : { root };
  } catch {
    return { ambiguity: 'syntax-error' };
  } finally {
    for (const resource of [cursor, tree, parser]) resource?.delete();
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

export function leavesOf(node: SyntaxNode): SyntaxNode[] {
  return node.children.length > 0 ? node.children.flatMap(leavesOf) : [node];
}

export function isRedirect(node: SyntaxNode): boolean {
  return node.type.endsWith('_redirect');
}

const CHAINS = setOf('list pipeline negated_command redirected_statement');

export function wordNodesOf(command: SyntaxNode): SyntaxNode[] {
  if (command.type === 'test_command') return command.children.flatMap(termsOf);
  const isPrefix = (node: SyntaxNode): boolean => command.type === 'command' && node.type === 'variable_assignment';
  return command.children.filter((node) => !isPrefix(node) && !isRedirect(node) && node.type !== 'comment');
}

function termsOf(node: SyntaxNode): SyntaxNode[] {
  const isCompound = node.type.endsWith('_expression') && node.type !== 'brace_expression';
  return isCompound ? node.children.flatMap(termsOf) : [node];
}

/** Those that outlast a command, unlike the `A` of `A=1 make`. */
export function variablesSetBy(node: SyntaxNode): string[] {
  if (node.type === 'command') return [];
  const counters = node.type === 'for_statement' ? childrenInField(node, 'variable') : [];
  const assignments = node.children.filter(({ type }) => type === 'variable_assignment');
  return [...counters.map(({ text }) => text), ...assignments.map(assignedName)];
}

export function assignedName({ children: [target] }: SyntaxNode): string {
  return (target?.children[0] ?? target)?.text ?? '';
}

/** The grammar files the `b` of `a >file b` under the redirect, though it is an argument of `a`. */
export function strayArguments({ children }: SyntaxNode): SyntaxNode[] {
  return children.filter(isRedirect).flatMap((redirect) => {
    const destinations = childrenInField(redirect, 'destination').slice(closesDescriptor(redirect) ? 0 : 1);
    return [...destinations, ...childrenInField(redirect, 'argument'), ...strayArguments(redirect)];
  });
}

/** The grammar hangs the redirect of `a && b >file` on the whole list, though it belongs to `b`. */
export function redirectedPart(statement: SyntaxNode): SyntaxNode {
  const last = statement.children.findLast((child) => !isRedirect(child));
  return last && CHAINS.has(statement.type) ? redirectedPart(last) : statement;
}

export function closesDescriptor({ children }: SyntaxNode): boolean {
  return children.some(({ type }) => type === '>&-' || type === '<&-');
}
