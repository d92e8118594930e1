import { type Document, isMap, isNode, isScalar, type Pair, parseDocument, Scalar, YAMLMap } from 'yaml';
import { type MemoryAddition, type MemoryFormat, isExpired, metadataIn, metadataText } from './metadata';

const AS_WRITTEN = { lineWidth: 0, flowCollectionPadding: false };

/** Maps merge at every depth. Each other value is an entry, with its metadata in a comment above its key. */
export const yaml: MemoryFormat = {
  merge(text, addition) {
    const incoming = mapOf(parse(addition.content), 'content', 'Write lines such as "city: Oslo".');
    const document = parse(text);
    const map = mapOf(document, 'The file', 'Nothing was changed. Ask the user to mend it.');
    const before = document.toString(AS_WRITTEN);
    mergeInto(map, incoming, addition);
    const after = textOf(document, map);
    return after === before ? text : after;
  },

  withoutExpired(text, now) {
    const document = parse(text);
    const map = document.contents;
    return document.errors.length === 0 && isMap(map) && dropExpired(map, now) ? textOf(document, map) : text;
  },

  touchedBy: (text, content) => JSON.stringify(touched(parse(text).contents, parse(content).contents)),
};

/** Every scalar is read as text, so that 01234 and 1.10 are written back as they were. */
function parse(text: string): Document {
  return parseDocument(text, { schema: 'failsafe' });
}

function mapOf(document: Document, what: string, advice: string): YAMLMap {
  const [error] = document.errors;
  // The parser's message goes on to quote the text.
  if (error) throw new Error(`${what} is not valid YAML: ${error.message.replace(/:?\n[^]*/, '')}. ${advice}`);
  if (document.contents === null || isNull(document.contents)) document.contents = new YAMLMap();
  if (!isMap(document.contents)) throw new Error(`${what} is not a YAML map of keys to values. ${advice}`);
  return document.contents;
}

function textOf(document: Document, map: YAMLMap): string {
  const text = document.toString(AS_WRITTEN);
  return map.items.length === 0 ? text.replace(/^\{\}\s*/m, '') : text;
}

function isNull(node: unknown): boolean {
  return node === null || (isScalar(node) && node.type === 'PLAIN' && /^(null|~|)$/i.test(String(node.value)));
}

function pairIn(map: YAMLMap, key: unknown): Pair | undefined {
  return map.items.find((pair) => String(pair.key) === String(key));
}

function mergeInto(map: YAMLMap, incoming: YAMLMap, addition: MemoryAddition): void {
  lowerComment(map);
  for (const { key, value } of incoming.items) {
    const found = pairIn(map, key);
    if (isNull(value)) {
      // A real comment has a space after its #.
      if (/^\S/.test(commentOn(value) ?? ''))
        throw new Error(`The value of ${String(key)} starts with #, so put it in quotes.`);
      if (found) remove(map, found);
      continue;
    }
    const pair = found ?? added(map, key);
    if (isMap(value)) {
      const inner = isMap(pair.value) ? pair.value : new YAMLMap();
      mergeInto(inner, value, addition);
      if (inner.items.length > 0) replace(pair, inner, []);
      else if (!found || pair.value === inner) remove(map, pair);
    } else {
      const isSame = says(pair.value, value) && !hasExpired(pair, addition.now);
      if (!found || !isSame || addition.hasOwnMetadata) replace(pair, value, [` ${metadataText(addition.metadata)}`]);
    }
  }
}

/** In `ticket #12`, the part that matters is a comment. */
function says(known: unknown, value: unknown): boolean {
  return String(known) === String(value) && commentOn(known) === (commentOn(value) ?? commentOn(known));
}

function commentOn(node: unknown): string | undefined {
  return isNode(node) ? (node.comment ?? undefined) : undefined;
}

function added(map: YAMLMap, key: unknown): Pair {
  const name = new Scalar(String(key));
  map.set(name, null);
  // A comment needs a line of its own.
  map.flow = false;
  return map.items.at(-1) as Pair;
}

/** The user's comments stay, above the key and beside the value. */
function replace(pair: Pair, value: unknown, metadata: readonly string[]): void {
  if (isNode(pair.key)) pair.key.commentBefore = [...remarksOn(pair), ...metadata].join('\n') || undefined;
  if (isNode(value) && isNode(pair.value)) value.comment ??= pair.value.comment;
  pair.value = value;
}

/** A comment above a key may be about all that follows, so it passes to the next. */
function remove(map: YAMLMap, pair: Pair): void {
  const at = map.items.indexOf(pair);
  map.items.splice(at, 1);
  const remarks = [...remarksOn(pair), ...(isMap(pair.value) ? linesOf(pair.value.comment) : [])];
  if (remarks.length === 0) return;
  const next = map.items[at]?.key;
  if (isNode(next)) next.commentBefore = [...remarks, ...linesOf(next.commentBefore)].join('\n');
  else map.comment = [...remarks, ...linesOf(map.comment)].join('\n');
}

function dropExpired(map: YAMLMap, now: number): boolean {
  lowerComment(map);
  let hasDropped = false;
  for (const pair of map.items.slice()) {
    const inner = isMap(pair.value) && dropExpired(pair.value, now) ? pair.value : undefined;
    const isGone = hasExpired(pair, now) || inner?.items.length === 0;
    if (isGone) remove(map, pair);
    hasDropped ||= isGone || inner !== undefined;
  }
  return hasDropped;
}

function touched(node: unknown, incoming: unknown): unknown {
  if (!isMap(incoming)) return isNode(node) ? String(node) : null;
  if (isNode(node) && !isMap(node) && !isNull(node)) return String(node);
  return incoming.items.map(({ key, value }) => touched(isMap(node) ? pairIn(node, key)?.value : null, value));
}

/** The parser gives the comment above a nested map's first key to the map. */
function lowerComment(map: YAMLMap): void {
  const first = map.items[0]?.key;
  if (!map.commentBefore || !isNode(first)) return;
  first.commentBefore = [map.commentBefore, ...linesOf(first.commentBefore)].join('\n');
  map.commentBefore = undefined;
}

function linesOf(comment: string | null | undefined): string[] {
  return comment?.split('\n') ?? [];
}

function commentsOn({ key }: Pair): string[] {
  return isNode(key) ? linesOf(key.commentBefore) : [];
}

function remarksOn(pair: Pair): string[] {
  return commentsOn(pair).filter((line) => !metadataIn(line));
}

function hasExpired(pair: Pair, now: number): boolean {
  return isExpired(commentsOn(pair).map(metadataIn).findLast(Boolean), now);
}
