/**
 * The supervisor: a small detached process that runs commands for a worker and outlives it. It takes each claim
 * itself, so a command is never claimed without somebody there to see it through. It exits when its worker is gone
 * and its commands have ended.
 */
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { ignoring, messageOf, UserError } from '../core/errors';
import type { StopCause } from '../core/tool-calls';
import { Journal } from '../store/journal';
import { FileRecords } from '../store/records';
import { CappedOutput } from './capped-output';
import { type CommandClaim, type Exit, exitKey, type Job, stopKey } from './command-job';
import { identify } from './process-identity';
import { endProcesses } from './process-tree';
import { type Output, redacting, secretsIn } from './redaction';
import { type Shell, type Sinks, startShell } from './shell-process';

const STOP_POLL_MS = 50;
const STORE_RETRY_MS = 1000;
/** How long a command that was ended may take to hand over the rest of its output. */
const LAST_OUTPUT_MS = 1000;

const self = identify(process.pid);

async function supervise(job: Job): Promise<void> {
  const journal = new Journal(new FileRecords(job.journalFolder));
  const supervisor = await self;
  if (!supervisor) throw new Error('The supervisor cannot find its own process.');
  const claim: CommandClaim = { supervisor, ticket: randomUUID() };
  const winner = await untilDone(() => journal.claim(job.key, claim).catch(ifUnreadable(undefined)));
  if (winner?.value.ticket !== claim.ticket) return;

  const secrets = secretsIn(job.env, job.secretNames ?? []);
  const files: CappedOutput[] = [];
  const open = async (file: string): Promise<Output> => {
    const capped = await untilDone(async () => new CappedOutput(file, job.maxOutputBytes));
    files.push(capped);
    return redacting(capped, secrets);
  };
  const isOverLimit = (): boolean => job.stopsAtLimit === true && files.some((file) => file.isOverLimit);
  const stdout = await open(job.outputFile);
  const stderr = job.stderrFile === undefined ? stdout : await open(job.stderrFile);
  const exit = await execute(job, journal, { stdout, stderr }, isOverLimit).catch((error: unknown): Exit => ({
    kind: 'not_started',
    why: messageOf(error),
  }));
  for (const output of [stdout, stderr]) await untilDone(async () => output.close());
  await untilDone(() => journal.finish(exitKey(job.key), exit).catch(ifUnreadable(exit)));
}

async function execute(job: Job, journal: Journal, sinks: Sinks, isOverLimit: () => boolean): Promise<Exit> {
  const stopRequest = (): Promise<StopCause | undefined> =>
    untilDone(() => journal.claimOf<StopCause>(stopKey(job.key)).catch(ifUnreadable<StopCause>('user')));
  let shell: Shell | undefined;
  while (!shell) {
    // Whoever stops a command looks for the claim after asking, so one side always sees the other.
    const early = await stopRequest();
    if (early) return { kind: 'stopped', cause: early };
    // The sandbox needs a little room on the disk. Nothing has run yet, so it can wait for that.
    shell = await startShell(job, sinks).catch(ignoring('ENOSPC', 'EDQUOT'));
    if (!shell) await sleep(STORE_RETRY_MS);
  }
  const exited = shell.ended.then((how): Exit => (isOverLimit() ? { kind: 'over_limit' } : { kind: 'exited', ...how }));
  const deadline = performance.now() + job.timeoutMs;
  for (;;) {
    const exit = await Promise.race([exited, sleep(STOP_POLL_MS)]);
    if (exit) return exit;
    const cause = await stopRequest();
    if (cause === undefined && !isOverLimit() && performance.now() < deadline) continue;
    await endProcesses(job.tag, shell.pid);
    await Promise.race([exited, sleep(LAST_OUTPUT_MS)]);
    return cause === undefined ? { kind: isOverLimit() ? 'over_limit' : 'timed_out' } : { kind: 'stopped', cause };
  }
}

/** It may outlive an upgrade, and meet a record of a later format. That the record is there says enough. */
function ifUnreadable<T>(instead: T): (error: unknown) => T {
  return (error) => {
    if (error instanceof UserError) return instead;
    throw error;
  };
}

/** Waits out any fault, such as a full disk: giving up would lose the only knowledge of what a command did. */
async function untilDone<T>(write: () => Promise<T>): Promise<T> {
  for (;;) {
    try {
      return await write();
    } catch {
      await sleep(STORE_RETRY_MS);
    }
  }
}

process.title = 'longhaul-supervisor';
process.on('message', (job: Job) => {
  void supervise(job).then(() => process.connected && process.send?.(job.tag, () => undefined));
});
