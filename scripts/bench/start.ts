import { createBrokenRepository } from '../../test/support/rig/broken-repository';
import type { Rig } from '../../test/support/rig/rig';
import { text } from '../../test/support/rig/script';
import { medianOf } from './median';

const RUNS = 21;

/** From the start of `longhaul run` to its first request, with the server and the worker up. */
export async function start(rig: Rig): Promise<string> {
  const cwd = createBrokenRepository(rig.dir, []);
  const waits: number[] = [];
  for (let run = 0; run < RUNS; run += 1) {
    const startedAt = performance.now();
    rig.model.play(() => {
      waits.push(performance.now() - startedAt);
      return [text('Done.')];
    });
    const { code, stderr } = await rig.longhaul(['run', 'Say done.'], { cwd }).ended;
    if (code !== 0) throw new Error(stderr);
  }
  return `median ${medianOf(waits)} ms to the first request`;
}
