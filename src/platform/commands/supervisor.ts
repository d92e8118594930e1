/**
 * The supervisor: a small detached process that runs commands for a worker and outlives it. It takes each claim
 * itself, so a command is never claimed without somebody there to see it through. It exits when its worker is gone
 * and its commands have ended.
 */
import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import { constants } from 'node:os';
import type { Readable, Writable } from 'node:stream';
import { setImmediate, setTimeout as sleep } from 'node:timers/promises';
import { tryOrUndefined, ignoring, messageOf, succeeds, UserError } from '../../core/errors';
import type { StopCause } from '../../core/tool-calls';
import { endProcesses, identify, TAG_VARIABLE } from '../processes/process-table';
import { bubblewrap } from '../sandbox/bubblewrap';
import type { StartedProcess } from '../sandbox/sandbox';
import { seatbelt } from '../sandbox/seatbelt';
import { SharedSandbox } from '../sandbox/shared-sandbox';
import type { OutputSink } from '../secrets/redaction';
import { missedVariables, withheldNote, withheldReminder } from '../secrets/variables';
import { Journal } from '../store/journal';
import { FileRecords } from '../store/records';
import { CappedOutput } from './capped-output';
import { type CommandClaim, type CommandJob, commandKeys, type SandboxJob } from './command-job';
import type { Exit } from './command-runner';
import { plainOutput } from './plain-output';
import { MAX_REPORT_CHARS, readReport, shellArguments, shellInput } from './shell-wrapper';

const STOP_POLL_MS = 50;
const IPC_FD = 3;
const O_CLOEXEC = 0o2_000_000;
const STORE_RETRY_MS = 1000;
/** How long a command that was ended may take to hand over the rest of its output. */
const LAST_OUTPUT_MS = 1000;
/** How long output may still arrive after the shell has exited, if a child that it left keeps the pipe open. */
const DRAIN_MS = 250;
/** How much of the end of its output is searched for what the sandbox stopped. */
const INSPECTED_BYTES = 32_768;
/** How much of that is searched for the name of a withheld variable, if it has failed. */
const FAILURE_BYTES = 16_384;
const MAX_NOTES = 8;

type Exited = Extract<Exit, { kind: 'exited' }>;
type OutputStream = 'stdout' | 'stderr';

interface CommandOutput {
  /** Of both streams, unmasked. */
  ending(): Buffer;
  write(stream: OutputStream, chunk: Buffer): void;
  isOverLimit(): boolean;
  close(): Promise<void>;
}

const self = identify(process.pid);

if (process.platform === 'linux') closeInheritedDescriptors();
process.title = 'longhaul-supervisor';
process.on('message', (job: CommandJob | SandboxJob) => {
  // A sandbox that does not start is tried again by the first command, which reports why.
  const work = 'starts' in job ? succeeds(startSandbox(job)) : supervise(job);
  void work.then(() => process.connected && process.send?.(job.tag, () => undefined));
});

async function startSandbox({ starts }: SandboxJob): Promise<void> {
  const refusals = new Set<string>();
  (await SharedSandbox.enter(starts, refusals)).leave(refusals);
}

async function supervise(job: CommandJob): Promise<void> {
  const journal = new Journal(new FileRecords(job.journalFolder));
  const supervisor = await self;
  if (!supervisor) throw new Error('The supervisor cannot find its own process.');
  const claim: CommandClaim = { supervisor, ticket: randomUUID() };
  const winner = await untilDone(() =>
    journal.create(commandKeys.claim(job.key), claim).catch(ifUnreadable(undefined)),
  );
  if (winner?.value.ticket !== claim.ticket) return;

  const output = await openOutput(job);
  const exit = await execute(job, journal, output).then(
    (ended) => (ended.kind === 'exited' ? noteWithheld(job, journal, output, ended) : ended),
    (error: unknown): Exit => ({ kind: 'not_started', why: messageOf(error) }),
  );
  await output.close();
  await untilDone(() => journal.write(commandKeys.exit(job.key), exit).catch(ifUnreadable(exit)));
}

async function openOutput(job: CommandJob): Promise<CommandOutput> {
  const files: CappedOutput[] = [];
  const open = async (file: string, isUnmasked = false): Promise<OutputSink> => {
    const capped = await untilDone(async () => new CappedOutput(file, job.maxOutputBytes));
    files.push(capped);
    return isUnmasked ? capped : plainOutput(capped, job.secrets ?? []);
  };
  const stdout = await open(job.outputFile, job.isUnmasked);
  const sinks = { stdout, stderr: job.stderrFile === undefined ? stdout : await open(job.stderrFile) };
  let ending = Buffer.alloc(0);
  return {
    ending: () => ending,
    write(stream, chunk) {
      ending = Buffer.concat([ending, chunk.subarray(-INSPECTED_BYTES)]).subarray(-INSPECTED_BYTES);
      sinks[stream].write(chunk);
    },
    isOverLimit: () => job.stopsAtLimit === true && files.some((file) => file.isOverLimit),
    async close() {
      for (const sink of Object.values(sinks)) await untilDone(async () => sink.close());
    },
  };
}

