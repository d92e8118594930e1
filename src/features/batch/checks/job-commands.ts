import { LRUCache } from 'lru-cache';
import type { WorkerHost } from '../../../agent/session/host';
import { inheritedRights } from '../../../agent/session/rights';
import { SecretScope } from '../../../agent/session/secret-scope';
import type { InheritedConfig, ParentRights } from '../../../agent/state/child-specs';
import { SessionStore } from '../../../agent/state/session-store';
import { howItEnded } from '../../../agent/tools/result-texts';
import type { Environment } from '../../../core/environment';
import type { Check, JobScript } from '../../../core/item-record';
import { type JobCommands, MAX_RUNS, type CommandOutcome } from '../../../engines/checks/clean-runs';
import { readTests, removeReport } from '../../../engines/checks/test-report';
import type { CheckRun } from '../../../engines/checks/verdict';
import { commandKeys } from '../../../platform/commands/command-job';
import type { Command, Exit } from '../../../platform/commands/command-runner';
import { Commands } from '../../../platform/commands/commands';
import { inScratch, topInTmp } from '../../../platform/sandbox/path-rules';
import type { Sandbox } from '../../../platform/sandbox/sandbox';
import type { Journal } from '../../../platform/store/journal';
import type { Batch } from '../state/batches';

const LOG_CHARS = 6000;
const MAX_KEPT_SANDBOXES = 16;
/** How a shell reports SIGKILL and SIGTERM. */
const KILLED = [137, 143];

export type CommandHost = Pick<WorkerHost, 'home' | 'environments' | 'supervisor'>;

/** What a job's commands have in common with its agents'. */
export type Confinement = ParentRights &
  Pick<InheritedConfig, 'settings' | 'variables' | 'catalog'> &
  Partial<Pick<InheritedConfig, 'lineage'>>;

interface CommandPlace {
  readonly cwd: string;
  readonly variables?: Readonly<Record<string, string>>;
  /** Paths that a sandbox is to hide, besides its own. */
  readonly hidden?: readonly string[];
  /** Commands of one generation meet the same files, and so get the same sandbox. */
  readonly generation?: string;
}

/** For the commands of a planned batch. Their records and outputs go to the store called `name`. */
export function commandsOf({ host, plan }: Batch, name: string, signal: AbortSignal): JobCommandRunner {
  return new JobCommandRunner(host, new SessionStore(host, name), plan.brief.heritage, signal);
}

/** Runs a job's commands, each once for its key. They run agents' code, so the sandbox applies. */
export class JobCommandRunner implements JobCommands {
  readonly journal: Journal;
  readonly secrets: SecretScope;
  private readonly commands: Commands;
  private readonly sandboxes = new LRUCache<string, Sandbox>({ max: MAX_KEPT_SANDBOXES });

  constructor(
    readonly host: CommandHost,
    readonly store: SessionStore,
    private readonly confinement: Confinement,
    readonly signal: AbortSignal,
  ) {
    // Not the shared one: what a host learns of its own checkouts is of no use to another.
    this.journal = store.commandJournal;
    this.secrets = new SecretScope(host.environments, confinement);
    this.commands = new Commands(store, host.supervisor, () => this.environment(), this.secrets);
  }

  environment(): Promise<Environment> {
    return this.secrets.environment();
  }

  async run(key: string, script: JobScript, place: Parameters<JobCommands['run']>[2]): Promise<CommandOutcome> {
    const { checkout, hasInstalls, isCheck, generation } = place;
    const variables = await checkout.variables(await this.environment(), { hasInstalls, command: script.script });
    if (!isCheck) return this.runIn({ cwd: checkout.cwd, variables }, key, script);
    // A check that found its way back to the user's code would pass for the wrong reason. Without it, it fails loudly.
    const own = await checkout.relocated(script.script);
    const sources = this.confinement.isSandboxed ? await checkout.usersSources() : [];
    const hidden = sources.filter((source) => !own.includes(source));
    return this.runIn({ cwd: checkout.cwd, variables, hidden, generation }, key, { ...script, script: own });
  }

  async runIn(place: CommandPlace, key: string, script: JobScript): Promise<CommandOutcome> {
    const exit = await this.exitOf(place, key, script);
    const { outputs } = this.store;
    const code = exit.kind === 'exited' ? exit.code : undefined;
    return {
      failure: code === 0 ? undefined : howItEnded(exit),
      code,
      lost: exit.kind === 'unknown' ? 'unknown' : KILLED.includes(code ?? 0) ? 'killed' : undefined,
      log: await outputs.log(key, LOG_CHARS),
      outputFile: outputs.fileOf(key),
    };
  }

  /** For a setup or a check in a folder that cannot be cleaned first. */
  async runUntilKnown(place: CommandPlace, key: string, script: JobScript): Promise<CommandOutcome> {
    for (let runs = 1; ; runs += 1) {
      const ran = await this.runIn(place, runs === 1 ? key : `${key}-run-${runs}`, script);
      if (!ran.lost || runs >= MAX_RUNS[ran.lost]) return ran;
    }
  }

  /** Runs a check in such a folder, and reads the results of its tests. */
  async runCheck(place: CommandPlace, key: string, check: Check): Promise<CheckRun> {
    const report = await this.reportAt(check.report, place.cwd);
    if (!(await this.hasStarted(key))) await removeReport(report, place.cwd);
    const { failure, code, log, outputFile } = await this.runUntilKnown(place, key, check.command);
    const secrets = await this.secrets.known([], place.cwd);
    return { failure, code, log, tests: await readTests({ outputFile, report, cwd: place.cwd, secrets }) };
  }

  async exitOf(
    place: CommandPlace,
    key: string,
    { script, env }: JobScript,
    options?: Partial<Command>,
  ): Promise<Exit> {
    const { cwd, variables, hidden = [], generation } = place;
    const { confinement, signal } = this;
    const own = (await this.hasStarted(key)) ? undefined : await this.sandboxAt(cwd, generation);
    const sandbox = own && { ...own, hidden: [...own.hidden, ...hidden] };
    const timeoutMs = confinement.settings.verifyTimeoutMinutes * 60_000;
    const command: Command = { script, isUsers: true, env: { ...variables, ...env }, cwd, sandbox, timeoutMs };
    return this.commands.run(key, { ...command, ...options }, { signal, progress: () => undefined });
  }

  async reportAt(report: string | undefined, cwd: string): Promise<string | undefined> {
    return report && topInTmp(report) ? inScratch(await this.sandboxAt(cwd), report) : report;
  }

  end(prefix?: string): Promise<void> {
    return this.commands.endAll(prefix);
  }

  private hasStarted(key: string): Promise<boolean> {
    return this.journal.exists(commandKeys.claim(key));
  }

  private async sandboxAt(cwd: string, generation?: string): Promise<Sandbox | undefined> {
    const { host, store, confinement, sandboxes } = this;
    if (!confinement.isSandboxed) return undefined;
    const sandbox =
      sandboxes.get(generation ?? '') ?? (await inheritedRights({ host, store }, confinement, cwd, [])).sandbox;
    if (generation && sandbox) sandboxes.set(generation, sandbox);
    return sandbox;
  }
}
