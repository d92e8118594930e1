import fs from 'node:fs';
import { availableParallelism } from 'node:os';
import { CheckRunner } from '../../../src/engines/checks/check-runner';
import { binOf, disposeOf } from '../../../src/platform/checkouts/disposal';
import { ScratchLimit } from '../../../src/platform/checkouts/scratch-limit';
import { project } from '../../support/project';
import { scratch, until } from '../../support/scratch';

describe('scratch checkouts', () => {
  beforeEach(() => jest.useFakeTimers());
  afterEach(() => jest.useRealTimers());

  function lineOf(names: string, fillMs: number) {
    const limit = new ScratchLimit(2);
    const admitted: string[] = [];
    for (const name of names) void limit.enter(name, fillMs).then(() => admitted.push(name));
    return { limit, after: (ms: number) => jest.advanceTimersByTimeAsync(ms).then(() => admitted.join('')) };
  }

  test('are shared by checks that end sooner than another would be filled, however many wait', async () => {
    const { limit, after } = lineOf('abcde', 1000);

    expect(await after(2000)).toBe('ab');
    limit.leave('a');
    expect(await after(2000)).toBe('abc');
    limit.leave('unknown');
    limit.leave('c');
    expect(await after(2000)).toBe('abcd');
    limit.raiseTo(3);
    expect(await after(0)).toBe('abcde');
  });

  test('grow by one whenever no check has ended for that long, and stay so many', async () => {
    const { limit, after } = lineOf('abcd', 1000);

    expect([await after(3000), await after(3000)]).toEqual(['abc', 'abcd']);
    for (const name of 'abcd') limit.leave(name);
    await Promise.all(['e', 'f', 'g', 'h'].map((name) => limit.enter(name, 1000)));
    expect(jest.getTimerCount()).toBe(0);
  });
});

test('checks that are cut short keep their checkouts, and hold up no others', async () => {
  const { repository } = await project();
  const runner = new CheckRunner(repository, undefined, undefined);
  // So slow that the bound never rises.
  await repository.pool.noteFill(100_000_000);
  const names = Array.from({ length: availableParallelism() + 1 }, (_, at) => `check-${at}`);

  const ends = await Promise.allSettled(
    names.map((name) =>
      runner.withCheckout(name, ({ folder }) =>
        repository.pool.lease(folder).then(() => Promise.reject(new Error('Cancelled.'))),
      ),
    ),
  );

  expect(ends).toMatchObject(names.map(() => ({ reason: { message: 'Cancelled.' } })));
  expect(names.filter((name) => fs.existsSync(repository.scratchCheckout(name).folder))).toEqual(names);
});

test('a large folder leaves its place at once and is then removed, with whatever was left in the bin', async () => {
  const files = Array.from({ length: 2001 }, (_, n) => [`pool/files/${n}`, '']);
  const folder = scratch({ ...Object.fromEntries(files), 'home/gc/bin/old/file': '', 'kept/file': '' });
  fs.symlinkSync(folder.path('kept'), folder.path('pool/link'));
  fs.chmodSync(folder.path('pool/files'), 0o500);

  await disposeOf(folder.path('pool'), folder.path('home'));

  expect(fs.existsSync(folder.path('pool'))).toBe(false);
  await until('an empty bin', () => fs.readdirSync(binOf(folder.path('home'))).length === 0);
  expect(fs.readdirSync(folder.path('kept'))).toEqual(['file']);
});

test('a pool is stocked during other work, and is not made again by that once it is removed', async () => {
  const { repository, head, sh } = await project();
  const idle = () => sh('ls ../longhaul/pools/*/idle').split('\n').filter(Boolean);
  const scope = { hasInstalls: false };
  const forever = new Promise(() => undefined);

  repository.stockPoolDuring(forever, 2, head, scope);
  await until('two checkouts', () => idle().length === 2);
  expect(sh('cat ../longhaul/pools/*/idle/*/files/a.txt')).toBe('a\na');
  repository.stockPoolDuring(forever, 2, head, scope);
  await repository.pool.remove();

  expect(sh('ls ../longhaul/pools')).toBe('');
});

describe('a restore point of the top folders', () => {
  async function restoredAfter(script: string) {
    const { opened, sh } = await project({ 'a.txt': 'a\n', 'lib/b.txt': 'b\n', 'lib/deep/c.txt': 'c\n' });
    const checkout = await opened();
    await checkout.restorePoint.markOnce({ isWhole: false });
    sh(script, checkout.root);
    return (await checkout.restorePoint.restore()) && sh('ls -A . ../git/refs | xargs', checkout.root);
  }

  test('takes away what was added there', async () => {
    const script = 'mkdir -p out/x; touch out/x/y new; mkdir -m 1755 .claude';

    expect(await restoredAfter(script)).toBe(await restoredAfter('true'));
    expect(await restoredAfter('true')).toContain('a.txt lib');
  });

  test.each([
    ['an edit that keeps the size and the time', 'cp -p lib/b.txt t; echo x > lib/b.txt; touch -r t lib/b.txt; rm t'],
    ['a deletion at the top', 'rm a.txt'],
    ['a deletion below', 'rm lib/deep/c.txt'],
    ['an addition below', 'touch lib/new'],
    ['a new branch', 'git branch mine'],
    ['a link in place of the files', 'cd ..; mv files moved; ln -s moved files'],
  ])('gives up after %s', async (_, script) => {
    expect(await restoredAfter(script)).toBe(false);
  });
});
