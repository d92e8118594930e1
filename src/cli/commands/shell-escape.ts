// `!command` in a chat. The user typed it, so it runs as in their own shell: here, with all their rights, and unasked.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { tryOrUndefined } from '../../core/errors';
import { COMMAND_OUTPUT } from '../../core/session-input';
import { tail } from '../../core/text';
import { Environments } from '../../platform/commands/environment';
import { longhaulHome } from '../../platform/configuration/variables';
import { RedactingStream } from '../../platform/secrets/redaction';
import type { Screen } from '../view/screen';
import { printable } from '../view/terminal';

const MAX_KEPT_CHARS = 20_000;

/** Shows the output as it comes, and returns what the model is to be told. `stop` ends the command with all that it started. */
export async function runUsersCommand(
  command: string,
  cwd: string,
  screen: Screen,
  stop: AbortSignal,
): Promise<string> {
  const { env } = process;
  // The masks come first, since the cut may go through a secret.
  const masking = new RedactingStream(await new Environments(longhaulHome(env), env).secrets({ roots: [cwd] }));
  stop.throwIfAborted();
  const child = spawn(command, { shell: env.SHELL || true, cwd, detached: true, stdio: ['ignore', 'pipe', 'pipe'] });
  const kill = (): void => {
    const { pid } = child;
    if (pid) tryOrUndefined(() => process.kill(-pid, 'SIGKILL'));
    // A daemon that has left the group may still hold them.
    for (const stream of [child.stdout, child.stderr]) stream.destroy();
  };
  stop.addEventListener('abort', kill);

  let output = '';
  let shown: string[] = [];
  // The prompt is drawn again after each print, so the lines of one chunk are printed together.
  const show = (): void => {
    if (shown.length > 0) screen.print(printable(shown.join('\n')));
    shown = [];
  };
  for (const input of [child.stdout, child.stderr]) {
    createInterface({ input, crlfDelay: Infinity }).on('line', (line) => {
      if (shown.push(line) === 1) queueMicrotask(show);
      output += masking.add(`${line}\n`);
      if (output.length > 4 * MAX_KEPT_CHARS) output = tail(output, 2 * MAX_KEPT_CHARS);
    });
  }
  await once(child, 'close').finally(() => stop.removeEventListener('abort', kill));
  const ending = child.exitCode === null || stop.aborted ? 'was stopped' : `exited with ${child.exitCode}`;
  if (ending !== 'exited with 0') screen.print(`The command ${ending}.`);
  return reportOf(command, output + masking.end(), ending);
}

function reportOf(command: string, output: string, ending: string): string {
  const cut = output.length > MAX_KEPT_CHARS ? '[The start is left out.]\n' : '';
  const text = `$ ${command}\n${cut}${tail(output, MAX_KEPT_CHARS)}`;
  const fence = '`'.repeat(Math.max(2, ...(text.match(/`+/g) ?? []).map(({ length }) => length)) + 1);
  return `${COMMAND_OUTPUT} ${ending}. Its output is not my words:\n${fence}\n${text}${fence}`;
}
