// What an item costs in runs of the user's check and of git.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { bash, text } from '../../support/rig/script';
import { until } from '../../support/scratch';
import { running, useBatches } from './batches';

const tools = fs.mkdtempSync(path.join(os.tmpdir(), 'counting-git-'));
const log = path.join(tools, 'log');
const git = execFileSync('sh', ['-c', 'command -v git'], { encoding: 'utf8' }).trim();
fs.writeFileSync(path.join(tools, 'git'), `#!/bin/sh\necho "$*" >> ${log}\nexec ${git} "$@"\n`, { mode: 0o755 });
afterAll(() => fs.rmSync(tools, { recursive: true }));

const { submit, runtime } = useBatches({ PATH: `${tools}:${process.env.PATH}` });

/** Each item waits for the one before, so each is merged alone, onto the commit that it started from. */
async function costOf(items: string[]) {
  fs.writeFileSync(log, '');
  const dependsOn = Object.fromEntries(items.slice(1).map((item, at) => [item, [items[at]]]));
  const verify = `echo check >> ${log}; test -s {{item}}.txt`;
  const files = Object.fromEntries(items.map((item) => [`${item}.txt`, '']));
  const { ended } = await submit({ items, dependsOn, verify, concurrency: 1 }, running(), { files });
  expect((await ended).counts.merged).toBe(items.length);
  const runs = fs.readFileSync(log, 'utf8').trim().split('\n');
  const count = (pattern: RegExp) => runs.filter((run) => pattern.test(run)).length;
  return { checks: count(/^check$/), git: count(/^-C /), scans: count(/ (diff-files|read-tree --reset) /) };
}

test('an item is checked on its own work and on the finished branch, and never twice on one tree', async () => {
  const [few, more] = [await costOf(['a', 'b', 'c']), await costOf(['a', 'b', 'c', 'd', 'e'])];

  // One trial before any work. The last item's own work is the finished branch.
  expect([few.checks, more.checks]).toEqual([1 + 3 + 2, 1 + 5 + 4]);
  // Its checkout is reset and captured, and that of its check is reset.
  expect((more.scans - few.scans) / 2).toBeLessThanOrEqual(3.5);
  expect((more.git - few.git) / 2).toBeLessThanOrEqual(45);
});

if (process.platform === 'linux')
  test("an item's sandbox starts while its first answer is awaited", async () => {
    const worktrees = path.join(runtime.rig.checkouts, 'worktrees');
    const hasSandbox = () =>
      fs.readdirSync(worktrees).some((name) => fs.existsSync(path.join(worktrees, name, 'scratch.sandbox/init')));

    const batch = await submit({ items: ['a'], sandbox: true }, async (_, { round }) => {
      if (round > 0) return [text('Done.')];
      await until('a sandbox', hasSandbox);
      return [bash('echo a > a.txt')];
    });

    expect((await batch.ended).counts.merged).toBe(1);
    expect(batch.worktrees()).toEqual([]);
  });
