/**
 * The supervisor: a small detached process that runs commands for a worker and outlives it. It takes each claim
 * itself, so a command is never claimed without somebody there to see it through. It exits when its worker is gone
 * and its commands have ended.
 */
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { attempt, ignoring, messageOf, UserError } from '../../core/errors';
import type { StopCause } from '../../core/tool-calls';
import { identify } from '../processes/process-identity';
import { endProcesses } from '../processes/process-tree';
import { type OutputSink, redacting } from '../secrets/redaction';
import { missedVariables, withheldNote, withheldReminder } from '../secrets/withheld-note';
import { Journal } from '../store/journal';
import { FileRecords } from '../store/records';
import { CappedOutput } from './capped-output';
import { type CommandClaim, type Exit, exitKey, type CommandJob, stopKey } from './command-job';
import { type RunningShell, type Sinks, startShell } from './shell-process';

const STOP_POLL_MS = 50;
/** How much of a failed command's output is searched for the name of a withheld variable. */
const ENDING_BYTES = 16_384;
const REMINDED_KEY = 'commands.reminded';
const IPC_FD = 3;
const O_CLOEXEC = 0o2_000_000;
const STORE_RETRY_MS = 1000;
/** How long a command that was ended may take to hand over the rest of its output. */
const LAST_OUTPUT_MS = 1000;

const self = identify(process.pid);

async function supervise(job: CommandJob): Promise<void> {
  const journal = new Journal(new FileRecords(job.journalFolder));
  const supervisor = await self;
  if (!supervisor) throw new Error('The supervisor cannot find its own process.');
  const claim: CommandClaim = { supervisor, ticket: randomUUID() };
  const winner = await untilDone(() => journal.claim(job.key, claim).catch(ifUnreadable(undefined)));
  if (winner?.value.ticket !== claim.ticket) return;

  let ending = '';
  const files: CappedOutput[] = [];
  const open = async (file: string, isUnmasked = false): Promise<OutputSink> => {
    const capped = await untilDone(async () => new CappedOutput(file, job.maxOutputBytes));
    files.push(capped);
    const output = isUnmasked ? capped : redacting(capped, job.secrets ?? []);
    return {
      write(chunk) {
        ending = (ending + chunk.subarray(-ENDING_BYTES).toString('latin1')).slice(-ENDING_BYTES);
        output.write(chunk);
      },
      close: () => output.close(),
    };
  };
  const isOverLimit = (): boolean => job.stopsAtLimit === true && files.some((file) => file.isOverLimit);
  const stdout = await open(job.outputFile, job.isUnmasked);
  const stderr = job.stderrFile === undefined ? stdout : await open(job.stderrFile);
  let exit = await execute(job, journal, { stdout, stderr }, isOverLimit).catch((error: unknown): Exit => ({
    kind: 'not_started',
    why: messageOf(error),
  }));
  if (exit.kind === 'exited') {
    const { withheld = [] } = job;
    const say = (note: string): void => stderr.write(Buffer.from(`${/[^\n]$/.test(ending) ? '\n' : ''}[${note}]\n`));
    const missed = missedVariables(withheld, job.script, exit.code === 0 ? undefined : ending);
    if (missed.length > 0) {
      say(withheldNote(missed));
      exit = { ...exit, missed };
    } else if (exit.code !== 0 && withheld.length > 0 && (job.isUsers || (await isFirstFailure(journal)))) {
      say(withheldReminder(withheld));
    }
  }
  for (const output of [stdout, stderr]) await untilDone(async () => output.close());
  await untilDone(() => journal.finish(exitKey(job.key), exit).catch(ifUnreadable(exit)));
}

async function execute(job: CommandJob, journal: Journal, sinks: Sinks, isOverLimit: () => boolean): Promise<Exit> {
  const stopRequest = (): Promise<StopCause | undefined> =>
    untilDone(() => journal.claimOf<StopCause>(stopKey(job.key)).catch(ifUnreadable<StopCause>('user')));
  let shell: RunningShell | undefined;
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

async function isFirstFailure(journal: Journal): Promise<boolean> {
  return (await journal.claim(REMINDED_KEY, true).catch(() => undefined))?.created === true;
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

/** One that whoever started the worker left open may lead anywhere, and would pass into every sandbox. */
function closeInheritedDescriptors(): void {
  for (const fd of fs.readdirSync('/proc/self/fd').map(Number)) {
    const [, flags] =
      /^flags:\s*(\d+)/m.exec(attempt(() => fs.readFileSync(`/proc/self/fdinfo/${fd}`, 'utf8')) ?? '') ?? [];
    if (fd > IPC_FD && flags !== undefined && (parseInt(flags, 8) & O_CLOEXEC) === 0) fs.closeSync(fd);
  }
}

if (process.platform === 'linux') closeInheritedDescriptors();
process.title = 'longhaul-supervisor';
process.on('message', (job: CommandJob) => {
  void supervise(job).then(() => process.connected && process.send?.(job.tag, () => undefined));
});
