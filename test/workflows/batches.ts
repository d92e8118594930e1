import { activityInfo, Context } from '@temporalio/activity';
import type { BatchStatus } from '../../src/core/batch-api';
import type { PlanFacts, ItemState } from '../../src/core/batch-state';
import type { Activities } from '../../src/core/ports';
import { NO_SPEND } from '../../src/core/spend';
import { until } from '../support/scratch';
import { TEST_QUEUE, useWorkflows } from '../support/workflows';

export const JOB = { prompt: 'Go.', items: ['one'], cwd: '/repo' };
export const LISTING = { memo: { task: 'Go.', cwd: '/repo' } };

export const spendOf = (costUsd: number) => ({ ...NO_SPEND, costUsd });

/** What an activity answers once it has written an item's next record. */
export const next = ({ index, seq }, standing: ItemState, more = {}) => ({ index, seq: seq + 1, standing, ...more });

/** Keeps an activity alive until `event`, or until it is cancelled. */
export async function heldUntil(event: Promise<unknown> = new Promise(() => undefined)): Promise<never> {
  const context = Context.current();
  const heartbeat = setInterval(() => context.heartbeat(), 100);
  return Promise.race([event, context.cancelled]).finally(() => clearInterval(heartbeat)) as Promise<never>;
}

export const finished = (costUsd = 0) => ({
  kind: 'finished',
  head: 'h',
  preview: '',
  todos: 'none',
  spend: spendOf(costUsd),
});
export const calling = (call: object, costUsd = 0) => ({
  kind: 'tool_calls',
  head: 'h',
  preview: '',
  calls: [{ toolUseId: 'call', summary: 'A call', onInterrupt: 'cancel', ...call }],
  spend: spendOf(costUsd),
});
/** A turn that has the session go on, and needs no activity for its call. */
export const costing = (costUsd: number, turn: number) =>
  calling({ report: { status: 'ok', preview: '', fingerprint: String(turn) } }, costUsd);

/** Gives each item a session, and another after one that met a limit. `answer` gets the item's index and its turn. */
export function inSessions(answer: (index: number, turn: number) => unknown) {
  const turns: number[] = [];
  const reasons = new Map<string, string>();
  const idOf = ({ batchId, index }, seq: number) => `${batchId}/${index}/${seq}`;
  return {
    advanceItem(step) {
      const reason = reasons.get(idOf(step, step.seq));
      if (reason) return next(step, reason === 'completed' ? 'done' : 'held');
      return { sessionId: idOf(step, step.seq + 1), seq: step.seq + 1, limits: {}, isLastStage: true };
    },
    openSession: () => ({ head: 'h', earlierTurns: 0, limits: {}, listing: LISTING }),
    callModel({ sessionId }) {
      const index = Number(sessionId.split('/')[1]);
      turns[index] = (turns[index] ?? -1) + 1;
      return answer(index, turns[index]);
    },
    abandonStep: () => ({ kind: 'abandoned', head: 'h', spend: spendOf(0) }),
    closeSession: ({ sessionId, transition }) => (
      reasons.set(sessionId, transition.reason),
      { head: 'h', lastWords: 'Done.', permissionDenials: [] }
    ),
    releaseSession: () => undefined,
  };
}

interface Setup {
  /** By item, what it depends on. */
  after?: Record<number, number[] | 'all'>;
  args?: (plan: PlanFacts) => unknown[];
  /** Those that have a worker. The workflow starts on the first. */
  queues?: string[];
}

/** Runs `agentBatch` and `batchItem` on activities that do no work. Unless a test says otherwise, every item is done at once. */
export function useFakeBatches(settings?: string[]) {
  const workflows = useWorkflows(settings);

  async function start(facts: Partial<PlanFacts>, fakes: Partial<Activities> = {}, setup: Setup = {}) {
    const { after = {}, args = () => [JOB], queues = [TEST_QUEUE] } = setup;
    const plan = {
      total: 1,
      concurrency: 8,
      canary: 0,
      gathers: false,
      taskQueue: TEST_QUEUE,
      listing: LISTING,
      ...facts,
    };
    const all = {
      planBatch: () => plan,
      // A page has three items.
      listItems: ({ from }) =>
        [from, from + 1, from + 2].map((index) => ({ index, summary: 'An item', after: after[index] ?? [] })),
      advanceItem: (step) => next(step, 'done'),
      mergeItems: ({ items }) => items.map((item) => next(item, 'merged')),
      notifyOfBatch: () => undefined,
      finishBatch: ({ spend, stoppedBecause }) => ({ ...spend, isSuccess: !stoppedBecause, problem: stoppedBecause }),
      ...fakes,
    };
    const log = [];
    const logged = Object.entries(all).map(([name, fake]) => [
      name,
      (input, ...rest) => {
        const { taskQueue: queue, attempt } = activityInfo();
        if (attempt === 1) log.push({ ...input, name, queue });
        return fake(input, ...rest);
      },
    ]);
    const serve = () => Promise.all(queues.map((queue) => workflows.serve(Object.fromEntries(logged), queue)));
    await serve();
    const workflow = await workflows.start('agentBatch', args(plan), { taskQueue: queues[0] });
    const status = () => workflow.query<BatchStatus>('status');
    /** The inputs of an activity so far, each with its queue. */
    const calls = (name: keyof Activities) => log.filter((call) => call.name === name);
    return {
      id: workflow.workflowId,
      workflow,
      status,
      calls,
      log,
      serve,
      started: () =>
        calls('advanceItem').flatMap(({ index, seq, isCancelled }) => (seq === 0 && !isCancelled ? index : [])),
      when: (what: string, holds: (now: BatchStatus) => unknown) =>
        until(what, () => status().then((now) => holds(now) && now)),
      called: (name: keyof Activities, times = 1) => until(name, () => calls(name).length >= times),
    };
  }

  return { workflows, start };
}
