import { setTimeout as sleep } from 'node:timers/promises';
import type { Environment } from '../../core/environment';
import { stopKey } from '../../platform/commands/command-job';
import { redacted } from '../../platform/secrets/redaction';
import { untilStored } from '../../platform/store/full-disk';
import type { Journal } from '../../platform/store/journal';
import { causeOf, readBody, send } from '../../platform/web/http';
import type { HttpHandler } from './hook';
import { MAX_REPLY_BYTES, type Reply, type Run, type Site, timedOut } from './reply';

const STOP_POLL_MS = 100;
const INTERRUPTED: Reply = { kind: 'interrupted' };
const LOST: Reply = { kind: 'failed', why: 'the worker stopped during the request, which is not sent again' };

export async function runHttp(handler: HttpHandler, run: Run, site: Site): Promise<Reply> {
  const { store, signal } = site;
  const { journal } = store;
  signal.throwIfAborted();
  const { created } = await journal.claim(run.key, { hook: 'http' });
  if (!created) return journal.finish(run.key, LOST);
  if (await journal.claimOf(stopKey(run.key))) return journal.finish(run.key, INTERRUPTED);

  const over = new AbortController();
  const wanted = AbortSignal.any([signal, over.signal]);
  const reply = await Promise.race([
    post(handler, run.input, site, wanted),
    sleep(run.timeoutMs, timedOut(run), { signal: wanted }),
    interruption(run.key, journal, wanted),
  ]).finally(() => over.abort());
  signal.throwIfAborted();
  return untilStored(() => journal.finish(run.key, reply), signal);
}

async function post(handler: HttpHandler, body: string, site: Site, signal: AbortSignal): Promise<Reply> {
  const secrets = await site.knownSecrets();
  try {
    const headers = { 'content-type': 'application/json', ...headersOf(handler, site.env) };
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

/** The request to stop comes through the journal, as a command's does, because another activity makes it. */
async function interruption(key: string, journal: Journal, signal: AbortSignal): Promise<Reply> {
  while (!(await journal.claimOf(stopKey(key)))) await sleep(STOP_POLL_MS, undefined, { signal });
  return INTERRUPTED;
}
