import { jobSchema } from '../../src/core/job';
import type { Rig } from '../../test/support/rig/rig';
import { bash, text } from '../../test/support/rig/script';
import { createLargeRepository, fileAt } from './large-repository';
import { diskMegabytes, familyCpuMs, machineCpuMs, seconds, usageOf } from './measure';

const CONCURRENCY = 2;
/** By the time that these have started, every checkout has been made and used. */
const WARM_UP_ITEMS = 3 * CONCURRENCY;
const MEASURED_ITEMS = 16;

/** A moment, and the CPU time that had been used by then, in ms. */
type Sample = Record<'ms' | 'worker' | 'server' | 'machine', number>;

/** What an item that changes one file costs, from the first request of one item to that of a much later one. */
export function largeBatch(files: number): (rig: Rig) => Promise<string> {
  return async (rig) => {
    const cwd = await createLargeRepository(rig.dir, files, 'packed');
    const count = WARM_UP_ITEMS + MEASURED_ITEMS + 1;
    const items = Array.from({ length: count }, (_, at) => fileAt(Math.floor((at * files) / count)));
    const sample = (): Sample => ({
      ms: performance.now(),
      worker: familyCpuMs(rig.worker.child.pid),
      server: usageOf(rig.server.child.pid).cpuMs,
      machine: machineCpuMs(),
    });
    const starts: Sample[] = [];
    const before = await diskMegabytes(rig.dir);
    let during = before;
    rig.model.play(
      async ({ round, shown }) => {
        if (round > 0) return [text('Done.')];
        if (starts.push(sample()) === count) during = await diskMegabytes(rig.dir);
        return [bash(`echo // migrated >> ${/Migrate (\S+\.ts)/.exec(shown)?.[1]}`)];
      },
      { isLean: true },
    );
    const job = jobSchema.parse({
      prompt: 'Migrate {{item}}.',
      items,
      concurrency: CONCURRENCY,
      verify: 'grep -q migrated {{item}}',
      allowedTools: ['Bash'],
    });
    const start = sample();
    const { isSuccess, counts } = await (await rig.client.batch({ ...job, cwd })).result();
    const end = sample();
    const [from, to] = [starts[WARM_UP_ITEMS], starts[count - 1]];
    if (!isSuccess || !from || !to) throw new Error(`Not every item succeeded: ${JSON.stringify(counts)}`);

    const each = (field: keyof Sample): string => seconds((to[field] - from[field]) / MEASURED_ITEMS);
    const after = await diskMegabytes(rig.dir);
    return [
      `${count} items, ${CONCURRENCY} at once, in ${files} files: ${seconds(end.ms - start.ms)}, with ${seconds(end.worker - start.worker)} of CPU`,
      `  an item, once the checkouts exist: ${each('ms')}`,
      `  its CPU: ${each('worker')} in the worker and its descendants, ${each('server')} in the server, ${each('machine')} on the whole machine`,
      `  disk: ${(during - before).toFixed(0)} MB as the last item starts, ${(after - before).toFixed(0)} MB afterwards`,
    ].join('\n');
  };
}
