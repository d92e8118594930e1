import { readFile } from 'node:fs/promises';
import { Language, Parser, type TreeCursor } from 'web-tree-sitter';
import { MAX_COMMAND_CHARS, MAX_PARSE_MS, MAX_PARSER_STEPS, MAX_TREE_DEPTH } from './limits';
import type { Doubt } from './script';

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
