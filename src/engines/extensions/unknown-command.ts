// A message such as `/reveiw`, which was meant as a command, and would otherwise be paid for as a prompt.
import { existsSync } from 'node:fs';
import { oneLine } from '../../core/text';

/** Not a path with several steps, nor the name of a server's prompt. */
const COMMAND_LIKE = /^(?!mcp__)[\p{L}\d_:?-]+$/u;
const MAX_NAME_CHARS = 100;

/** What a chat does itself. No session sees them. */
export const CHAT_COMMANDS = ['clear', 'compact', 'cost', 'exit', 'help', 'mode', 'model', 'quit', 'rewind'] as const;
export type ChatCommand = (typeof CHAT_COMMANDS)[number];

export function isChatCommand(name: string): name is ChatCommand {
  return CHAT_COMMANDS.some((command) => command === name);
}

/** What to tell whoever typed `/name`, which is none of `skills`. Undefined if it is rather a path, as in `/tmp is full`. */
export function unknownCommand(name: string, skills: readonly { readonly name: string }[]): string | undefined {
  if (isChatCommand(name)) return `/${name} works only in \`longhaul chat\`.`;
  if (!COMMAND_LIKE.test(name) || name.length > MAX_NAME_CHARS || existsSync(`/${name}`)) return undefined;
  const meant = nearest(name, [...skills.map((skill) => skill.name), ...CHAT_COMMANDS]);
  const advice = meant === undefined ? '`longhaul catalog` lists them.' : `Did you mean /${oneLine(meant)}?`;
  return `There is no command /${name}. ${advice} If it is a path, put a word before it.`;
}

/** A plugin's skill also goes by what follows the colon. */
function nearest(typed: string, names: readonly string[]): string | undefined {
  const word = typed.toLowerCase();
  const slipsTo = (name: string): number => (name.startsWith(word) ? 1 : editDistance(word, name));
  return names
    .map((name) => ({
      name,
      slips: Math.min(...[name, name.replace(/.*:/, '')].map((one) => slipsTo(one.toLowerCase()))),
    }))
    .filter(({ slips }) => slips <= Math.ceil(word.length / 3))
    .toSorted(
      (a, b) => a.slips - b.slips || Math.abs(a.name.length - word.length) - Math.abs(b.name.length - word.length),
    )[0]?.name;
}

/** Two letters that have changed places count as one slip. */
function editDistance(a: string, b: string): number {
  const rows = [Array.from({ length: b.length + 1 }, (_, j) => j)];
  const at = (i: number, j: number): number => rows[i]?.[j] ?? Infinity;
  for (let i = 1; i <= a.length; i++) {
    const row = [i];
    rows.push(row);
    for (let j = 1; j <= b.length; j++) {
      const swapped = a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1] ? at(i - 2, j - 2) + 1 : Infinity;
      row.push(Math.min(at(i - 1, j) + 1, at(i, j - 1) + 1, at(i - 1, j - 1) + Number(a[i - 1] !== b[j - 1]), swapped));
    }
  }
  return at(a.length, b.length);
}
