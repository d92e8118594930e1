// The real workflow, watcher and GitHub adapter follow 200 pull requests. GitHub, its clock, git and the agents are simulated.
import { randomUUID } from 'node:crypto';
import path from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { Context } from '@temporalio/activity';
import { NativeConnection, Worker } from '@temporalio/worker';
import { NO_ITEMS } from '../../src/core/batch-progress';
import { deliveryProgressOf, type PullState } from '../../src/core/delivery';
import type { DeliveryNews, FixRef } from '../../src/core/delivery-ports';
import type { Activities } from '../../src/core/ports';
import { NO_SPEND } from '../../src/core/spend';
import { formatBytes } from '../../src/core/text';
import { durationMs } from '../../src/core/time';
import { RateLimited } from '../../src/engines/forges/forge';
import { PullWatcher } from '../../src/features/delivery/pull-watcher';
import { digest } from '../../src/platform/files/digest';
import type { Rig } from '../../test/support/rig/rig';
import { medianOf } from './measure';
import { SimulatedGitHub } from './simulated-github';

const PULLS = 200;
const [POLL_MS, WEEK_MS] = [durationMs('1m'), durationMs('7d')];

/** Does for the workflow what a delivery's activities do, and asks GitHub what they ask. */
class SimulatedDelivery {
  readonly github = new SimulatedGitHub();
  readonly noticedAfter: Record<'ci' | 'review', number[]> = { ci: [], review: [] };
  private readonly watcher = new PullWatcher(POLL_MS);
  private readonly states = new Map<number, PullState>();
  private readonly answered = new Set<string>();
  private readonly fixes = new Map<number, FixRef>();
  private readonly replies = new Map<number, string>();
  private writesDueAt = 0;

  async open(): Promise<void> {
    const { forge } = this.github;
    for (let at = 0; at < PULLS; at += 1) {
      await forge.findPull(`b${at}`);
      const { number } = await forge.openPull({ head: `b${at}`, base: 'main', title: 'Work', body: '' });
      await forge.requestReviews(number, ['@reviewer']);
      this.states.set(number, 'open');
    }
  }

  /** The clock stands still while a fix is under way. */
  async advance(known: string | undefined): Promise<DeliveryNews> {
    for (;;) {
      const news = this.news();
      if (news.digest !== known) return news;
      Context.current().heartbeat();
      if (this.fixes.size > 0) await Context.current().sleep(5);
      // A poll never waits, and would keep the heartbeat from being sent.
      else await this.poll().then(() => setImmediate());
    }
  }

  async finish({ pull: number, id }: FixRef): Promise<void> {
    const { forge } = this.github;
    await forge.pulls([number]);
    this.github.push(number);
    this.replies.set(number, id);
    this.fixes.delete(number);
  }

  /** Opening them all has used up the first hour's writes. The others are polled meanwhile. */
  private async reply(): Promise<void> {
    const { github, replies } = this;
    try {
      for (const [number, marker] of github.now >= this.writesDueAt ? replies : []) {
        await github.forge.comment(number, { body: 'Fixed.', marker });
        replies.delete(number);
        this.states.set(number, 'open');
      }
    } catch (error) {
      if (!(error instanceof RateLimited)) throw error;
      this.writesDueAt = github.now + error.waitMs;
    }
  }

  private async poll(): Promise<void> {
    const { github, states, answered } = this;
    github.now += POLL_MS;
    await this.reply();
    const open = [...states.keys()].filter((number) => states.get(number) === 'open');
    for (const { number, state, commit, ci, feedback } of await this.watcher.poll(github.forge, open, github.now)) {
      const keys = { ci: ci?.state === 'failed' ? commit : undefined, review: feedback?.[0] && `review-${number}` };
      const cause = (['ci', 'review'] as const).find((one) => keys[one] && !answered.has(keys[one]));
      states.set(number, state === 'open' && cause ? 'fixing' : state);
      if (state !== 'open' || !cause) continue;
      answered.add(keys[cause] ?? '');
      if (cause === 'ci') await github.forge.ciLog(commit);
      this.noticedAfter[cause].push((github.now - github.timeOf(number, cause)) / POLL_MS);
      this.fixes.set(number, { id: `fix-${number}-${cause}`, pull: number, summary: 'Fix' });
    }
  }

  private news(): DeliveryNews {
    const pulls = [...this.states].map(([number, state]) => ({
      url: `pull/${number}`,
      title: '',
      items: [`${number}`],
      state,
    }));
    const isOver = this.github.now >= WEEK_MS && this.fixes.size === 0;
    const news = { progress: deliveryProgressOf(pulls), fixes: [...this.fixes.values()], isBusy: false, isOver };
    return { ...news, digest: digest(news) };
  }
}

export async function delivery(rig: Rig): Promise<string> {
  const simulated = new SimulatedDelivery();
  await simulated.open();
  const id = randomUUID();
  const result = {
    ...NO_SPEND,
    batch_id: id,
    branch: null,
    counts: NO_ITEMS,
    isSuccess: true,
    items: [],
    itemsFile: '',
  };
  const facts = {
    counts: NO_ITEMS,
    spend: NO_SPEND,
    followMs: WEEK_MS,
    isWithheld: false,
    listing: { memo: { cwd: '' } },
  };
  const activities: Partial<Activities> = {
    openDelivery: async () => facts,
    advanceDelivery: ({ known }) => simulated.advance(known),
    advanceItem: async ({ index }) => ({ index, seq: 1, standing: 'ready' }),
    finishFix: ({ fix }) => simulated.finish(fix),
    closeDelivery: async () => result,
  };
  const connection = await NativeConnection.connect({ address: rig.address });
  await using _connection = { [Symbol.asyncDispose]: () => connection.close() };
  const workflowBundle = { codePath: path.join(__dirname, '../../workflow-bundle.js') };
  const worker = await Worker.create({
    connection,
    taskQueue: id,
    activities,
    workflowBundle,
    maxHeartbeatThrottleInterval: 200,
    sinks: { heartbeats: { hurry: { fn: () => undefined } } },
  });
  const args = [null, { limits: {}, host: id, result }];
  await worker.runUntil(rig.temporal.workflow.execute('batchDelivery', { taskQueue: id, workflowId: id, args }));

  const runs = [];
  for await (const run of rig.temporal.workflow.list({ query: `WorkflowId = "${id}"` }))
    runs.push(await rig.temporal.workflow.getHandle(id, run.runId).describe());
  const { hours } = simulated.github;
  const most = (counts: number[]): number => Math.max(...counts);
  const delays = (minutes: number[]): string => `${medianOf(minutes)} min (at most ${Math.ceil(most(minutes))})`;
  const { ci, review } = simulated.noticedAfter;
  const figures = (key: 'all' | 'counted'): string => {
    const counts = hours.map((hour) => hour[key]);
    return `${medianOf(counts)} in the median hour, ${most(counts)} in the busiest`;
  };
  return [
    `${PULLS} pull requests for 7 days, with ${ci.length} red CI runs and ${review.length} reviews`,
    `  requests: ${figures('all')}; without the answers of 304, which GitHub's 5,000 do not count, ${figures('counted')}`,
    `  history: ${runs.length} runs, the longest of ${most(runs.map((run) => run.historyLength))} events and ${formatBytes(most(runs.map((run) => run.historySize ?? 0)))}`,
    `  noticed: a review after ${delays(review)}, a red run after ${delays(ci)}`,
  ].join('\n');
}
