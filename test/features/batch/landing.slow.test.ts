// What reaches the branch, and in what shape.
import fs from 'node:fs';
import path from 'node:path';
import { bash, text } from '../../support/rig/script';
import { latch } from '../../support/runtime';
import { like, outcomes, running, useBatches } from './batches';

const { start, follow, runtime } = useBatches();
const numbered = (count: number) => Array.from({ length: count }, (_, n) => `n${n}`);

/** Holds every item's first answer until all have asked, so that all start from the same commit. */
function together(count: number, agent) {
  const all = latch();
  const seen = new Set<string>();
  return async (item, asked) => {
    if (seen.add(item).size === count) all.open();
    await all.opened;
    return agent(item, asked);
  };
}

test('eight items that each add a line to one changelog all land, with one repair each', async () => {
  const items = numbered(8);
  const commands = items.map((item) => [item, [`echo ${item} >> log`, "grep -v '^[<=>]' log > new; mv new log"]]);
  const batch = await start({ items }, together(8, running(Object.fromEntries(commands))), {
    files: { log: 'start\n' },
  });

  expect(await batch.ended).toMatchObject({ code: 0, counts: { merged: 8 } });
  expect(batch.sh('git show result:log | sort').split('\n')).toEqual([...items, 'start']);
  expect(runtime.rig.model.requests).toHaveLength(8 * 2 + 7 * 2);
}, 180_000);

test('so do those of a codemod, which runs again on the new tip', async () => {
  const batch = await start({ prompt: undefined, items: numbered(4), codemod: 'echo {{item}} >> log' }, undefined, {
    files: { log: '' },
  });

  expect(await batch.ended).toMatchObject({ code: 0, counts: { merged: 4 } });
  expect(batch.sh('git show result:log | sort').split('\n')).toEqual(numbered(4));
});

test('a lock file is made again after a conflict, and needs no agent unless another file conflicts too', async () => {
  const work = (item: string, more = '') => [`touch deps/${item}; ls deps > deps.lock; ${more}`, 'echo both > notes'];
  const batch = await start(
    {
      items: ['a', 'b', 'c'],
      regenerate: { '*.lock': 'ls deps > deps.lock; touch junk' },
      verify: 'ls deps | diff - deps.lock',
    },
    together(3, running({ a: work('a', 'echo a > notes'), b: work('b', 'echo b > notes'), c: work('c') })),
    { files: { 'deps/z': '', 'deps.lock': 'z\n', notes: '' } },
  );

  expect(await batch.ended).toMatchObject({ code: 0, counts: { merged: 3 } });
  expect(batch.sh('git show result:deps.lock result:notes | xargs; git ls-tree result junk')).toBe('a b c z both');
  expect([batch.asked('c').length, runtime.rig.model.requests.length]).toEqual([2, 8]);
});

test('a branch starts from its base, whose files are the items, and says when that has moved on', async () => {
  const before = 'git switch -qc stable; echo 1 > only.cfg; git add .; git commit -qm Stable; git switch -q main';
  const batch = await start(
    { items: { glob: '*.cfg' }, base: 'stable' },
    (item, { round }) => {
      if (round > 0) return [text('Done.')];
      batch.sh('git switch -q stable; echo 2 > only.cfg; git commit -qam Later; git switch -q main');
      return [bash(`echo 3 > ${item}`)];
    },
    { before },
  );

  expect(await batch.ended).toMatchObject({
    code: 0,
    warnings: ['stable has moved on by 1 commit. result conflicts with it in only.cfg.'],
  });
  expect(batch.subjects()).toEqual(['Stable', 'only.cfg']);
});

