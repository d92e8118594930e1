import { type ChildProcess, fork } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { EventEmitter } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Environment } from '../../core/environment';
import type { StopCause } from '../../core/tool-calls';
import { digest } from '../files/digest';
import { endProcesses, isRunning } from '../processes/process-table';
import { type Caller, withToolConfig } from '../sandbox/provision';
import type { Sandbox } from '../sandbox/sandbox';
import { redacted, type Secrets } from '../secrets/redaction';
import { secretFilesNamedIn } from '../secrets/secret-files';
import { secretVariablesIn, withheldNote } from '../secrets/variables';
import type { Journal } from '../store/journal';
import { MAX_OUTPUT_BYTES, type Outputs } from '../store/outputs';
import { type CommandJob, commandKeys, type SandboxJob } from './command-job';
import { type Command, type CommandRunner, type CommandWatcher, type Exit, stderrKey } from './command-runner';
import { unsealVariables, valuesOf } from './shell-variables';
import { Slots } from './slots';

const POLL_MS = 100;
const PROGRESS_CHARS = 400;
/** Sessions that start together get their first requests out before it. */
const SANDBOX_START_DELAY_MS = 200;
const SANDBOX_START_LIMIT_MS = 2000;

type MaskedCommand = Command & Pick<CommandJob, 'secrets'>;

export interface CommandSecrets {
  /** Asked before and after each command, with the secret files that it names and its folder. */
  known(files: readonly string[], cwd: string): Promise<Secrets>;
  withheld?(): Promise<readonly string[]>;
  /** For the sandbox's proxy, which adds the credentials of registries. */
  caller?(): Promise<Caller>;
  /** Tells the user of a variable that a command has missed, or of what the sandbox stopped. */
  notify?(text: string): void;
}

/** Where the commands of one session or batch are recorded. */
export interface CommandStore {
  readonly folder: string;
  readonly journalFolder: string;
  /** Whether `journal` is in a bucket. `commandJournal` is always in `journalFolder`. */
  readonly isShared: boolean;
  readonly journal: Journal;
  readonly commandJournal: Journal;
  readonly outputs: Outputs;
}

/** Runs commands on this host, under a supervisor that outlives the worker. */
export class Commands implements CommandRunner {
  constructor(
    private readonly store: CommandStore,
    private readonly supervisor: SupervisorLink,
    private readonly environment: () => Promise<Environment>,
    private readonly secrets: CommandSecrets = { known: async () => [] },
  ) {}

  async run(key: string, command: Command, { signal, progress }: CommandWatcher): Promise<Exit> {
    const { outputs, journal } = this.store;
    // Neither attaching to a command nor stopping one starts anything, so neither waits in line.
    const startsNothing = async (): Promise<boolean> =>
      (await journal.exists(commandKeys.claim(key))) || journal.exists(commandKeys.stop(key));
    using _slot = await this.supervisor.slots.take(signal, startsNothing);
    let shown = 0;
    const before = await this.secretsFor(command);
    const ended = await this.submitUntil(key, { ...command, secrets: before }, signal, async () => {
      const exit = await this.exitOf(key);
      if (exit) return exit;
      const size = await outputs.sizeOf(key);
      // It may by now have made a `.env`, and printed that.
      if (size > shown)
        progress(redacted(await outputs.ending(key, size, PROGRESS_CHARS, shown), await this.secretsFor(command)));
      shown = size;
      return undefined;
    });
    // The command may have made a `.env` or exported a secret, and printed it.
    const forms = new Set(before.map(({ form }) => form));
    const learnt = (await this.secretsFor(command, ended)).filter(({ form }) => !forms.has(form));
    if (learnt.length > 0 && !command.isUnmasked)
      await Promise.all([key, stderrKey(key)].map((one) => outputs.mask(one, learnt)));
    if (ended.kind !== 'exited') return ended;
    if (ended.missed) this.secrets.notify?.(withheldNote(ended.missed));
    for (const note of ended.sandboxNotes ?? []) this.secrets.notify?.(note);
    return ended;
  }

  /** Prepares all that the first command would wait for, while `work` goes on. */
  startingSandbox<T>(sandbox: Sandbox, work: Promise<T>): Promise<T> {
    const provide = async (): Promise<unknown> =>
      withToolConfig(sandbox, await this.environment(), [], await this.secrets.caller?.());
    return this.supervisor.startingSandbox(sandbox, work, provide);
  }

  /** It holds no slot, as it may never end. */
  async start(key: string, command: Command, signal: AbortSignal): Promise<void> {
    const secrets = await this.secretsFor(command);
    await this.submitUntil(key, { ...command, secrets }, signal, () =>
      this.store.commandJournal.read(commandKeys.claim(key)),
    );
  }

  async awaitExit(key: string, signal: AbortSignal): Promise<Exit> {
    for (; ; await sleep(POLL_MS, undefined, { signal })) {
      const exit = await this.exitOf(key);
      if (exit) return exit;
      await this.supervisor.slots.leaveIfClosed();
    }
  }

  async stop(key: string, cause: StopCause): Promise<void> {
    await this.store.commandJournal.create(commandKeys.stop(key), cause);
  }

  /** Ends the commands whose keys start with `prefix`, and whatever they left running. */
  async endAll(prefix = ''): Promise<void> {
    if (await this.store.commandJournal.exists(commandKeys.used)) await endProcesses(this.tagOf() + prefix);
  }

