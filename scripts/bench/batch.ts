import { jobSchema } from '../../src/core/job';
import { createBrokenRepository } from '../../test/support/rig/broken-repository';
import type { Rig } from '../../test/support/rig/rig';
import { bash, text } from '../../test/support/rig/script';
import { usageOf } from './measure';

const QUARTERS = 4;

/**
 * One batch, by quarters of its items. An item answers at once, or in a worktree fills a file that `verify` looks at.
 * The files are there from the start, so that every item has as much to check out.
 */
export function batch(count: number, isolation: 'none' | 'worktree'): (rig: Rig) => Promise<string> {
  return async (rig) => {
    const samples: { ms: number; cpuMs: number; serverMs: number; megabytes: number }[] = [];
    rig.model.play(
      ({ round, shown }) => {
        if (isolation === 'worktree' && round === 0) return [bash(`echo done > ${/file-\d+/.exec(shown)?.[0]}`)];
        samples.push({
          ms: performance.now(),
          serverMs: usageOf(rig.server.child.pid).cpuMs,
          ...usageOf(rig.worker.child.pid),
        });
        return [text('Done.')];
      },
      { isLean: true },
    );
    const items = Array.from({ length: count }, (_, index) => `file-${index}`);
    const cwd = createBrokenRepository(rig.dir, isolation === 'worktree' ? items : []);
    const job = jobSchema.parse({
      prompt: 'Fill {{item}}.',
      items,
      isolation,
      concurrency: 16,
      ...(isolation === 'worktree' && { verify: 'test -s {{item}}', allowedTools: ['Bash'] }),
    });
    const startedAt = performance.now();
    const handle = await rig.client.batch({ ...job, cwd });
    const { isSuccess, counts } = await handle.result();
    const ms = performance.now() - startedAt;
    if (!isSuccess) throw new Error(`Not every item succeeded: ${JSON.stringify(counts)}`);

    const lengths: number[] = [];
    for await (const run of rig.temporal.workflow.list({ query: `WorkflowId="${handle.id}"` }))
      lengths.push(run.historyLength);
    const size = count / QUARTERS;
    const quarters = Array.from({ length: QUARTERS }, (_, quarter) =>
      samples.slice(quarter * size, (quarter + 1) * size),
    );
    const rates = (field: 'ms' | 'cpuMs' | 'serverMs'): string =>
      quarters
        .map((span) => (((span.at(-1)?.[field] ?? 0) - (span[0]?.[field] ?? 0)) / (size - 1)).toFixed(0))
        .join(', ');
    const peaks = quarters.map((span) => Math.max(...span.map(({ megabytes }) => megabytes)).toFixed(0));
    return [
      `${(ms / count).toFixed(0)} ms an item; ${lengths.length} runs of at most ${Math.max(...lengths)} events. By quarter:`,
      `  time: ${rates('ms')} ms an item`,
      `  worker CPU: ${rates('cpuMs')} ms an item`,
      `  server CPU: ${rates('serverMs')} ms an item`,
      `  worker memory: ${peaks.join(', ')} MB resident at most`,
    ].join('\n');
  };
}
