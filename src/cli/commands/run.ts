import { once } from 'node:events';
import { assertIdIsFresh } from '../../agent/state/fresh-id';
import { LonghaulClient } from '../../client/client';
import { UserError } from '../../core/errors';
import { parseOrExplain } from '../../core/parse';
import { sessionInputSchema } from '../../core/session-input';
import { storageIn } from '../../platform/store/storage';
import type { OutputFormat } from '../follow/follow';
import { Profile } from '../follow/profile';
import { printedLink } from '../services/web-ui';
import type { Wiring } from '../services/wiring';
import { hasTerminal, print, printJson, say } from '../view/terminal';
import { reachTemporal } from './services';
import { renewTrust } from './trust';

/** A script's stdin may be a pipe that nobody writes to or closes. */
const PIPE_WAIT_MS = 3000;

/** Every other flag is the session's input of the same name. */
export interface RunFlags {
  outputFormat: OutputFormat;
  sessionId?: string;
  detach?: boolean;
  print?: boolean;
  verbose?: boolean;
  resume?: string;
  profile?: boolean;
}

export async function run(prompt: string | undefined, flags: RunFlags, wiring: Wiring): Promise<void> {
  const { outputFormat: format, sessionId, detach, print: neverAsks, verbose: _, ...options } = flags;
  const { env } = wiring;
  const profile = new Profile(flags.profile === true);
  profile.passed('the client is loaded');
  // A run in the foreground that nobody can answer would hang for a day.
  const unattended = !neverAsks && (detach || hasTerminal()) ? {} : { approvalTimeout: '0s' };
  const given = { ...unattended, ...options, prompt: await taskOf(prompt, flags), cwd: process.cwd() };
  const input = parseOrExplain(sessionInputSchema, given, 'The command line');
  if (sessionId !== undefined && sessionId !== flags.resume) await assertIdIsFresh(storageIn(env), sessionId);
  await renewTrust(input, env, !neverAsks);

  const target = await reachTemporal(wiring);
  profile.passed('the services are up');
  await using client = await LonghaulClient.connect(target, env);
  profile.passed('connected to Temporal');
  const session = await client.start(input, sessionId);
  profile.passed('the workflow has started');
  // The session need not wait for what shows it.
  const { follow } = await import('../follow/follow.js');
  if (format === 'text') say([`Session ${session.id}`, (await printedLink(session.id, env)) ?? []].flat().join(': '));
  if (!detach) return await follow(session, { format, env, profile });
  await (await import('../follow/detach.js')).untilAccepted('session', session, env);
  if (format === 'text') print(session.id);
  else await printJson({ session_id: session.id });
}

/** Only `-p` adds what is piped in to a prompt. Otherwise `run` in a `while read` loop would swallow the list. */
async function taskOf(prompt: string | undefined, flags: RunFlags): Promise<string | undefined> {
  if (prompt === undefined) return promptFromStdin(flags);
  if (!flags.print || process.stdin.isTTY) return prompt;
  if (await once(process.stdin, 'readable', { signal: AbortSignal.timeout(PIPE_WAIT_MS) }).catch(() => undefined))
    return [prompt, await readStdin()].filter((part) => part.trim()).join('\n\n');
  process.stdin.destroy();
  say(`Nothing came on stdin within ${PIPE_WAIT_MS / 1000} s, so the task goes without it.`);
  return prompt;
}

/** Its decoder is slow to load. */
async function readStdin(): Promise<string> {
  return (await import('./stdin-prompt.js')).readStdin();
}

async function promptFromStdin({ resume }: RunFlags): Promise<string | undefined> {
  const prompt = process.stdin.isTTY ? '' : await readStdin();
  if (prompt.trim() !== '') return prompt;
  if (resume !== undefined) return undefined;
  throw new UserError('No task was given. Put it first, as in `longhaul run "Fix the test"`, or pipe it in.');
}
