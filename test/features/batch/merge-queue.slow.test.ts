import { mergeGroup, type MergeGroup } from '../../../src/features/batch/merging/merge-queue';
import { Journal, type JournalKey } from '../../../src/platform/store/journal';
import { FileRecords } from '../../../src/platform/store/records';
import { project } from '../../support/project';

const rejection = (reason: string) => (reason ? { failure: { reason } } : undefined);

/** Each candidate writes one file, given as `name` or `name=content`. A check fails on files whose names begin with "bad". */
async function queueOf(files: string[]) {
  const { sh, head, repository, outer } = await project();
  const commits = sh(`for file in ${files.join(' ')}; do
    git read-tree main; git update-index --add --cacheinfo 100644 $(echo $file | git hash-object -w --stdin) \${file%=*}
    git commit-tree -p main -m x $(git write-tree)
  done; git read-tree main; git branch result`).split('\n');
  /** By tree, since that is what a check's result is kept by. */
  const checks = new Map<string, number[]>();
  const namesIn = async (commit: string) => (await repository.list(commit)).map(({ path }) => path);
  const group: MergeGroup<number> = {
    key: 'group',
    journal: new Journal(new FileRecords(outer.path('journal'))),
    candidates: [...files.keys()],
    tip: () => repository.tipOf('result'),
    land: (at, onto) => repository.land({ base: head, commit: commits[at] }, onto, files[at]),
    async check(commit, positions) {
      checks.set(await repository.treeOf(commit), positions);
      return rejection((await namesIn(commit)).filter((name) => name.startsWith('bad')).join());
    },
    sign: (work) => repository.signed(work),
    move: (from, to) => repository.moveBranch('result', from, to),
  };
  const kinds = async (changes: Partial<typeof group> = {}) =>
    (await mergeGroup({ ...group, ...changes })).map(({ kind }) => kind);
  const log = () => sh('git log --reverse --format=%s main..result').split('\n');
  return { sh, outer, group, checks, kinds, namesIn, log };
}

test('a group that passes is checked once, and gets one commit for each change', async () => {
  const { sh, group, checks } = await queueOf(['a', 'a', 'a=other', 'b']);

  expect(await mergeGroup(group)).toEqual([
    { kind: 'merged', commit: sh('git rev-parse result~') },
    { kind: 'empty' },
    { kind: 'conflict', paths: ['a'] },
    { kind: 'merged', commit: sh('git rev-parse result') },
  ]);
  expect([...checks.values()]).toEqual([[0, 3]]);
  expect(await mergeGroup({ ...group, candidates: [] })).toEqual([]);
});

test('one bad candidate in 32 is found in 8 checks, and the branch never holds it', async () => {
  const files = Array.from({ length: 32 }, (_, at) => (at === 21 ? 'bad' : `f${at}`));
  const { sh, group, checks, log } = await queueOf(files);
  // Most landings repeat an earlier one, and each costs several runs of git.
  const landings = new Map<string, ReturnType<typeof group.land>>();
  const land: typeof group.land = (at, onto) => {
    const key = `${at} ${onto}`;
    return landings.get(key) ?? landings.set(key, group.land(at, onto)).get(key);
  };

  expect((await mergeGroup({ ...group, land }))[21]).toMatchObject({ kind: 'rejected', ...rejection('bad') });

  expect(checks.size).toBe(8);
  expect(log()).toEqual(files.toSpliced(21, 1));
  expect(sh('git log --walk-reflogs --format=%h result -- bad')).toBe('');
});

test('each bad candidate is blamed with its own failure, and one that clashed only with it is merged', async () => {
  const { group, log } = await queueOf(['bad1', 'x=broken', 'x=sound', 'bad2']);
  const check: typeof group.check = async (commit, positions, key) =>
    (await group.check(commit, positions, key)) ?? rejection(positions.includes(1) ? 'x' : '');

  expect(await mergeGroup({ ...group, check })).toMatchObject([
    rejection('bad1'),
    rejection('x'),
    { kind: 'merged' },
    rejection('bad2'),
  ]);
  expect(log()).toEqual(['x=sound']);
});

test("a candidate that breaks an earlier one's check is refused, though it passes its own", async () => {
  const { group, kinds, namesIn } = await queueOf(['a', 'b']);
  const check: typeof group.check = async (commit, positions) =>
    rejection(positions.includes(0) && (await namesIn(commit)).includes('b') ? 'a' : '');

  expect(await kinds({ check })).toEqual(['merged', 'rejected']);
});

test('if someone moves the branch during the check, the group is landed and checked again on top', async () => {
  const { sh, group, checks, kinds, log } = await queueOf(['a']);
  const check: typeof group.check = (...args) => {
    if (checks.size === 0)
      sh('git switch -q result; touch theirs; git add .; git commit -qm Theirs; git switch -q main');
    return group.check(...args);
  };

  expect(await kinds({ check })).toEqual(['merged']);
  expect([checks.size, log()]).toEqual([2, ['Theirs', 'a']]);
});

test('a branch that the user has checked out is not moved until they leave it', async () => {
  const { sh, checks, kinds, log } = await queueOf(['a']);
  sh('git switch -q result');
  await expect(kinds()).rejects.toMatchObject({ name: 'UserError' });
  expect(sh('git status --porcelain; git switch -q main')).toBe('');

  expect(await kinds()).toEqual(['merged']);
  expect([checks.size, log()]).toEqual([1, ['a']]);
});

test('a check that was cancelled blames nobody, and a retry asks about the same commit under the same key', async () => {
  const { kinds } = await queueOf(['a']);
  const cancel = new AbortController();
  const asked: string[] = [];
  const cutShort = async (commit: string, _, key: string) => {
    asked.push(`${commit} ${key}`);
    cancel.abort();
    return rejection('killed');
  };
  await expect(kinds({ check: cutShort, signal: cancel.signal })).rejects.toMatchObject({ name: 'AbortError' });

  expect(await kinds({ check: async (commit, _, key) => void asked.push(`${commit} ${key}`) })).toEqual(['merged']);
  expect(asked).toEqual([expect.stringMatching(/^\w+ group$/), asked[0]]);
});

test('a crash before and after every record changes no outcome and doubles no commit', async () => {
  const { outer, group, checks, kinds, log } = await queueOf(['a', 'bad', 'b']);
  const crashed = new Set<string>();
  class Crashing extends Journal {
    override async write<T>(key: JournalKey<T>, result: T): Promise<T> {
      if (crashed.has(key.name)) await super.write(key, result);
      crashed.add(key.name);
      throw new Error('crash');
    }
  }
  const journal = new Crashing(new FileRecords(outer.path('journal')));
  const retrying = (): Promise<string[]> =>
    kinds({ journal }).catch((error: Error) => (error.message === 'crash' ? retrying() : Promise.reject(error)));

  expect(await retrying()).toEqual(['merged', 'rejected', 'merged']);
  expect(await mergeGroup(group)).toMatchObject([{ kind: 'merged' }, rejection('bad'), { kind: 'merged' }]);
  expect([checks.size, log()]).toEqual([4, ['a', 'b']]);
});
