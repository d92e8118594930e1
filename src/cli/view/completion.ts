// What Tab offers in a chat.
import fs from 'node:fs';
import { homedir } from 'node:os';
import path from 'node:path';
import { tryOrUndefined } from '../../core/errors';
import { MODES } from '../../core/session-api';
import { visible } from '../../core/text';
import { withHome } from '../../platform/files/paths';

/** In readline's form: the candidates, and the end of the line that each would replace. */
export type Completions = [candidates: string[], typed: string];

const MENTION_AT_END = /(?<!\S)@(?:\\ |\S)*$/;
const MAX_CANDIDATES = 200;

export async function completionsOf(
  line: string,
  cwd: string,
  commands: () => Promise<readonly string[]>,
): Promise<Completions> {
  const [mention] = MENTION_AT_END.exec(line) ?? [];
  if (mention !== undefined) return among(mentionsIn(cwd, mention), mention);
  if (line.startsWith('/mode ')) return among(MODES, line.slice('/mode '.length));
  if (!/^\/\S*$/.test(line)) return [[], line];
  return among(
    (await commands()).map((name) => `/${name}`),
    line,
  );
}

/** Readline prints a candidate as it is, so none may hold what a terminal would obey. */
function among(names: readonly string[], typed: string): Completions {
  const fitting = names.filter((name) => name.startsWith(typed) && visible(name) === name && !/[\n\t]/.test(name));
  const sorted = [...new Set(fitting)].sort();
  // The last one keeps Tab from completing to what only the first ones have in common.
  return [sorted.length > MAX_CANDIDATES ? [...sorted.slice(0, MAX_CANDIDATES), ...sorted.slice(-1)] : sorted, typed];
}

/** Each entry of the folder that has been typed so far. As in a shell, hidden ones wait for their dot. */
function mentionsIn(cwd: string, typed: string): string[] {
  const start = typed.slice(0, typed.lastIndexOf('/') + 1) || '@';
  const folder = path.resolve(cwd, withHome(homedir(), start.slice(1).replaceAll('\\ ', ' ')));
  const names = tryOrUndefined(() => fs.readdirSync(folder)) ?? [];
  return names
    .filter((name) => !name.startsWith('.') || typed.startsWith(`${start}.`))
    .map((name) => start + name.replaceAll(' ', '\\ ') + (isFolder(path.join(folder, name)) ? '/' : ''));
}

function isFolder(file: string): boolean {
  return tryOrUndefined(() => fs.statSync(file).isDirectory()) ?? false;
}
