// Parses YAML in time and memory that its length bounds. The library alone does not: it compares each key with every
// other, recurses to any depth, and its count of aliases misses those that lead to an empty list.

import {
  type Alias,
  Composer,
  CST,
  Document,
  isAlias,
  isCollection,
  isPair,
  isScalar,
  Lexer,
  type Node,
  Parser,
  visit,
  YAMLParseError,
} from 'yaml';
import { plural } from '../../core/text';
import { type Flaw, MAX_NESTING, withoutStacks } from './flaw';

/** Each takes a few hundred bytes. A line such as `key: value` is about six. */
const MAX_YAML_TOKENS = 1_000_000;
/** One for each item of a batch. */
const MAX_ALIAS_USES = 20_000;

const TOO_DEEP = `is nested over ${MAX_NESTING} levels deep`;

/** The message follows the name of the text. */
interface Excess extends Flaw {
  readonly isDepth?: true;
}

export interface Yaml {
  readonly document: Document;
  /** What each alias stands for. One without an anchor is not among them. */
  readonly sources: ReadonlyMap<Alias, Node>;
  /** Throws if an alias has no anchor. */
  readonly value: () => unknown;
}

/** `maxChars` bounds the text as it would be with every alias written out. */
export function readYaml(text: string, { maxChars, merge }: { maxChars: number; merge?: true }): Yaml | Excess {
  const tokens = tokensOf(text);
  if (!Array.isArray(tokens)) return tokens;
  const composer = new Composer({ merge, uniqueKeys: false, logLevel: 'error' });
  const [document = new Document(), second] = withoutStacks(() => {
    const [one, two] = composer.compose(tokens, true, text.length);
    return [one, two];
  });
  if (second) {
    const [start, end] = second.range;
    document.errors.push(new YAMLParseError([start, end], 'MULTIPLE_DOCS', 'A second document starts here'));
  }
  const sources = withoutStacks(() => link(document));
  const value = (): unknown => document.toJS({ maxAliasCount: -1 });
  return excessInTree(document, sources, text.length, maxChars) ?? { document, sources, value };
}

function tokensOf(text: string): CST.Token[] | Excess {
  const parser = new Parser();
  const tokens: CST.Token[] = [];
  let count = 0;
  for (const lexeme of new Lexer().lex(text)) {
    const { offset } = parser;
    if (lexeme !== CST.SCALAR && lexeme !== CST.DOCUMENT && ++count > MAX_YAML_TOKENS) {
      return { offset, message: `has over ${plural(MAX_YAML_TOKENS, 'token')} of YAML` };
    }
    tokens.push(...parser.next(lexeme));
    // The document and a scalar are on the stack too.
    if (parser.stack.length > MAX_NESTING + 2) return { offset, message: TOO_DEEP, isDepth: true };
  }
  return [...tokens, ...parser.end()];
}

/** Finds the source of each alias, and adds each repeated key to the document's errors. */
function link(document: Document): Map<Alias, Node> {
  const anchors = new Map<string, Node>();
  const sources = new Map<Alias, Node>();
  visit(document, {
    Node(_, node) {
      const source = isAlias(node) && anchors.get(node.source);
      if (source) sources.set(leadingTo(source, node), source);
      else if (node.anchor) anchors.set(node.anchor, node);
      if (!isCollection(node)) return;
      const keys = new Set<unknown>();
      for (const item of node.items) {
        const key = isPair(item) && item.key;
        if (!isScalar(key)) continue;
        const [start = 0, end = 0] = key.range ?? [];
        if (keys.has(key.value)) {
          document.errors.push(new YAMLParseError([start, end], 'DUPLICATE_KEY', 'Map keys must be unique'));
          return;
        }
        keys.add(key.value);
      }
    },
  });
  return sources;
}

/** The library would search all anchors and aliases to resolve each alias. */
function leadingTo(source: Node, alias: Alias): Alias {
  const resolve = alias.resolve.bind(alias);
  alias.resolve = (document, context) =>
    resolve(document, context && Object.assign(context, { aliasResolveCache: [source] }));
  return alias;
}

function excessInTree(
  document: Document,
  sources: ReadonlyMap<Alias, Node>,
  written: number,
  maxChars: number,
): Excess | undefined {
  let [chars, uses] = [written, 0];
  function walk(node: unknown, depth: number): Excess | undefined {
    if (isPair(node)) return walk(node.key, depth) ?? walk(node.value, depth);
    if (!isAlias(node) && !isCollection(node)) return undefined;
    const offset = node.range?.[0] ?? 0;
    if (isAlias(node)) {
      const source = sources.get(node);
      const [start = 0, end = 0] = source?.range ?? [];
      chars += end - start;
      if (++uses > MAX_ALIAS_USES) return { offset, message: `uses aliases over ${plural(MAX_ALIAS_USES, 'time')}` };
      if (chars <= maxChars) return walk(source, depth);
      return { offset, message: `would be over ${plural(maxChars, 'character')} with its aliases written out` };
    }
    if (depth === MAX_NESTING) return { offset, message: TOO_DEEP, isDepth: true };
    for (const item of node.items) {
      const excess = walk(item, depth + 1);
      if (excess) return excess;
    }
    return undefined;
  }
  return walk(document.contents, 0);
}
