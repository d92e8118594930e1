import { execFileSync } from 'node:child_process';
import { LONGHAUL } from '../../test/support/rig/program';
import type { Rig } from '../../test/support/rig/rig';
import { medianOf } from './median';

const RUNS = 101;

/** Times `--help` and a Node that does nothing, by turns, so that both meet the same noise. */
export function help({ env }: Rig): Promise<string> {
  const time = (...args: string[]): number => {
    const startedAt = performance.now();
    execFileSync(process.execPath, args, { env });
    return performance.now() - startedAt;
  };
  const runs = Array.from({ length: RUNS }, () => ({ bare: time('-e', '0'), ours: time(LONGHAUL, '--help') }));
  const [bare, ours] = [medianOf(runs.map((run) => run.bare)), medianOf(runs.map((run) => run.ours))];
  return Promise.resolve(`median ${ours} ms, and bare Node ${bare} ms: ${(ours / bare).toFixed(2)} times`);
}