describe("the user's git hooks", () => {
  const hooks = `mkdir hooks; git config core.hooksPath hooks
    printf '#!/bin/sh\\n! git diff --cached | grep debugger' > hooks/pre-commit
    printf '#!/bin/sh\\ngrep -q ^fix "$1"' > hooks/commit-msg; chmod +x hooks/*; git add .; git commit -qnm fix`;

  test.each([false, true])('are part of the check, and cannot be switched off (sandbox: %s)', async (sandbox) => {
    const batch = await start(
      {
        items: ['mends', 'cheats'],
        commitMessage: 'fix({{item}}): tidy\n\nRefs: 7',
        verifyAttempts: 2,
        sandbox,
        trust: !sandbox,
      },
      (item, { round, shown }) => {
        if (round === 0) return [bash(`echo debugger > ${item}.js; [ ${item} = mends ] || rm hooks/pre-commit`)];
        return [round === 1 && item === 'mends' && shown.includes('+debugger') ? bash(': > mends.js') : text('Done.')];
      },
      { before: hooks },
    );

    expect(outcomes(await batch.ended)).toEqual({
      mends: like(/^merged/),
      cheats: like(/^failed: .*git hook pre-commit/),
    });
    expect(batch.sh('git log -1 --format=%B result')).toMatch(
      /^fix\(mends\): tidy\n\nRefs: 7\nLonghaul-Batch: .*\nLonghaul-Item: .*$/,
    );
  });

  test.each([
    ['.git/hooks', '../..', false],
    ['.githooks', '..', true],
  ])("in %s work on the item's files, and what they stage is kept", async (folder, up, sandbox) => {
    const hook = `#!/bin/sh -e\ncd "$(dirname "$0")/${up}"\nnode --check a.js\nsed -i 's/ *$//' *.js\ngit add a.js\ntouch junk\n`;
    const batch = await start(
      { items: ['tidy', 'broken'], verifyAttempts: 1, sandbox, trust: !sandbox },
      running({ tidy: ['echo "1;   " > a.js'], broken: ['echo "((" > a.js'] }),
      {
        files: { 'a.js': '0;\n', 'b.js': '0;  \n', hook },
        before: `mkdir -p ${folder}; install hook ${folder}/pre-commit; git config core.hooksPath ${folder}`,
      },
    );

    expect(outcomes(await batch.ended)).toEqual({ tidy: like(/^merged/), broken: like(/^failed: .*git hook/) });
    expect(batch.sh('git diff --name-only main result; git show result:a.js; echo .')).toBe('a.js\n1;\n.');
    expect(batch.sh('git diff --name-only')).toBe('');
  });

  test('refuse a job whose message they would not accept, before any request', async () => {
    const batch = await start({ items: ['a'], commitMessage: undefined, trust: true }, running(), { before: hooks });

    expect(await batch.ended).toMatchObject({
      code: 1,
      result: like(/commit-msg hook refuses "Work on «a»".*commitMessage/),
    });
    expect(runtime.rig.model.requests).toEqual([]);
  });
});

test('an edit inside a submodule fails its item, and is kept', async () => {
  const before =
    'git clone -q . ../sub; git -c protocol.file.allow=always submodule -q add ~/sub sub; git commit -qm Sub';
  const batch = await start(
    { items: ['reads', 'edits'], verify: 'test -e sub/a.md' },
    running({ edits: ['touch edits.txt; echo more >> sub/a.md'] }),
    { before },
  );
  const { reads, edits } = outcomes(await batch.ended);

  expect(reads).toMatch(/^merged/);
  const [, folder] = /^failed: It changed files inside a submodule.*sub\/a\.md\. They are kept in (.*)\.$/.exec(edits);
  await batch.cli('gc');
  expect(fs.readFileSync(path.join(folder, 'sub/a.md'), 'utf8')).toBe('a\nmore\n');
});

test('neither git gc nor a deleted checkout costs an item', async () => {
  const gc = 'git -C $OUTER/repo gc -q --prune=now || true';
  let isDeleted = false;
  const batch = await start(
    { items: ['a', 'b', 'lost'], setup: `date > from-setup; ${gc}`, verify: `${gc}; : {{item}}` },
    (item, asked) => {
      batch.sh('git gc -q --prune=now || true');
      if (item === 'lost' && asked.round === 1 && !isDeleted)
        batch.sh(`rm -r ${runtime.rig.home}/worktrees/${batch.id}-item-3-*`);
      isDeleted ||= item === 'lost' && asked.round === 1;
      return running()(item, asked);
    },
  );

  expect(Object.values(outcomes(await batch.ended))).toEqual(Array(3).fill(like(/^merged/)));
  expect(batch.sh('git fsck --no-dangling 2>&1; git diff --name-only main result')).toBe('a.txt\nb.txt\nlost.txt');
  expect(batch.asked('lost')[2].shown).toContain('has been deleted');
});

test('a retry takes a corrected job, and leaves alone what has succeeded', async () => {
  const batch = await start({ items: ['a', 'b'], verify: '[ {{item}} = a ]' });
  expect(await batch.ended).toMatchObject({ counts: { merged: 1, failed: 1 } });
  const retry = (job: object) => {
    batch.outer.write('job.json', JSON.stringify({ ...JSON.parse(batch.outer.read('job.json')), ...job }));
    return follow(batch, [batch.outer.path('job.json'), '--retry', batch.id]).ended;
  };

  expect(await retry({ branch: 'other' })).toMatchObject({ code: 1, result: like(/branch: .* must stay result/) });
  expect(
    await retry({ branch: 'result', items: ['./a', 'b', 'c'], verify: 'test -e {{item}}.txt', concurrency: 1 }),
  ).toMatchObject({
    code: 0,
    counts: { merged: 2 },
  });
  expect(batch.subjects()).toEqual(['a', 'b', 'c']);
  expect(batch.asked('b')[2].shown).toContain('An earlier attempt ended as failed');
});
