import { execFileSync } from 'node:child_process';
import { createBrokenRepository } from '../../test/support/rig/broken-repository';
import { LONGHAUL } from '../../test/support/rig/program';
import type { Rig } from '../../test/support/rig/rig';
import { text } from '../../test/support/rig/script';
import { medianOf } from './measure';

const START_RUNS = 21;
const HELP_RUNS = 101;

/** From the start of `longhaul run` to its first request, with the server and the worker up. */
export async function start(rig: Rig): Promise<string> {
  const cwd = createBrokenRepository(rig.dir);
  const waits: number[] = [];
  for (let run = 0; run < START_RUNS; run += 1) {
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

/** Times `--help` and a Node that does nothing, by turns, so that both meet the same noise. */
export function help({ env }: Rig): Promise<string> {
  const time = (...args: string[]): number => {
    const startedAt = performance.now();
    execFileSync(process.execPath, args, { env });
    return performance.now() - startedAt;
  };
  const runs = Array.from({ length: HELP_RUNS }, () => ({ bare: time('-e', '0'), ours: time(LONGHAUL, '--help') }));
  const [bare, ours] = [medianOf(runs.map((run) => run.bare)), medianOf(runs.map((run) => run.ours))];
  return Promise.resolve(`median ${ours} ms, and bare Node ${bare} ms: ${(ours / bare).toFixed(2)} times`);
}
