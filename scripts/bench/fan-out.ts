import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { jobSchema } from '../../src/core/job';
import { createBrokenRepository } from '../../test/support/rig/broken-repository';
import type { Rig } from '../../test/support/rig/rig';
import { call, text } from '../../test/support/rig/script';
import { runBare } from './bare';
import { seconds, usageOf } from './measure';

const SESSIONS = 40;
const TURNS = 10;
const ANSWER_MS = 1000;

/** A batch whose items all run at once, beside bare workflows whose activities only wait. */
export async function fanOut(rig: Rig): Promise<string> {
  const cwd = createBrokenRepository(rig.dir, []);
  for (let turn = 0; turn < TURNS; turn += 1)
    fs.writeFileSync(path.join(cwd, `file-${turn}`), `export const value = compute(${turn});\n`.repeat(150));
  rig.model.play(
    async ({ round }) => {
      if (round === TURNS) return [text('Done.')];
      await sleep(ANSWER_MS);
      return [call('Read', { file_path: `file-${round}` })];
    },
    { isLean: true },
  );
  const items = Array.from({ length: SESSIONS }, (_, at) => `item-${at}`);
  const job = jobSchema.parse({ prompt: 'Read for {{item}}.', items, isolation: 'none', concurrency: SESSIONS });
  const cpuMs = (of: 'server' | 'worker'): number => usageOf(rig[of].child.pid).cpuMs;
  async function bare(name: 'batch' | 'fanOut'): Promise<string> {
    const before = cpuMs('server');
    const { ms } = await runBare(rig, name, SESSIONS, TURNS, ANSWER_MS);
    return `${seconds(ms)}; CPU of the server ${seconds(cpuMs('server') - before)}`;
  }

  const [startedAt, server, worker] = [performance.now(), cpuMs('server'), cpuMs('worker')];
  const { isSuccess } = await (await rig.client.batch({ ...job, cwd })).result();
  if (!isSuccess) throw new Error('Not every item succeeded.');
  const [ms, serverAfter, workerAfter] = [performance.now() - startedAt, cpuMs('server'), cpuMs('worker')];
  return [
    `${SESSIONS} at once, each with ${TURNS} turns of ${seconds(ANSWER_MS)}`,
    `  a batch: ${seconds(ms)}; CPU of the server ${seconds(serverAfter - server)}, of the worker ${seconds(workerAfter - worker)}`,
    `  bare workflows in a batch's shape: ${await bare('batch')}`,
    `  bare workflows, one an item: ${await bare('fanOut')}`,
  ].join('\n');
}
