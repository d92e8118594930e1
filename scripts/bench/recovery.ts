import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../../test/support/rig/program';
import type { Rig } from '../../test/support/rig/rig';
import { bash, text } from '../../test/support/rig/script';

const KILLS = 20;

/** Kills the worker at shifting points of a turn, and times a new worker's start to the session's next request. */
export async function recovery(rig: Rig): Promise<string> {
  let requests = 0;
  let isOver = false;
  rig.model.play(({ round }) => {
    requests += 1;
    return isOver ? [text('Done.')] : [bash(`echo ${round} >> ledger; sleep 0.05`)];
  });
  const session = await rig.client.start({ prompt: 'Count.', cwd: rig.dir, allowedTools: ['Bash'] });

  const seconds: number[] = [];
  for (let kill = 0; kill < KILLS; kill += 1) {
    await sleep(300 + kill * 7);
    await rig.worker.kill();
    const [startedAt, before] = [performance.now(), requests];
    await Promise.all([rig.startWorker(), until('the next request', () => requests > before)]);
    seconds.push((performance.now() - startedAt) / 1000);
  }
  isOver = true;
  await session.result();

  const ledger = fs.readFileSync(`${rig.dir}/ledger`, 'utf8').trim().split('\n');
  if (ledger.some((line, index) => line !== String(index))) throw new Error('A command was repeated or skipped.');
  seconds.sort((a, b) => a - b);
  return `median ${seconds[KILLS >> 1]?.toFixed(1)} s, worst ${seconds.at(-1)?.toFixed(1)} s, over ${KILLS} kills`;
}
