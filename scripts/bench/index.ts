// Usage: npm run bench [-- NAME ...]
import { Rig } from '../../test/support/rig/rig';
import { campaign } from './campaign';
import { checkpoint } from './checkpoint';
import { help, start } from './command-line';
import { delivery } from './delivery';
import { largeBatch, largeSession } from './large-repository';
import { longJob } from './long-job';
import { scale } from './long-session';
import { batch, crowd, fanOut } from './many-sessions';
import { recovery } from './recovery';
import { paced, turn } from './turn';
import { waits } from './waits';

const BENCHMARKS = new Map<string, (rig: Rig) => Promise<string>>([
  ['turn', turn],
  ['paced', paced],
  ['fan-out', fanOut],
  ['crowd', crowd],
  ['start', start],
  ['help', help],
  ['recovery', recovery],
  ['scale', scale],
  ['long-job', longJob],
  ['waits', waits],
  ['checkpoint', checkpoint],
  ['batch-1000', batch(1000, 'none')],
  ['batch-10000', batch(10_000, 'none')],
  ['batch-worktrees', batch(400, 'worktree')],
  ['campaign', campaign],
  ['delivery', delivery],
  ['large-session', largeSession(99_000, 'packed')],
  ['large-session-loose', largeSession(99_000, 'loose')],
  ['large-session-500000', largeSession(500_000, 'packed')],
  ['large-batch', largeBatch(99_000)],
  ['large-batch-1000', largeBatch(1000)],
]);

async function main(names: string[]): Promise<void> {
  for (const name of names.length > 0 ? names : BENCHMARKS.keys()) {
    const measure = BENCHMARKS.get(name);
    if (!measure)
      throw new Error(`There is no benchmark named ${name}. There are: ${[...BENCHMARKS.keys()].join(', ')}.`);
    const rig = await Rig.start();
    console.log(`${name}: ${await measure(rig).finally(() => rig.stop())}`);
  }
}

void main(process.argv.slice(2));
