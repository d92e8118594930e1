import { plural } from '../../core/text';
import type { Known } from './register';

/** Names are dense: about three characters make a token. */
const NAMES_CHARS = 12_000;

const INTRODUCTION =
  'These MCP servers are configured. Their tools are named mcp__SERVER__TOOL. Before you call one that you have no definition of, load it with ToolSearch, by keywords or with "select:mcp__SERVER__TOOL".';

export interface DirectoryEntry {
  readonly name: string;
  readonly known: Known | undefined;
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
