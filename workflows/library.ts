// For workflows of your own. They run on your worker, and the sessions that they start run on Longhaul's.
import { ApplicationFailure, ParentClosePolicy, startChild, uuid4 } from '@temporalio/workflow';
import { limitsOf } from '../src/core/limits';
import { type SessionResult, SHARED_TASK_QUEUE, WORKFLOW_TASK_TIMEOUT } from '../src/core/session-api';
import { type SessionInput, sessionInputSchema } from '../src/core/session-input';
import { asMarkdown } from '../src/core/visibility';
import { BudgetScope } from './library-budget';
import { type Carried, unopened } from './loop';
import { parseInput } from './runs';

const DEFAULT_CONCURRENCY = 8;

/** Runs a session as a child. A session that did not complete is a result too, so look at its `reason`. */
export async function agent(input: SessionInput, { sessionId }: { sessionId?: string } = {}): Promise<SessionResult> {
  const start = (workflowId: string | undefined, carried?: Carried): Promise<{ result(): Promise<SessionResult> }> =>
    startChild<(input: SessionInput, carried?: Carried) => Promise<SessionResult>>('agentSession', {
      workflowId,
      taskQueue: SHARED_TASK_QUEUE,
      args: carried ? [input, carried] : [input],
      staticSummary: asMarkdown(input.title ?? input.prompt ?? 'Resume'),
      workflowTaskTimeout: WORKFLOW_TASK_TIMEOUT,
      parentClosePolicy: ParentClosePolicy.REQUEST_CANCEL,
    });
  const budget = BudgetScope.around();
  if (!budget) return (await start(sessionId)).result();
  const id = sessionId ?? uuid4();
  const asked = parseInput(sessionInputSchema, input);
  return budget.pay(id, asked.maxBudgetUsd, (allowance, payer) =>
    start(id, { ...unopened({ ...limitsOf(asked, Date.now()), ...allowance }), payer }),
  );
}

/**
 * Every `agent` that `work` starts, directly or through `parallel` and `pipeline`, spends from one budget. None is
 * stopped while any of it is left, and then each ends in `max_budget`.
 */
export async function withBudget<Result>(
  maxBudgetUsd: number,
  work: (budget: { readonly spentUsd: number }) => Promise<Result>,
): Promise<Result> {
  if (!(maxBudgetUsd > 0 && Number.isFinite(maxBudgetUsd)))
    throw ApplicationFailure.nonRetryable(`A budget must be dollars above 0, not ${maxBudgetUsd}.`);
  if (BudgetScope.around()) throw ApplicationFailure.nonRetryable('withBudget cannot be used inside another.');
  const scope = new BudgetScope(maxBudgetUsd);
  return scope.run(() => work(scope));
}

/** Works through `items`, so many at a time. One that throws stops no other. The outcomes are in the items' order. */
export async function parallel<Item, Result>(
  items: readonly Item[],
  work: (item: Item, index: number) => Promise<Result>,
  { concurrency = DEFAULT_CONCURRENCY } = {},
): Promise<PromiseSettledResult<Result>[]> {
  if (!(concurrency >= 1)) throw ApplicationFailure.nonRetryable(`concurrency must be at least 1, not ${concurrency}.`);
  const outcomes: PromiseSettledResult<Result>[] = [];
  const queue = items.entries();
  async function lane(): Promise<void> {
    for (const [index, item] of queue) {
      const [outcome] = await Promise.allSettled([Promise.resolve().then(() => work(item, index))]);
      outcomes[index] = outcome;
    }
  }
  await Promise.all(Array.from({ length: Math.min(concurrency, items.length) }, lane));
  return outcomes;
}

/** Takes each item through the stages in turn. No item waits for another to finish a stage. */
export function pipeline<Item, Value>(
  items: readonly Item[],
  [first, ...rest]: readonly [(item: Item) => Promise<Value>, ...((previous: Value, item: Item) => Promise<Value>)[]],
  options?: { concurrency?: number },
): Promise<PromiseSettledResult<Value>[]> {
  return parallel(
    items,
    (item) => rest.reduce((earlier, stage) => earlier.then((value) => stage(value, item)), first(item)),
    options,
  );
}