  /** Undefined until the command has started and ended. */
  async exitOf(key: string): Promise<Exit | undefined> {
    const { commandJournal: journal } = this.store;
    const claim = await journal.read(commandKeys.claim(key));
    if (!claim) return undefined;
    const exit = await journal.read(commandKeys.exit(key));
    if (exit || (await isRunning(claim.supervisor))) return exit;
    // If the supervisor recorded an exit just before it ended, that one wins.
    const last = await journal.write(commandKeys.exit(key), { kind: 'unknown' });
    if (last.kind === 'unknown') await endProcesses(this.tagOf(key));
    return last;
  }

  /** Hands the command to the supervisor for as long as it has no claim, and waits until `probe` finds something. */
  private async submitUntil<T>(
    key: string,
    command: MaskedCommand,
    signal: AbortSignal,
    probe: () => Promise<T | undefined>,
  ): Promise<T> {
    let submitted: Promise<unknown> | undefined;
    for (; ; signal.throwIfAborted()) {
      const found = await probe();
      if (found !== undefined) return found;
      await this.supervisor.slots.leaveIfClosed();
      if (!submitted && !(await this.store.commandJournal.exists(commandKeys.claim(key))))
        submitted = this.supervisor.submit(await this.jobFor(key, command)).then(() => (submitted = undefined));
      await Promise.race([sleep(POLL_MS), ...(submitted ? [submitted] : [])]);
    }
  }

  private async jobFor(key: string, { keepsStderrApart, ...command }: MaskedCommand): Promise<CommandJob> {
    const { journal, commandJournal, journalFolder, outputs } = this.store;
    await commandJournal.once(commandKeys.used, async () => true as const);
    if (this.store.isShared) await journal.create(commandKeys.sent(key), true);
    const env = { ...(await this.environment()), ...command.env };
    const carried = valuesOf(command.carried);
    const withheld = ((await this.secrets.withheld?.()) ?? []).filter((name) => !Object.hasOwn(carried, name));
    const provided =
      command.sandbox && (await withToolConfig(command.sandbox, env, withheld, await this.secrets.caller?.()));
    return {
      ...command,
      withheld,
      ...provided,
      key,
      tag: this.tagOf(key),
      env,
      journalFolder,
      outputFile: outputs.fileOf(key),
      stderrFile: keepsStderrApart && outputs.fileOf(stderrKey(key)),
      maxOutputBytes: command.maxOutputBytes ?? MAX_OUTPUT_BYTES,
    };
  }

  private async secretsFor({ script, cwd, carried }: Command, exit?: Exit): Promise<Secrets> {
    const sealed = exit?.kind === 'exited' ? exit.variables?.sealed : undefined;
    const left = sealed && carried?.sealingKey && unsealVariables(sealed, carried.sealingKey);
    const exported = secretVariablesIn(valuesOf(left ? { exported: left } : carried)).secrets;
    const known = await this.secrets.known(secretFilesNamedIn(script, cwd), cwd);
    // What the script spells out, its author knows.
    return [...known, ...exported.filter(({ form }) => !script.includes(form))];
  }

  /** A command's tag starts with its session's. */
  private tagOf(key?: string): string {
    return `${digest(this.store.folder)}/${key === undefined ? '' : `${key}/`}`;
  }
}

/** A worker's line to its supervisor, which is started again if it dies. */
export class SupervisorLink {
  private child: ChildProcess | undefined;
  /** Each event is the tag of a job that is done. */
  private readonly jobs = new EventEmitter().setMaxListeners(0);

  /** `program` is the built supervisor.js. */
  constructor(
    private readonly program: string,
    readonly slots = new Slots(),
  ) {}

  /** Spares the first command the wait for it. */
  warmUp(): void {
    this.child ??= this.start();
  }

  /** Spares the first command the wait for its sandbox, unless `work` is too short to hide that. */
  async startingSandbox<T>(sandbox: Sandbox, work: Promise<T>, provide: () => Promise<unknown>): Promise<T> {
    if (sandbox.kind !== 'bubblewrap') return work;
    let started: Promise<unknown> | undefined;
    const start = (): void =>
      void (started = Promise.allSettled([this.submit({ tag: randomUUID(), starts: sandbox }), provide()]));
    const timer = setTimeout(start, SANDBOX_START_DELAY_MS);
    try {
      return await work;
    } finally {
      clearTimeout(timer);
      // Whoever discards the sandbox next must find it there.
      if (started) await Promise.race([started, sleep(SANDBOX_START_LIMIT_MS, undefined, { ref: false })]);
    }
  }

  /** Settles when the supervisor is done with the job, or dead. Only the journal tells which. */
  submit(job: CommandJob | SandboxJob): Promise<void> {
    return new Promise((resolve) => {
      this.jobs.once(job.tag, resolve);
      (this.child ??= this.start()).send(job, (error) => error && this.jobs.emit(job.tag));
    });
  }

  /** The supervisor finishes the commands that it has, and exits. */
  [Symbol.dispose](): void {
    if (this.child?.connected) this.child.disconnect();
  }

  private start(): ChildProcess {
    // Commands can read their parent's environment, so it gets none.
    const child = fork(this.program, {
      cwd: '/',
      env: {},
      execArgv: [],
      detached: true,
      stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
    });
    const onGone = (): void => {
      if (this.child === child) this.child = undefined;
      for (const tag of this.jobs.eventNames()) this.jobs.emit(tag);
    };
    child.on('message', (tag: string) => this.jobs.emit(tag));
    child.once('disconnect', onGone).on('error', onGone).unref();
    return child;
  }
}
