import { randomUUID } from 'node:crypto';
import type { Check, JobScript } from '../../core/item-record';
import type { Checkout } from '../../platform/checkouts/checkout';
import type { CommandSecrets } from '../../platform/commands/commands';
import { digest } from '../../platform/files/digest';
import { identify } from '../../platform/processes/process-table';
import type { Journal } from '../../platform/store/journal';

/** In all. A command may bring down its own supervisor, and one that is killed twice has more likely run out of memory. */
export const MAX_RUNS = { unknown: 8, killed: 2 };

export interface CommandOutcome {
  /** Such as "exited with code 1". Left out if it passed. */
  readonly failure?: string;
  readonly code?: number;
  /** Its outcome is unknown, or it was killed from outside, as when the machine shuts down. */
  readonly lost?: keyof typeof MAX_RUNS;
  readonly log: string;
  readonly outputFile: string;
}

/** Runs a job's commands as its agents' are confined, each once for its key. */
export interface JobCommands {
  readonly journal: Journal;
  readonly secrets: Pick<CommandSecrets, 'known'>;
  run(
    key: string,
    script: JobScript,
    place: { checkout: Checkout; hasInstalls: boolean; isCheck?: boolean; generation?: string },
  ): Promise<CommandOutcome>;
  /** Where a report is that a command in `cwd` writes under this name. A sandbox has a /tmp of its own. */
  reportAt(report: string | undefined, cwd: string): Promise<string | undefined>;
  /** Ends those whose keys start with `prefix`, and what they left running. */
  end(prefix: string): Promise<void>;
}

/** What a checkout is being used for. The commands of one `generation` have all met the same files. */
interface CheckoutUse {
  readonly prepared: string;
  readonly generation: string;
  readonly user: string;
  /** A command has changed these files before, so the next one probably will. */
  readonly isMessy?: boolean;
  readonly isReady?: true;
  readonly leftBySetup?: readonly string[];
  /** The files before the command, as a commit and as a time. */
  readonly before?: string;
  readonly readyAt?: number;
}

export interface PrepareRequest {
  readonly checkout: Checkout;
  readonly commit: string;
  readonly setup: JobScript | undefined;
  readonly user: string;
  /** Throws if another attempt has finished this, since the checkout is then a later step's. */
  readonly assertDue: () => Promise<void>;
}

/** Runs commands in a checkout that has a commit's files, what its setup made of them, and nothing else. */
export class CleanRuns {
  constructor(
    private readonly commands: JobCommands,
    private readonly scope: { readonly hasInstalls: boolean },
  ) {}

  /** Ends what was left running in a checkout. */
  async end(checkout: Checkout): Promise<void> {
    const use = await useOf(checkout);
    if (use) await this.commands.end(use.generation);
  }

  /** Runs a check after the setup, and ends what it left running. `beforehand` is done once, however often this is asked. */
  async runCheck(
    request: PrepareRequest,
    { generation }: CheckoutUse,
    { command, report: name, hooks }: Pick<Check, 'command' | 'report' | 'hooks'>,
    beforehand: (report: string | undefined) => Promise<Partial<CheckoutUse>>,
  ): Promise<Partial<CheckoutUse> & { outcome: CommandOutcome; report?: string }> {
    const { checkout, user } = request;
    const report = await this.commands.reportAt(name, checkout.cwd);
    const ready = await this.ready(request, () => beforehand(report));
    const key = `${generation}-${digest(user)}`;
    const outcome = await this.commands.run(key, command, { checkout, ...this.scope, isCheck: !hooks, generation });
    await this.commands.end(key);
    return { ...ready, outcome, report };
  }

  /** Runs the setup and then `next`, from a clean tree again for as long as the outcome of either is lost. */
  async runUntilKnown(
    request: PrepareRequest,
    next: (use: CheckoutUse) => Promise<CommandOutcome | undefined>,
  ): Promise<(CommandOutcome & { isSetup?: true }) | undefined> {
    const { checkout, setup } = request;
    for (let runs = 1; ; runs += 1) {
      const use = await checkout.alone(() => this.acquire(request));
      const place = { checkout, hasInstalls: this.scope.hasInstalls };
      const prepared = setup && (await this.commands.run(`${use.generation}-setup`, setup, place));
      if (prepared && prepared.failure === undefined && !use.leftBySetup)
        await checkout.alone(() => request.assertDue().then(() => checkout.cutLinksToUser()));
      const ran = prepared?.failure === undefined ? await next(use) : { ...prepared, isSetup: true as const };
      if (!ran?.lost && (await checkout.isOpen())) return ran;
      if (ran && runs >= MAX_RUNS[ran.lost ?? 'unknown'])
        return { ...ran, failure: ran.failure ?? 'lost its checkout' };
      await this.commands.end(use.generation);
      await checkout.alone(async () => {
        if ((await useOf(checkout))?.generation === use.generation) await checkout.note('use', 'null');
      });
    }
  }

  /** The files and the setup's work serve the next check of the commit too, provided that the last one only added files. */
  private async acquire({ checkout, commit, setup, user, assertDue }: PrepareRequest): Promise<CheckoutUse> {
    await assertDue();
    // What was not on the disk yet is gone after a reboot.
    const prepared = digest([commit, setup, await identify(1)]);
    const last = (await checkout.isOpen()) ? await useOf(checkout) : undefined;
    if (last?.prepared === prepared && last.user === user) return last;
    const isSame = last?.prepared === prepared;
    const isReusable = isSame && (await checkout.restorePoint.restore());
    if (!isReusable) {
      await this.end(checkout);
      await checkout.reset(commit, this.scope);
    }
    const use = isReusable
      ? { ...last, user, isReady: undefined }
      : { prepared, generation: randomUUID(), user, isMessy: isSame };
    await checkout.note('use', JSON.stringify(use));
    return use;
  }

  /** Does `work` once, between the setup and the command. */
  private ready(
    { checkout, assertDue }: PrepareRequest,
    work: () => Promise<Partial<CheckoutUse>>,
  ): Promise<Partial<CheckoutUse>> {
    return checkout.alone(async () => {
      await assertDue();
      const use = await useOf(checkout);
      if (!use || use.isReady) return use ?? {};
      const ready = { ...use, ...(await work()), isReady: true as const };
      await checkout.note('use', JSON.stringify(ready));
      return ready;
    });
  }
}

async function useOf(checkout: Checkout): Promise<CheckoutUse | undefined> {
  // A power cut can leave the note empty.
  return (JSON.parse((await checkout.noted('use')) || 'null') as CheckoutUse | null) ?? undefined;
}
