import { plural } from '../../core/text';
import type { ListedTool } from './content';
import type { KnownTools } from './pool';

const EXACT_NAME = 100;
const WORD_OF_NAME = 10;
const PART_OF_NAME = 4;
const WORD_OF_DESCRIPTION = 2;
const PART_OF_DESCRIPTION = 1;

/** The names of the tools that match any keyword, best first. A keyword written as `+word` must match. */
export function rank(tools: ReadonlyMap<string, ListedTool>, query: string): string[] {
  const terms = query.split(/[\s,]+/).filter(Boolean);
  const scored = [...tools].map(([name, tool]) => {
    const scoreOf = scorer(name, tool);
    const scores = terms.map((term) => scoreOf(term.replace(/^\+/, '')));
    const isRuledOut = terms.some((term, index) => term.startsWith('+') && scores[index] === 0);
    return { name, score: isRuledOut ? 0 : scores.reduce((sum, score) => sum + score, 0) };
  });
  return scored
    .filter(({ score }) => score > 0)
    .sort((a, b) => b.score - a.score || a.name.length - b.name.length)
    .map(({ name }) => name);
}

function scorer(fullName: string, { name, description = '' }: ListedTool): (term: string) => number {
  const inName = wordsOf(`${fullName.slice('mcp__'.length)} ${name}`);
  const inDescription = wordsOf(description);
  const points = (word: string, words: readonly string[], whole: number, part: number): number => {
    if (words.includes(word)) return whole;
    return words.some((other) => other.includes(word)) ? part : 0;
  };
  return (term) =>
    wordsOf(term.replace(/^mcp__/, '')).reduce(
      (sum, word) =>
        sum +
        points(word, inName, WORD_OF_NAME, PART_OF_NAME) +
        points(word, inDescription, WORD_OF_DESCRIPTION, PART_OF_DESCRIPTION),
      term === fullName || term === name ? EXACT_NAME : 0,
    );
}

/** Splits snake_case and camelCase too, and drops the s of a plural. */
function wordsOf(text: string): string[] {
  const spaced = text.replace(/(?<=\p{Ll})(?=\p{Lu})/gu, ' ').toLowerCase();
  return (spaced.match(/[\p{L}\p{M}\p{N}]+/gu) ?? []).map((word) => word.replace(/(?<=.{3})s$/, ''));
}

/** Names are dense: about three characters make a token. */
const NAMES_CHARS = 12_000;

const INTRODUCTION =
  'These MCP servers are configured. Their tools are named mcp__SERVER__TOOL. Before you call one that you have no definition of, load it with ToolSearch, by keywords or with "select:mcp__SERVER__TOOL".';

interface DirectoryEntry {
  readonly name: string;
  readonly known: KnownTools | undefined;
}

/** The servers share the space equally, and what a small one does not need goes to the larger ones. */
export function directoryOf(servers: readonly DirectoryEntry[]): string {
  if (servers.length === 0) return '';
  const sizeOf = ({ known }: DirectoryEntry): number => (typeof known === 'object' ? known.length : 0);
  const lines: string[] = [];
  let left = NAMES_CHARS;
  for (const server of servers.toSorted((a, b) => sizeOf(a) - sizeOf(b) || (a.name < b.name ? -1 : 1))) {
    const line = `- ${server.name}: ${describe(server, left / (servers.length - lines.length))}`;
    lines.push(line);
    left -= line.length;
  }
  return [INTRODUCTION, ...lines.sort()].join('\n');
}

function describe({ name, known }: DirectoryEntry, room: number): string {
  if (known === undefined) return '(not listed yet; ToolSearch waits for it)';
  if (known === 'failed') return '(not available; ToolSearch tries again, and says why)';
  if (known.length === 0) return '(no tools)';
  let used = 0;
  const shown = known
    .map((tool) => tool.slice(`mcp__${name}__`.length))
    .filter((tool) => (used += tool.length + ', '.length) <= room);
  const rest = known.length - shown.length;
  return [...shown, ...(rest > 0 ? [`(${plural(rest, 'more tool')}; search by keywords)`] : [])].join(', ');
}
