import assert from 'node:assert';
import { execFile } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { pipeline } from 'node:stream/promises';
import { promisify } from 'node:util';
import type { Rig } from '../../test/support/rig/rig';
import { bash, text } from '../../test/support/rig/script';
import {
  diskMegabytes,
  familyCpuMs,
  machineCpuMs,
  medianGap,
  play,
  runBatch,
  runSession,
  seconds,
  usageOf,
} from './measure';

const TURNS = 6;
const SESSIONS = ['the first session ever', 'a later session'];

type RequestSample = Record<'ms' | 'cpuMs' | 'megabytes', number>;

/** From the start of a session to the request that follows its first command, which waits for the first checkpoint. */
export function largeSession(files: number, layout: ObjectLayout): (rig: Rig) => Promise<string> {
  return async (rig) => {
    const cwd = await createLargeRepository(rig.dir, files, layout);
    const lines = [`${files} files, with ${layout} objects`];
    for (const name of SESSIONS) lines.push(`  ${name}: ${await session(rig, cwd)}`);
    const store = await diskMegabytes(path.join(rig.home, 'checkpoints'));
    return [...lines, `  the checkpoints take ${store.toFixed(0)} MB`].join('\n');
  };
}

async function session(rig: Rig, cwd: string): Promise<string> {
  const { pid } = rig.worker.child;
  const sample = (): RequestSample => ({
    ms: performance.now(),
    cpuMs: familyCpuMs(pid),
    megabytes: usageOf(pid).megabytes,
  });
  const requests: RequestSample[] = [];
  play(rig, ({ round }) => {
    requests.push(sample());
    return [round < TURNS ? bash(`echo // changed >> ${fileAt(round)}`) : text('Done.')];
  });
  const start = sample();
  await runSession(rig, { cwd });
  const [first, second] = requests;
  assert(first && second);
  expectCheckpoints(rig.home);
  return [
    `the first turn ends after ${seconds(second.ms - start.ms)} (CPU ${seconds(second.cpuMs - start.cpuMs)})`,
    `the first request leaves after ${seconds(first.ms - start.ms)}`,
    `a later turn takes ${medianGap(requests.slice(1).map(({ ms }) => ms))} ms`,
    `the worker grows from ${start.megabytes.toFixed(0)} to ${Math.max(...requests.map(({ megabytes }) => megabytes)).toFixed(0)} MB`,
  ].join('; ');
}

/** A session that goes on without checkpoints would be quick for the wrong reason. */
function expectCheckpoints(home: string): void {
  const sessions = path.join(home, 'sessions');
  for (const name of fs.readdirSync(sessions)) {
    const events = fs.readFileSync(path.join(sessions, name, 'events.jsonl'), 'utf8');
    const [complaint] = /(Checkpoints are unavailable|No checkpoint was taken)[^"]*/.exec(events) ?? [];
    if (complaint) throw new Error(complaint);
  }
}

const CONCURRENCY = 2;
/** By the time that these have started, every checkout has been made and used. */
const WARM_UP_ITEMS = 3 * CONCURRENCY;
const MEASURED_ITEMS = 16;

/** A moment, and the CPU time that had been used by then, in ms. */
type ItemSample = Record<'ms' | 'worker' | 'server' | 'machine', number>;

/** What an item that changes one file costs, from the first request of one item to that of a much later one. */
export function largeBatch(files: number): (rig: Rig) => Promise<string> {
  return async (rig) => {
    const cwd = await createLargeRepository(rig.dir, files, 'packed');
    const count = WARM_UP_ITEMS + MEASURED_ITEMS + 1;
    const items = Array.from({ length: count }, (_, at) => fileAt(Math.floor((at * files) / count)));
    const sample = (): ItemSample => ({
      ms: performance.now(),
      worker: familyCpuMs(rig.worker.child.pid),
      server: usageOf(rig.server.child.pid).cpuMs,
      machine: machineCpuMs(),
    });
    const starts: ItemSample[] = [];
    const before = await diskMegabytes(rig.dir);
    let during = before;
    play(rig, async ({ round, shown }) => {
      if (round > 0) return [text('Done.')];
      if (starts.push(sample()) === count) during = await diskMegabytes(rig.dir);
      return [bash(`echo // migrated >> ${/Migrate (\S+\.ts)/.exec(shown)?.[1]}`)];
    });
    const job = {
      prompt: 'Migrate {{item}}.',
      items,
      concurrency: CONCURRENCY,
      verify: 'grep -q migrated {{item}}',
      allowedTools: ['Bash'],
    };
    const start = sample();
    await runBatch(rig, cwd, job);
    const end = sample();
    const [from, to] = [starts[WARM_UP_ITEMS], starts[count - 1]];
    assert(from && to);

    const each = (field: keyof ItemSample): string => seconds((to[field] - from[field]) / MEASURED_ITEMS);
    const after = await diskMegabytes(rig.dir);
    return [
      `${count} items, ${CONCURRENCY} at once, in ${files} files: ${seconds(end.ms - start.ms)}, with ${seconds(end.worker - start.worker)} of CPU`,
      `  an item, once the checkouts exist: ${each('ms')}`,
      `  its CPU: ${each('worker')} in the worker and its descendants, ${each('server')} in the server, ${each('machine')} on the whole machine`,
      `  disk: ${(during - before).toFixed(0)} MB as the last item starts, ${(after - before).toFixed(0)} MB afterwards`,
    ].join('\n');
  };
}

const FILES_A_FOLDER = 20;
const FOLDERS_A_PACKAGE = 50;
const LINES = 40;

/** A clone has its objects in one pack. A repository that was filled by `git add` has a file for each. */
type ObjectLayout = 'packed' | 'loose';

function fileAt(at: number): string {
  const folder = Math.floor(at / FILES_A_FOLDER);
  return `package-${Math.floor(folder / FOLDERS_A_PACKAGE)}/module-${folder}/file-${at}.ts`;
}

/** Makes a clean repository of one commit, whose files all differ and have about 2 kB each, and returns its path. */
async function createLargeRepository(parent: string, files: number, layout: ObjectLayout): Promise<string> {
  const root = path.join(parent, 'repository');
  fs.mkdirSync(root);
  const git = async (args: string[], input: Iterable<string> = []): Promise<void> => {
    const running = promisify(execFile)('git', args, { cwd: root, env: { PATH: process.env.PATH } });
    await Promise.all([running, running.child.stdin && pipeline(input, running.child.stdin)]);
  };
  await git(['init', '--quiet', '--initial-branch=main']);
  await git(['config', 'gc.auto', '0']);
  const unpackLimit = layout === 'loose' ? files * 2 : 0;
  await git(['-c', `fastimport.unpackLimit=${unpackLimit}`, 'fast-import', '--quiet', '--depth=0'], commitOf(files));
  await git(['reset', '--quiet', '--hard']);
  // Otherwise the first fsync of whatever is measured would wait for these files.
  await promisify(execFile)('sync', ['-f', root]);
  return root;
}

function* commitOf(files: number): Generator<string> {
  yield 'commit refs/heads/main\ncommitter Longhaul <longhaul@example.com> 1700000000 +0000\ndata 4\nFill\n';
  for (let at = 0; at < files; at += 1) {
    const lines = Array.from({ length: LINES }, (_, line) => {
      const noise = Math.imul(at * LINES + line + 1, 0x9e3779b1) >>> 0;
      return `export const value_${noise.toString(36)} = compute(${at}, ${line});\n`;
    });
    const content = lines.join('');
    yield `M 100644 inline ${fileAt(at)}\ndata ${content.length}\n${content}\n`;
  }
}
