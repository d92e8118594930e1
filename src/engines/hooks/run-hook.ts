import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Environment } from '../../core/environment';
import { shellQuoted } from '../../core/text';
import { type Command, stderrKey } from '../../platform/commands/command-runner';
import type { Commands, CommandStore } from '../../platform/commands/commands';
import { paying } from '../../platform/commands/slots';
import { withVariables } from '../../platform/configuration/layer';
import { realPath } from '../../platform/files/paths';
import { isFileOnDisk, repositoryFrom } from '../../platform/git/configured-programs';
import { redacted, type Secrets } from '../../platform/secrets/redaction';
import { untilStored } from '../../platform/store/blob-store';
import { claimKey, resultKey } from '../../platform/store/journal';
import { causeOf, readBody, send } from '../../platform/web/http';
import type { CommandHandler, Hook, HttpHandler } from './hook';

/** Enough for a rewritten Write. */
export const MAX_REPLY_BYTES = 2 * 1024 * 1024;

const LAPSED = "it was not run, since the workspace's hooks have changed. `longhaul trust` trusts them again.";

/** What came back from one hook. An HTTP success counts as exit code 0. */
export type HookReply =
  | { readonly kind: 'exited'; readonly code: number; readonly stdout: string; readonly stderr: string }
  | { readonly kind: 'failed'; readonly why: string }
  | { readonly kind: 'interrupted' }
  /** It runs in the background, and nobody waits for it. */
  | { readonly kind: 'started' };

/** Where hooks run. */
export interface HookEnvironment {
  readonly cwd: string;
  /** The folder in which the session started. */
  readonly root: string;
  readonly commands: Commands;
  readonly store: Pick<CommandStore, 'folder' | 'journal' | 'outputs'>;
  /** The caller's environment with its secrets, from which HTTP headers may take values. */
  readonly env: Environment;
  readonly knownSecrets: () => Promise<Secrets>;
  /** Fires when nobody waits for this attempt any more. Commands go on, for a later attempt to attach to. */
  readonly signal: AbortSignal;
}

/** One hook's run for one event. */
interface HookRun {
  readonly key: string;
  /** The event, as JSON. */
  readonly input: string;
  readonly timeoutMs: number;
}

export async function runHook(hook: Hook, run: HookRun, environment: HookEnvironment): Promise<HookReply> {
  const { event, handler, hasLapsed } = hook;
  if (hasLapsed) return { kind: 'failed', why: LAPSED };
  if (handler.type === 'http') {
    const request = (): Promise<HookReply> => runHttp(handler, run, environment);
    // A slow start may pass to another worker while this one lives. That must wait for the reply, and not take it for lost.
    return event === 'SessionStart' || event === 'UserPromptSubmit' ? paying(request) : request();
  }
  const envFile = event === 'SessionStart' && envFileVariable(environment.store);
  return runCommand(handler, run, { ...hook.variables, ...envFile }, environment);
}

/** What SessionStart hooks get on top of the others' variables. */
export function envFileVariable({ folder }: HookEnvironment['store']): { CLAUDE_ENV_FILE: string } {
  return { CLAUDE_ENV_FILE: path.join(folder, 'hook-env.sh') };
}

function timedOut({ timeoutMs }: HookRun): HookReply {
  return { kind: 'failed', why: `it did not finish within ${timeoutMs / 1000} s` };
}

async function runCommand(
  handler: CommandHandler,
  run: HookRun,
  variables: Readonly<Record<string, string>>,
  { commands, store, cwd, root, signal }: HookEnvironment,
): Promise<HookReply> {
  // Many hooks call git, which would run there whatever the clone's own files name.
  const isInBareRepository = repositoryFrom(await realPath(cwd), isFileOnDisk)?.isBare;
  const env = { CLAUDE_PROJECT_DIR: root, ...variables };
  const command: Command = {
    script: scriptOf(handler, env),
    cwd: isInBareRepository ? root : cwd,
    env,
    stdin: `${run.input}\n`,
    timeoutMs: run.timeoutMs,
    keepsStderrApart: true,
    maxOutputBytes: MAX_REPLY_BYTES,
  };
  if (handler.async) {
    await commands.start(run.key, command, signal);
    return { kind: 'started' };
  }

  const exit = await commands.run(run.key, command, { signal, progress: () => undefined });
  const read = async (key: string): Promise<string> => (await store.outputs.excerpt(key, MAX_REPLY_BYTES)).trim();
  switch (exit.kind) {
    case 'exited':
      return { kind: 'exited', code: exit.code, stdout: await read(run.key), stderr: await read(stderrKey(run.key)) };
    case 'timed_out':
      return timedOut(run);
    case 'over_limit':
      return { kind: 'failed', why: 'its output passed the size limit' };
    case 'stopped':
      return { kind: 'interrupted' };
    case 'not_started':
      return { kind: 'failed', why: `it could not be started in ${cwd} (${exit.why})` };
    case 'unknown':
      return { kind: 'failed', why: 'its supervisor died, so its outcome is unknown' };
  }
}

