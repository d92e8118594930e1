import fs from 'node:fs';
import { edit } from '../../../src/agent/tools/edit';
import { read } from '../../../src/agent/tools/read';
import { write } from '../../../src/agent/tools/write';
import { StoreError } from '../../../src/core/errors';
import { Journal } from '../../../src/platform/store/journal';
import { type Records } from '../../../src/platform/store/records';
import { workbench } from './workbench';

type Point =
  | 'after looking for a claim'
  | 'before claiming'
  | 'after claiming'
  | 'before recording a withdrawal'
  | 'after recording a withdrawal';

/** Attempts at one edit, which shows in the file each time that it is applied. */
async function oneCall() {
  const bench = workbench({ f: 'x' });
  await bench.call(read, { file_path: 'f' });
  const context = bench.context();
  const attempt = (journal = context.journal) =>
    bench.call(edit, { file_path: 'f', old_string: 'x', new_string: 'x+' }, { ...context, journal });

  /** An attempt on the real records, which does `event` on reaching `point`. */
  function interrupted(point: Point, event: () => Promise<unknown>) {
    const reach = (here: Point) => (here === point ? event() : undefined);
    const isClaim = (key: string) => key === `${context.toolUseId}.claim`;
    const records: Records = {
      keys: (prefix) => bench.records.keys(prefix),
      async read<T>(key: string) {
        const value = await bench.records.read<T>(key);
        if (isClaim(key)) await reach('after looking for a claim');
        return value;
      },
      async create(key, value) {
        await reach(isClaim(key) ? 'before claiming' : 'before recording a withdrawal');
        const written = await bench.records.create(key, value);
        await reach(isClaim(key) ? 'after claiming' : 'after recording a withdrawal');
        return written;
      },
    };
    return attempt(new Journal(records));
  }

  async function crash(point: Point) {
    const failure = new StoreError('The disk is gone.');
    await expect(interrupted(point, () => Promise.reject(failure))).rejects.toBe(failure);
  }

  const folder = () => Object.fromEntries(bench.names().map((name) => [name, bench.read(name)]));
  return { bench, attempt, interrupted, crash, folder };
}

test.each<Point>(['before claiming', 'after claiming'])(
  'after a crash %s, the retry edits once and leaves no litter',
  async (point) => {
    const { bench, attempt, crash, folder } = await oneCall();
    await crash(point);
    expect(bench.names()).toHaveLength(2);
    expect(bench.read('f')).toBe('x');
    await attempt();
    expect(folder()).toEqual({ f: 'x+' });
  },
);

test('a retry that refuses still clears what a crashed attempt staged', async () => {
  const { bench, attempt, crash, folder } = await oneCall();
  await crash('before claiming');
  bench.write('f', 'theirs');
  await expect(attempt()).rejects.toThrow('has changed since');
  expect(folder()).toEqual({ f: 'theirs' });
});

test('after the rename, a retry reports the same success, whatever has become of the file since', async () => {
  const { bench, attempt, folder } = await oneCall();
  const first = await attempt();
  expect(await attempt()).toEqual(first);
  expect(folder()).toEqual({ f: 'x+' });
  bench.write('f', 'x later');
  expect(await attempt()).toEqual(first);
  expect(folder()).toEqual({ f: 'x later' });
  fs.rmSync(bench.dir, { recursive: true });
  expect(await attempt()).toEqual(first);
});

test('when the staged file is gone and the target is as before, the outcome is unknown', async () => {
  const { bench, attempt, folder } = await oneCall();
  await attempt();
  bench.write('f', 'x');
  await expect(attempt()).rejects.toThrow('outcome is unknown');
  expect(folder()).toEqual({ f: 'x' });
});

test.each<[Point[]]>([[[]], [['before recording a withdrawal']], [['after recording a withdrawal']]])(
  'a foreign change after the claim is a conflict for every retry, with crashes at %j',
  async (crashes) => {
    const { bench, attempt, crash, folder } = await oneCall();
    await crash('after claiming');
    bench.write('f', 'theirs');
    for (const point of crashes) await crash(point);
    await expect(attempt()).rejects.toThrow('changed by something else');
    await expect(attempt()).rejects.toThrow('changed by something else');
    expect(folder()).toEqual({ f: 'theirs' });
  },
);

test.each<Point>(['after looking for a claim', 'before claiming', 'after claiming'])(
  'an attempt that stalls %s reports the success of its successor and changes nothing',
  async (point) => {
    const { bench, attempt, interrupted, folder } = await oneCall();
    let successor;
    const stalled = await interrupted(point, async () => {
      successor = await attempt();
      bench.write('f', 'x+ later');
    });
    expect(stalled).toEqual(successor);
    expect(folder()).toEqual({ f: 'x+ later' });
  },
);

test('a stalled attempt does not write after its successor has refused', async () => {
  const { bench, attempt, interrupted, folder } = await oneCall();
  const stalled = interrupted('before claiming', async () => {
    bench.write('f', 'theirs');
    await expect(attempt()).rejects.toThrow('has changed since');
    bench.write('f', 'x');
  });
  await expect(stalled).rejects.toThrow('has changed since');
  expect(folder()).toEqual({ f: 'x' });
});

test('attempts that race edit once and all say the same', async () => {
  const { attempt, folder } = await oneCall();
  const outputs = await Promise.all(Array.from({ length: 12 }, () => attempt()));
  expect(new Set(outputs.map((output) => JSON.stringify(output))).size).toBe(1);
  expect(folder()).toEqual({ f: 'x+' });
});

test('a retried Write of a new file does not trip over its own file', async () => {
  const bench = workbench();
  const context = bench.context();
  const attempt = () => bench.call(write, { file_path: 'f', content: 'a' }, context);
  const first = await attempt();
  expect(await attempt()).toEqual(first);
});
