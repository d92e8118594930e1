import fs from 'node:fs';
import { Journal } from '../../src/store/journal';
import { FileRecords } from '../../src/store/records';
import { type Group, mergeGroup } from '../../src/features/batch/merge-queue';
import { project } from './project';

/** Each candidate writes one file, given as `name` or `name=content`. A check fails on files whose names begin with "bad". */
async function queueOf(files: string[]) {
  const { sh, head, repository, outer } = await project();
  const commits = sh(`for file in ${files.join(' ')}; do
    git read-tree main; git update-index --add --cacheinfo 100644 $(echo $file | git hash-object -w --stdin) \${file%=*}
    git commit-tree -p main -m x $(git write-tree)
  done; git read-tree main; git branch result`).split('\n');
  const worktree = repository.worktree('merge');
  const checks = new Map<string, number[]>();
  const group: Group<string> = {
    repository,
    worktree,
    branch: 'result',
    key: 'group',
    journal: new Journal(new FileRecords(outer.path('journal'))),
    candidates: commits.map((commit, at) => ({ work: { base: head, commit }, message: files[at]! })),
    async check(key, positions) {
      checks.set(key, positions);
      return (
        fs
          .readdirSync(worktree.cwd)
          .filter((name) => name.startsWith('bad'))
          .join() || undefined
      );
    },
  };
  const kinds = async (changes: Partial<Group<string>> = {}) =>
    (await mergeGroup({ ...group, ...changes })).map(({ kind }) => kind);
  return { sh, outer, group, checks, kinds, log: () => sh('git log --reverse --format=%s main..result').split('\n') };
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

  expect((await mergeGroup(group))[21]).toEqual({ kind: 'failed', failure: 'bad' });

  expect(checks.size).toBe(8);
  expect(log()).toEqual(files.toSpliced(21, 1));
  expect(sh('git log --walk-reflogs --format=%h result -- bad')).toBe('');
});

test('each bad candidate is blamed with its own failure, and one that clashed only with it is merged', async () => {
  const { group, log } = await queueOf(['bad1', 'x=broken', 'x=sound', 'bad2']);
  const check: typeof group.check = async (key, positions) =>
    (await group.check(key, positions)) ?? (positions.includes(1) ? 'x' : undefined);

  expect(await mergeGroup({ ...group, check })).toMatchObject([
    { failure: 'bad1' },
    { failure: 'x' },
    { kind: 'merged' },
    { failure: 'bad2' },
  ]);
  expect(log()).toEqual(['x=sound']);
});

test("a candidate that breaks an earlier one's check is refused, though it passes its own", async () => {
  const { group, kinds } = await queueOf(['a', 'b']);
  const check: typeof group.check = async (_, positions) =>
    positions.includes(0) && fs.existsSync(`${group.worktree.cwd}/b`) ? 'a' : undefined;

  expect(await kinds({ check })).toEqual(['merged', 'failed']);
});

test('if someone moves the branch during the check, the group is landed and checked again on top', async () => {
  const { sh, group, checks, kinds, log } = await queueOf(['a']);
  const check: typeof group.check = (key, positions) => {
    if (checks.size === 0) sh('git branch -f result $(git commit-tree -p main -m Theirs main^{tree})');
    return group.check(key, positions);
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

test('a retry does not reset the worktree under a check, and a check that was cancelled blames nobody', async () => {
  const { sh, group, kinds } = await queueOf(['a']);
  const cancel = new AbortController();
  const keys: string[] = [];
  const cutShort = async (key: string) => {
    keys.push(key);
    sh('touch in-use', group.worktree.cwd);
    cancel.abort();
    return 'killed';
  };
  await expect(kinds({ check: cutShort, signal: cancel.signal })).rejects.toMatchObject({ name: 'AbortError' });

  expect(await kinds({ check: async (key) => void keys.push(key) })).toEqual(['merged']);
  expect(sh('echo *', group.worktree.cwd)).toBe('a a.txt in-use');
  expect(keys).toEqual([expect.stringMatching(/^[\w-]+$/), keys[0]]);
});

test('a crash before and after every record changes no outcome and doubles no commit', async () => {
  const { outer, group, checks, kinds, log } = await queueOf(['a', 'bad', 'b']);
  const crashed = new Set<string>();
  class Crashing extends Journal {
    override async finish<T>(key: string, result: T): Promise<T> {
      if (crashed.has(key)) await super.finish(key, result);
      crashed.add(key);
      throw new Error('crash');
    }
  }
  const journal = new Crashing(new FileRecords(outer.path('journal')));
  const retrying = (): Promise<string[]> =>
    kinds({ journal }).catch((error: Error) => (error.message === 'crash' ? retrying() : Promise.reject(error)));

  expect(await retrying()).toEqual(['merged', 'failed', 'merged']);
  expect(await mergeGroup(group)).toMatchObject([{ kind: 'merged' }, { failure: 'bad' }, { kind: 'merged' }]);
  expect([checks.size, log()]).toEqual([4, ['a', 'b']]);
});
