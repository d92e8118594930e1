import { once } from 'node:events';
import { assertIdIsFresh } from '../../agent/state/session-store';
import { LonghaulClient } from '../../client/client';
import { UserError } from '../../core/errors';
import { parseOrExplain } from '../../core/parse';
import { MAX_PROMPT_CHARS, sessionInputSchema } from '../../core/session-input';
import { plural } from '../../core/text';
import { bytesUpTo } from '../../platform/files/regular-file';
import { storageIn } from '../../platform/store/storage';
import type { OutputFormat, StartProfile } from '../follow/follow';
import { printedLink, reachTemporal } from '../services/services';
import { hasTerminal } from '../view/prompt';
import { say } from '../view/terminal';
import { continued, inputOf, type SessionFlags } from './session-flags';
import { renewTrust } from './trust';

/** A script's stdin may be a pipe that nobody writes to or closes. */
const PIPE_WAIT_MS = 3000;
/** A character takes three bytes at most, and so does a byte order mark. */
const MAX_STDIN_BYTES = 3 * (MAX_PROMPT_CHARS + 1);

interface RunFlags extends SessionFlags {
  outputFormat: OutputFormat;
  detach?: boolean;
  print?: boolean;
  verbose?: boolean;
}

export async function run(prompt: string | undefined, flags: RunFlags): Promise<void> {
  const { outputFormat: format, detach, print: neverAsks, verbose: _, ...options } = flags;
  const { sessionId } = flags;
  const { env } = process;
  const profile = flags.profile ? startProfile() : undefined;
  profile?.('the client is loaded');
  // A run in the foreground that nobody can answer would hang for a day.
  const unattended = !neverAsks && (detach || hasTerminal()) ? {} : { approvalTimeout: '0s' };
  const given = { ...unattended, ...inputOf(options), prompt: await taskOf(prompt, flags) };
  parseOrExplain(sessionInputSchema, { ...given, ...(flags.continue && { resume: '-' }) }, 'The command line');
  if (sessionId !== undefined && sessionId !== flags.resume) await assertIdIsFresh(storageIn(env), sessionId);
  await renewTrust(given, !neverAsks);

  const target = await reachTemporal(env, say);
  profile?.('the services are up');
  await using client = await LonghaulClient.connect(target, env, say);
  profile?.('connected to Temporal');
  const session = await client.start({ ...given, ...(await continued(flags, client)) }, sessionId);
  profile?.('the workflow has started');
  // The session need not wait for what shows it.
  const { follow } = await import('../follow/follow.js');
  if (format === 'text') say([`Session ${session.id}`, (await printedLink(session.id, env)) ?? []].flat().join(': '));
  if (detach) await (await import('../follow/detach.js')).detachFrom('session', session, format);
  else await follow(session, { format, profile });
}

function startProfile(): StartProfile {
  const { timeOrigin } = performance;
  const passed: StartProfile = (name, at = timeOrigin + performance.now()) =>
    say(`${(at - timeOrigin).toFixed(0).padStart(6)} ms  ${name}`);
  for (const { name, startTime } of performance.getEntriesByType('mark')) passed(name, timeOrigin + startTime);
  return passed;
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

async function promptFromStdin(flags: RunFlags): Promise<string | undefined> {
  const prompt = process.stdin.isTTY ? '' : await readStdin();
  if (prompt.trim() !== '') return prompt;
  if (flags.resume !== undefined || flags.continue) return undefined;
  throw new UserError('No task was given. Put it first, as in `longhaul run "Fix the test"`, or pipe it in.');
}

/** In UTF-8, or in the encoding that its byte order mark names. */
async function readStdin(): Promise<string> {
  // A slow program may be writing the task, so a pipe that stays open is pointed out and not given up.
  const reminder = setTimeout(say, PIPE_WAIT_MS, 'Waiting for the task on stdin to end. Close it, or pass the task.');
  const bytes = await bytesUpTo(process.stdin, MAX_STDIN_BYTES).finally(() => clearTimeout(reminder));
  // The decoder is slow to load.
  if (bytes) return (await import('encoding-sniffer')).decodeBuffer(bytes, { transportLayerEncodingLabel: 'utf-8' });
  const limit = plural(MAX_PROMPT_CHARS, 'character');
  throw new UserError(`The task on stdin is over ${limit}. Put the text in a file and name the file.`);
}