async function execute(job: CommandJob, journal: Journal, output: CommandOutput): Promise<Exit> {
  const stopRequest = (): Promise<StopCause | undefined> =>
    untilDone(() => journal.read(commandKeys.stop(job.key)).catch(ifUnreadable<StopCause>('user')));
  let shell: StartedProcess | undefined;
  while (!shell) {
    // Whoever stops a command looks for the claim after asking, so one side always sees the other.
    const early = await stopRequest();
    if (early) return { kind: 'stopped', cause: early };
    // The sandbox needs a little room on the disk. Nothing has run yet, so it can wait for that.
    shell = await startShell(job).catch(ignoring('ENOSPC', 'EDQUOT'));
    if (!shell) await sleep(STORE_RETRY_MS);
  }
  const exited = runScript(job, shell, output);
  const deadline = performance.now() + job.timeoutMs;
  for (;;) {
    const exit = await Promise.race([exited, sleep(STOP_POLL_MS)]);
    if (exit) return exit;
    const cause = await stopRequest();
    if (cause === undefined && !output.isOverLimit() && performance.now() < deadline) continue;
    await endProcesses(job.tag, shell.child.pid);
    await Promise.race([exited, sleep(LAST_OUTPUT_MS)]);
    return cause === undefined
      ? { kind: output.isOverLimit() ? 'over_limit' : 'timed_out' }
      : { kind: 'stopped', cause };
  }
}

/** In a session of its own, with no terminal. It waits for its script. */
async function startShell(job: CommandJob): Promise<StartedProcess> {
  const { cwd, env, tag, stdin, sandbox, egress } = job;
  const args = shellArguments(job);
  const place = { cwd, env: { ...env, PWD: cwd, [TAG_VARIABLE]: tag } };
  const input = stdin === undefined ? 'ignore' : 'pipe';
  if (sandbox)
    return { bubblewrap, seatbelt }[sandbox.kind](sandbox, { ...place, argv: ['bash', ...args], stdin: input, egress });
  const child = spawn('bash', args, { ...place, detached: true, stdio: [input, 'pipe', 'pipe', 'pipe'] });
  await once(child, 'spawn');
  return { child, finish: () => [], env: place.env, own: [] };
}

/** Settles once the shell has exited and its output is in. Rejects if the sandbox never started it. */
async function runScript(job: CommandJob, shell: StartedProcess, output: CommandOutput): Promise<Exit> {
  const { child, finish } = shell;
  const control = child.stdio[3] as Readable & Writable;
  let report = '';
  control.setEncoding('utf8').on('data', (text: string) => (report = (report + text).slice(-MAX_REPORT_CHARS)));
  control.on('error', () => undefined).write(shellInput(job, shell));
  child.stdin?.on('error', () => undefined).end(job.stdin);
  const drain = (name: OutputStream): Promise<unknown> =>
    new Promise((resolve) => {
      child[name]?.on('data', (chunk: Buffer) => output.write(name, chunk));
      child[name]?.on('error', resolve).on('close', resolve);
    });
  const drained = Promise.all([drain('stdout'), drain('stderr')]);

  const [code, signal] = (await once(child, 'exit')) as [number | null, NodeJS.Signals];
  await Promise.race([drained, sleep(DRAIN_MS)]);
  await setImmediate();
  // What such a command prints is the content of files, even if it reads like an error.
  const notes = finish(job.isReadOnly && code === 0 ? '' : output.ending().toString()).slice(0, MAX_NOTES);
  for (const line of notes) output.write('stderr', Buffer.from(`\n[${line}]\n`));
  if (job.sandbox && report === '' && code !== null) throw new Error('the sandbox could not be set up');
  if (output.isOverLimit()) return { kind: 'over_limit' };
  const status = code ?? 128 + constants.signals[signal];
  return {
    kind: 'exited',
    code: status,
    ...readReport(report, status, job, shell),
    ...(notes.length > 0 && { sandboxNotes: notes }),
  };
}

/** Says in the output which withheld variables the command seems to have needed, or may have. */
async function noteWithheld(job: CommandJob, journal: Journal, output: CommandOutput, exit: Exited): Promise<Exit> {
  const { withheld = [], script, isUsers, answerCodes } = job;
  const ending = output.ending().subarray(-FAILURE_BYTES).toString('latin1');
  const say = (note: string): void =>
    output.write('stderr', Buffer.from(`${/[^\n]$/.test(ending) ? '\n' : ''}[${note}]\n`));
  const isFirstFailure = async (): Promise<boolean> =>
    (await journal.create(commandKeys.reminded, true).catch(() => undefined))?.created === true;
  const missed = missedVariables(withheld, script, exit.code === 0 ? undefined : ending);
  if (missed.length > 0) {
    say(withheldNote(missed));
    return { ...exit, missed };
  }
  const hasFailed = exit.code !== 0 && !answerCodes?.includes(exit.code);
  if (hasFailed && withheld.length > 0 && (isUsers || (await isFirstFailure()))) say(withheldReminder(withheld));
  return exit;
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
      /^flags:\s*(\d+)/m.exec(tryOrUndefined(() => fs.readFileSync(`/proc/self/fdinfo/${fd}`, 'utf8')) ?? '') ?? [];
    if (fd > IPC_FD && flags !== undefined && (parseInt(flags, 8) & O_CLOEXEC) === 0) fs.closeSync(fd);
  }
}
