import { type Node, parseTree } from 'jsonc-parser';
import { UserError } from '../../../core/errors';
import { lineAt } from '../../../platform/files/flaw';
import { flawInJson } from '../../../platform/files/json';
import { assertFewEnough, type Cell, ITEM_LIMIT, type Row, rowOf } from './row';

const SYNTAX = { allowTrailingComma: true };

/** Reads a JSON array, or one JSON value a line. A syntax tree, unlike JSON.parse, keeps `1.10` and long ids whole. */
export function jsonRows(source: string, text: string): Row[] {
  if (text.trimStart().startsWith('[')) {
    const { children = [] } = treeOf(source, text, 1);
    assertFewEnough(children.length, source);
    return children.map((node, at) => rowFrom(`${source}, entry ${at + 1}`, node, text));
  }
  const rows: Row[] = [];
  for (const [at, line] of text.split('\n').entries()) {
    if (line.trim()) rows.push(rowFrom(`${source}:${at + 1}`, treeOf(source, line.trim(), at + 1), line.trim()));
    assertFewEnough(rows.length, source);
  }
  return rows;
}

function treeOf(source: string, text: string, firstLine: number): Node {
  const flaw = flawInJson(text, SYNTAX);
  const tree = flaw ? undefined : parseTree(text, [], SYNTAX);
  if (tree) return tree;
  const { offset = 0, message = 'is not valid JSON' } = flaw ?? {};
  const line = firstLine + lineAt(text, offset) - 1;
  throw new UserError(`${source}:${line} ${message}. Give up to ${ITEM_LIMIT}, in one array or one on each line.`);
}

function rowFrom(where: string, node: Node, text: string): Row {
  const textOf = ({ type, value, offset, length }: Node): string =>
    type === 'string' ? String(value) : type === 'null' ? '' : text.slice(offset, offset + length);
  const cellOf = (value: Node): Cell => (value.type === 'array' ? (value.children ?? []).map(textOf) : textOf(value));
  if (node.type === 'array') throw new UserError(`${where} is a list. An item is a string, a number or an object.`);
  if (node.type !== 'object') return { where, content: textOf(node) };
  const pairs = (node.children ?? []).map(({ children: [key, value] = [] }) => [key, value]);
  return rowOf(
    where,
    pairs.flatMap(([key, value]) => (key && value ? [[textOf(key), cellOf(value)] as const] : [])),
  );
}
