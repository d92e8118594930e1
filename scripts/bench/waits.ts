import fs from 'node:fs';
import path from 'node:path';
import { defaultSettings } from '../../src/agent/settings/settings';
import type { SessionResult } from '../../src/core/session-api';
import { hourWritesIn } from '../../src/core/spend';
import { dollars } from '../../src/core/text';
import type { Rig } from '../../test/support/rig/rig';
import { bash, call, text } from '../../test/support/rig/script';
import { SimulatedCache } from '../../test/support/rig/simulated-cache';
import { billedInput } from './long-job';
import { runSession } from './measure';

const TURNS = 200;
const LINES = 200;
const TURNS_A_WAIT = 5;
/** On the cache's clock. */
const SIMULATED_SECONDS = { turn: 20, wait: 600, refresh: defaultSettings().cacheRefreshSeconds };
/** On Temporal's clock, which cannot be set. A short delay stands for the default one, and a longer sleep for the wait. */
const REAL_SECONDS = { wait: 1.5, refresh: 0.8 };

interface WaitingJob {
  readonly hasWaits: boolean;
  readonly cacheRefreshSeconds: number;
}

/** What ten minutes of waiting after every fifth turn add to the cost of a job, with a simulated clock and cache. */
export async function waits(rig: Rig): Promise<string> {
  const cwd = path.join(rig.dir, 'repository');
  fs.mkdirSync(cwd);
  for (let file = 0; file < TURNS; file += 1) {
    const lines = Array.from(
      { length: LINES },
      (_, line) => `export const value_${file}_${line} = compute(${line});\n`,
    );
    fs.writeFileSync(path.join(cwd, `module-${file}.ts`), lines.join(''));
  }
  const plain = await runJob(rig, cwd, { hasWaits: false, cacheRefreshSeconds: SIMULATED_SECONDS.refresh });
  const describe = (name: string, job: typeof plain): string => {
    const [cost, tokens] = [job.costUsd / plain.costUsd, billedInput(job.usage) / billedInput(plain.usage)];
    return `  ${name}: ${dollars(job.costUsd)}, ${job.refreshes} refreshes, ${hourWritesIn(job.usage)} tokens written for an hour; ${cost.toFixed(2)} times the cost, ${tokens.toFixed(2)} times the billed input`;
  };
  return [
    `${TURNS} turns`,
    describe('no waits', plain),
    describe('waits', await runJob(rig, cwd, { hasWaits: true, cacheRefreshSeconds: REAL_SECONDS.refresh })),
    describe('waits, refreshing off', await runJob(rig, cwd, { hasWaits: true, cacheRefreshSeconds: 0 })),
  ].join('\n');
}

/** Each turn reads a new file, and every fifth also runs a command. */
async function runJob(rig: Rig, cwd: string, job: WaitingJob): Promise<SessionResult & { refreshes: number }> {
  const { hasWaits, cacheRefreshSeconds } = job;
  const cache = new SimulatedCache();
  const command = bash(`sleep ${(hasWaits && cacheRefreshSeconds > 0 ? REAL_SECONDS.wait : 0).toFixed(1)}`);
  let [turn, lastTurnAt, refreshes] = [0, 0, 0];
  rig.configure({ cacheRefreshSeconds, checkpoints: false });
  rig.model.play(
    ({ purpose }) => {
      if (purpose === 'cache') {
        refreshes += 1;
        cache.seconds = lastTurnAt + SIMULATED_SECONDS.refresh;
        return [];
      }
      if (purpose !== 'turn') return [text(`<summary>${'Some modules were read. '.repeat(150)}</summary>`)];
      const hasWaited = hasWaits && turn % TURNS_A_WAIT === 0;
      lastTurnAt = Math.max(
        cache.seconds,
        lastTurnAt + SIMULATED_SECONDS.turn + (hasWaited ? SIMULATED_SECONDS.wait : 0),
      );
      cache.seconds = lastTurnAt;
      if (turn === TURNS) return [text('Done.')];
      const read = [text(`Reading module ${turn}.`), call('Read', { file_path: `module-${turn}.ts` })];
      turn += 1;
      return turn % TURNS_A_WAIT === 0 ? [...read, command] : read;
    },
    { isLean: true, countInput: cache.countInput },
  );
  return { ...(await runSession(rig, { cwd, sandbox: false, maxBudgetUsd: 'none' })), refreshes };
}