function scriptOf({ command, args }: CommandHandler, variables: Readonly<Record<string, string>>): string {
  // Plugins write a folder's variable between single quotes too. Any other value is left to the shell, as it is no code.
  const plain = Object.entries(variables).filter(
    ([name, value]) => /^CLAUDE_PLUGIN_(ROOT|DATA)$/.test(name) && /^[\w./@+-]+$/.test(value),
  );
  if (!args) return withVariables(command, Object.fromEntries(plain));
  const words = [command, ...args].map((word) => withVariables(word, variables));
  return `exec -- ${words.map(shellQuoted).join(' ')}`;
}

const STOP_POLL_MS = 100;
const INTERRUPTED: HookReply = { kind: 'interrupted' };
const LOST: HookReply = { kind: 'failed', why: 'the worker stopped during the request, which is not sent again' };

async function runHttp(handler: HttpHandler, run: HookRun, environment: HookEnvironment): Promise<HookReply> {
  const { store, signal } = environment;
  const { journal } = store;
  // The names are stored, so none of them may change. `Commands.stop` writes the last, from another activity.
  const sentKey = claimKey<{ hook: 'http' }>(run.key);
  const replyKey = resultKey<HookReply>(run.key);
  const stopKey = claimKey<unknown>(`${run.key}.stop`);
  signal.throwIfAborted();
  if (!(await journal.create(sentKey, { hook: 'http' })).created) return journal.write(replyKey, LOST);
  if (await journal.exists(stopKey)) return journal.write(replyKey, INTERRUPTED);

  const over = new AbortController();
  const wanted = AbortSignal.any([signal, over.signal]);
  const interruption = async (): Promise<HookReply> => {
    while (!(await journal.exists(stopKey))) await sleep(STOP_POLL_MS, undefined, { signal: wanted });
    return INTERRUPTED;
  };
  const reply = await Promise.race([
    post(handler, run.input, { ...environment, signal: wanted }),
    sleep(run.timeoutMs, timedOut(run), { signal: wanted }),
    interruption(),
  ]).finally(() => over.abort());
  signal.throwIfAborted();
  return untilStored(() => journal.write(replyKey, reply), signal);
}

async function post(handler: HttpHandler, body: string, environment: HookEnvironment): Promise<HookReply> {
  const { env, signal, knownSecrets } = environment;
  const secrets = await knownSecrets();
  try {
    const headers = { 'content-type': 'application/json', ...headersOf(handler, env) };
    const response = await send(new URL(handler.url), { method: 'POST', headers, signal }, body);
    const { statusCode = 0 } = response;
    if (statusCode >= 300) return { kind: 'failed', why: `the server answered with status ${statusCode}` };
    const stdout = (await readBody(response, MAX_REPLY_BYTES)).toString().trim();
    return { kind: 'exited', code: 0, stdout: redacted(stdout, secrets), stderr: '' };
  } catch (error) {
    return { kind: 'failed', why: redacted(causeOf(error), secrets) };
  }
}

function headersOf({ headers, allowedEnvVars }: HttpHandler, env: Environment): Record<string, string> {
  const expand = (value: string): string =>
    value.replace(/\$(?:\{(\w+)\}|([A-Za-z_]\w*))/g, (_, braced?: string, bare?: string) => {
      const name = braced ?? bare ?? '';
      return allowedEnvVars.includes(name) ? (env[name] ?? '') : '';
    });
  return Object.fromEntries(Object.entries(headers).map(([name, value]) => [name, expand(value)]));
}
