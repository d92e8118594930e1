// A message such as `/reveiw`, which was meant as a command, and would otherwise be paid for as a prompt.
import { existsSync } from 'node:fs';
import { nearestName } from '../../core/parse';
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
  const meant = nearestName(name, [...skills.map((skill) => skill.name), ...CHAT_COMMANDS], Math.ceil(name.length / 3));
  const advice = meant === undefined ? '`longhaul catalog` lists them.' : `Did you mean /${oneLine(meant)}?`;
  return `There is no command /${name}. ${advice} If it is a path, put a word before it.`;
}
