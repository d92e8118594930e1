// One budget for the sessions that a workflow of the user's starts. They draw on it in instalments, as subagents do on
// their parent's, and are sessions of their own in all else.
import {
  ApplicationFailure,
  CancellationScope,
  ChildWorkflowFailure,
  condition,
  defineSignal,
  getExternalWorkflowHandle,
  setHandler,
  uuid4,
  workflowInfo,
} from '@temporalio/workflow';
import { succeeds } from '../src/core/errors';
import type { ChildReport } from '../src/core/family';
import { type Budget, capOf, type Limits } from '../src/core/limits';
import type { SessionResult } from '../src/core/session-api';
import { SharedBudget } from './budget';
import type { Child } from './children';
import { Parent } from './parent';

/** Where a session asks for more. Each budget has a signal of its own, since a workflow may have several. */
export interface PayerRef {
  readonly workflowId: string;
  readonly signal: string;
}

/** A session's line to the budget. */
export class Payer extends Parent {
  constructor(private readonly payer: PayerRef) {
    super(undefined, () => undefined);
  }

  override async report(report: Omit<ChildReport<unknown>, 'childId'>): Promise<void> {
    const { workflowId, signal } = this.payer;
    await succeeds(
      getExternalWorkflowHandle(workflowId).signal(signal, { ...report, childId: workflowInfo().workflowId }),
    );
  }
}

type Allowance = Pick<Limits, 'maxBudgetUsd' | 'grant'>;
type Start = (allowance: Allowance, payer: PayerRef) => Promise<{ result(): Promise<SessionResult> }>;

/** It is a scope, so that `agent` finds it from however deep in `parallel` and `pipeline` it is called. */
export class BudgetScope extends CancellationScope {
  /** By the sessions that have ended. */
  spentUsd = 0;
  private readonly payer = { workflowId: workflowInfo().workflowId, signal: `budget-${uuid4()}` };
  private readonly running = new Map<string, Child<unknown>>();
  /** Those that cannot be signalled yet. */
  private readonly starting = new Set<string>();
  private readonly shared: SharedBudget;

  constructor(maxBudgetUsd: number) {
    super();
    const { running } = this;
    const owner = { requests: { limits: { maxBudgetUsd } }, spentUsd: () => this.spentUsd, demand: () => 0 };
    const children = {
      running,
      get reservedUsd() {
        return [...running.values()].reduce((total, { reservedUsd }) => total + reservedUsd, 0);
      },
      signal: async (id: string, name: string, input: unknown) => {
        await condition(() => !this.starting.has(id));
        return running.has(id) && succeeds(getExternalWorkflowHandle(id).signal(name, input));
      },
    };
    this.shared = new SharedBudget(owner, children, new Parent(undefined, () => undefined));
    setHandler(defineSignal<[ChildReport<unknown>]>(this.payer.signal), (report) => this.onReport(report));
  }

  static around(scope: CancellationScope | undefined = CancellationScope.current()): BudgetScope | undefined {
    return scope instanceof BudgetScope ? scope : scope.parent && BudgetScope.around(scope.parent);
  }

  /** Runs a session on this budget. One with a budget of its `own` has that set aside for it, and gets no more. */
  async pay(id: string, own: Budget | undefined, start: Start): Promise<SessionResult> {
    const { running, shared } = this;
    if (running.has(id)) throw ApplicationFailure.nonRetryable(`The session ${id} is already running.`);
    const ownUsd = capOf({ maxBudgetUsd: own });
    const hasRoom = (): boolean => ownUsd === Infinity || shared.leftUsd >= ownUsd || running.size === 0;
    // All that wait are woken together, and the first may take the room.
    while (!hasRoom()) await condition(hasRoom);
    const allowance: Allowance =
      ownUsd < Infinity ? { maxBudgetUsd: Math.max(0, Math.min(ownUsd, shared.leftUsd)) } : shared.firstGrant();
    const child: Child<unknown> = { note: null, approvals: [], grant: allowance.grant, reservedUsd: capOf(allowance) };
    running.set(id, child);
    this.starting.add(id);
    try {
      const handle = await start(allowance, this.payer).finally(() => this.starting.delete(id));
      const result = await handle.result();
      this.spentUsd += result.costUsd;
      return result;
    } catch (error) {
      // One that was terminated has not said what it spent, so all that it could have is counted.
      if (error instanceof ChildWorkflowFailure && !isRefusedInput(error)) this.spentUsd += child.reservedUsd;
      throw error;
    } finally {
      running.delete(id);
    }
  }

  private onReport({ childId, budget }: ChildReport<unknown>): void {
    const child = this.running.get(childId);
    if (!child || budget?.version !== child.grant?.version) return;
    child.request = budget?.request;
    child.reservedUsd = budget?.request?.committedUsd ?? child.reservedUsd;
  }
}

function isRefusedInput({ cause }: ChildWorkflowFailure): boolean {
  return cause instanceof ApplicationFailure && cause.type === 'UserError';
}
