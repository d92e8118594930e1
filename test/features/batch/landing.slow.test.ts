// How each item ends, and what reaches the branch.
import fs from 'node:fs';
import path from 'node:path';
import { bash, call, text } from '../../support/rig/script';
import { latch } from '../../support/runtime';
import { until } from '../../support/scratch';
import { like, outcomes, running, useBatches } from './batches';

const { start, submit, send, follow, runtime } = useBatches();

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

test('each item ends as what it did, whatever it says, and a retry takes all that fell short', async () => {
  const agent = running({
    breaks: ['touch broken-breaks'],
    cheats: ['rm guard.md'],
    idles: [],
    stuck: ['touch effort'],
  });
  const batch = await start(
    {
      items: ['good', 'breaks', 'cheats', 'idles', 'refused', 'stuck', 'unready', 'follows', 'blocked'],
      dependsOn: { follows: 'good', blocked: 'breaks' },
      setup: 'touch from-setup; [ {{item}} != unready ]',
      verify: 'echo checked-{{item}}; [ ! -e broken-{{item}} ] && { [ {{item}} != follows ] || [ -e good.txt ]; }',
      protect: ['guard.md'],
    },
    (item, asked) => (item === 'refused' ? { status: 400, message: 'Never.' } : agent(item, asked)),
    { files: { 'guard.md': 'kept\n', 'broken-stuck': '' }, before: 'echo draft >> guard.md; touch mine' },
  );
  const first = await batch.ended;

  expect(outcomes(first)).toEqual({
    good: like(/^merged: Merged as \w{12}\.$/),
    follows: like(/^merged/),
    breaks: "failed: The agent's work did not pass the check: verify exited with code 1.",
    cheats: like(/^failed: .*protected files: guard\.md/),
    idles: 'unchanged: No file was changed.',
    refused: like(/^failed: .*model_error.*Never/),
    stuck: like(/^failed: .*already failing/),
    unready: like(/^failed: setup .*1/),
    blocked: 'skipped: It depends on breaks, which ended as failed.',
  });
  expect(first).toMatchObject({ code: 1, is_error: true, counts: { merged: 2, failed: 5, unchanged: 1, skipped: 1 } });
  expect(first.usage).toEqual(runtime.rig.model.billed);
  expect(first.stderr).toContain('without your uncommitted changes to guard.md, mine.');
  expect([...batch.asked('unready'), ...batch.asked('blocked')]).toEqual([]);
  expect(batch.subjects()).toEqual(['good', 'follows']);
  expect(batch.sh('git diff --name-only main result')).toBe('follows.txt\ngood.txt');
  expect(batch.sh('git status --porcelain --branch')).toBe('## main\n M guard.md\n?? mine');
  expect(batch.keptRefs().map((ref) => batch.sh(`git diff --name-only main ${ref}`))).toEqual([
    'broken-breaks',
    'guard.md',
    'effort',
  ]);
  expect(batch.worktrees()).toEqual([]);

  const page = fs.readFileSync((await batch.cli('report', batch.id)).stdout.trim(), 'utf8');
  const parts = ['2 of 9 items succeeded', '>already failing<', '+good', 'checked-good', 'checked-breaks', 'Did good.'];
  for (const part of [...parts, batch.keptRefs()[0]]) expect(page).toContain(part);

  // With so little money it starts none of them, and once it is cancelled, its result lists them.
  const retry = await send(batch, { retry: batch.id, maxBudgetUsd: 0.0001 });
  await retry.when('the pause', ({ why }) => why);
  await retry.workflow.cancel();
  expect(Object.keys(outcomes(await retry.ended)).sort()).toEqual([
    'blocked',
    'breaks',
    'cheats',
    'idles',
    'refused',
    'stuck',
    'unready',
  ]);
});

test('a retry pays only for what fell short, and takes guidance, another model, or a corrected job', async () => {
  const agent = running({ any: ['touch "$LONGHAUL_ITEM.txt"'] });
  const job = {
    items: ['a', 'b', 'blocked'],
    dependsOn: { blocked: 'b' },
    verify: '[ {{item}} = a ]',
    maxBudgetUsd: 128,
  };
  const batch = await submit(job, (_, asked) => agent('any', asked));
  expect(await batch.ended).toMatchObject({ counts: { merged: 1, failed: 1, skipped: 1 } });
  const paid = runtime.rig.model.requests.length;

  const second = follow(batch, ['--retry', batch.id, '--guidance', 'Mind the gap.', '--model', 'claude-haiku-5-5']);

  expect(await second.ended).toMatchObject({
    code: 1,
    branch: 'result',
    items: [
      { item: 'b', status: 'failed' },
      { item: 'blocked', status: 'skipped' },
    ],
  });
  const shown = like(/«b».*earlier attempt ended as failed.*Mind the gap\./);
  expect(runtime.rig.model.requests.slice(paid)).toMatchObject(
    Array(2).fill({ shown, body: { model: 'claude-haiku-5-5' } }),
  );
  const { events } = await second.workflow.fetchHistory();
  const started = events.find((event) => event.startChildWorkflowExecutionInitiatedEventAttributes);
  const [{ data }] = started.startChildWorkflowExecutionInitiatedEventAttributes.input.payloads;
  // The first instalment of the earlier job's budget.
  expect(JSON.parse(Buffer.from(data).toString()).limits.maxBudgetUsd).toBe(128 / 64);
  await expect((await send(batch, { retry: batch.id })).ended).rejects.toThrow(`has been retried as ${second.id}`);

  const corrected = (fields: object) =>
    send(batch, { retry: second.id, job: { ...JSON.parse(batch.outer.read('job.json')), ...fields } });
  await expect((await corrected({ branch: 'other' })).ended).rejects.toThrow(/branch: .* must stay result/);
  const third = await corrected({
    items: ['./a', 'b', 'blocked', 'c'],
    dependsOn: { blocked: 'b', c: 'blocked' },
    verify: 'test -e {{item}}.txt',
  });
  expect(await third.ended).toMatchObject({ isSuccess: true, counts: { merged: 3 } });
  expect(batch.subjects()).toEqual(['a', 'b', 'blocked', 'c']);
  expect(batch.sh('git diff --name-only main result')).toBe('a.txt\nb.txt\nblocked.txt\nc.txt');
  expect(batch.asked('b').at(-1).shown).toContain('An earlier attempt ended as failed');
});

test('an item that a permission stopped fails with the rule that would allow it', async () => {
  const batch = await submit(
    { items: ['a'], allowedTools: [], allowUnchanged: true, sandbox: true },
    running({ a: ['touch a.txt'] }),
  );

  expect(outcomes(await batch.ended).a).toMatch(
    /^failed: It was stopped by a permission\. .*add Bash\(touch \*\) to allowedTools/,
  );
});

test('an agent is called only for what a codemod leaves, and the final check can fail a whole branch', async () => {
  const batch = await submit(
    {
      items: ['easy', 'hard', 'guarded', 'secret'],
      codemod: 'case {{item}} in hard) touch half;; secret) touch secret.txt api.key;; *) touch {{item}}.txt;; esac',
      verify: 'test -e {{item}}.txt || { echo missing-{{item}}; false; }',
      protect: ['/guarded.txt'],
      finalCheck: 'ls *.txt; false',
    },
    running(),
    { files: { '.gitattributes': '*.key filter=git-crypt\n' } },
  );
  const result = await batch.ended;

  expect(outcomes(result)).toEqual({
    easy: like(/^merged/),
    hard: like(/^merged/),
    guarded: 'failed: It changed protected files: guarded.txt.',
    secret: like(/^failed: .*git filter.*: api\.key\. They are kept in \//),
  });
  expect(runtime.rig.model.requests).toEqual(batch.asked('hard'));
  expect(batch.asked('hard')[0].shown).toMatch(/A codemod has been run.*missing-hard/);
  expect(batch.sh('git diff --name-only main result')).toBe('easy.txt\nhalf\nhard.txt');
  expect(result.problem).toMatch(/^finalCheck .*\n.*already failing.*\neasy\.txt\nhard\.txt$/);
  expect(batch.sh('git log --all --format=%h -- api.key')).toBe('');
  expect(batch.worktrees()).toEqual([like(/-item-4-/)]);
  expect(fs.readdirSync(/kept in (.*)\.$/.exec(outcomes(result).secret)[1])).toContain('api.key');
});

describe('conflicts', () => {
  test('items that each add a line to one changelog all land, with one repair each', async () => {
    const items = ['a', 'b', 'c'];
    const commands = items.map((item) => [item, [`echo ${item} >> log`, "grep -v '^[<=>]' log > new; mv new log"]]);
    const agent = together(3, running(Object.fromEntries(commands)));
    const batch = await submit({ items, sandbox: true }, agent, { files: { log: 'start\n' } });

    expect(await batch.ended).toMatchObject({ isSuccess: true, counts: { merged: 3 } });
    expect(batch.sh('git show result:log | sort').split('\n')).toEqual([...items, 'start']);
    expect(runtime.rig.model.requests).toHaveLength(3 * 2 + 2 * 2);
    expect(runtime.rig.model.requests.at(-1).shown).toContain('left conflict markers in log');
  });

  test('so do those of a codemod, which runs again on the new tip', async () => {
    const bothHaveBegun = 'echo >> $OUTER/ran; until [ $(wc -l < $OUTER/ran) -ge 2 ]; do sleep 0.1; done';
    const job = { prompt: undefined, items: ['a', 'b'], codemod: `${bothHaveBegun}; echo {{item}} >> log` };
    const batch = await submit(job, undefined, { files: { log: '' } });

    expect(await batch.ended).toMatchObject({ isSuccess: true, counts: { merged: 2 } });
    expect([batch.sh('git show result:log | sort'), batch.outer.read('ran')]).toEqual(['a\nb', '\n\n\n']);
  });

  test('a lock file is made again, and needs no agent unless another file conflicts too', async () => {
    const work = (item: string, more = '') => [`touch deps/${item}; ls deps > deps.lock; ${more}`, 'echo both > notes'];
    const batch = await submit(
      {
        items: ['a', 'b', 'c'],
        regenerate: { '*.lock': 'ls deps > deps.lock; touch junk' },
        verify: 'ls deps | diff - deps.lock',
      },
      together(3, running({ a: work('a', 'echo a > notes'), b: work('b', 'echo b > notes'), c: work('c') })),
      { files: { 'deps/z': '', 'deps.lock': 'z\n', notes: '' } },
    );

    expect(await batch.ended).toMatchObject({ isSuccess: true, counts: { merged: 3 } });
    expect(batch.sh('git show result:deps.lock result:notes | xargs; git ls-tree result junk')).toBe('a b c z both');
    expect([batch.asked('c').length, runtime.rig.model.requests.length]).toEqual([2, 8]);
  });

  test('a conflict or a failure of the combined tree goes back to its agent, and is reported if that does not mend it', async () => {
    const firstMerged = latch();
    const agent = running({
      first: ['touch first; echo 1 | tee y z'],
      marks: ['echo 2 > y', 'true'],
      drops: ['echo 2 > z', 'echo 1 > z'],
      adapts: ['touch adapts.rival', 'mv adapts.rival adapts.friend'],
      insists: ['touch insists.rival', 'true'],
    });
    const batch = await submit(
      {
        items: ['first', 'marks', 'drops', 'adapts', 'insists'],
        verify: '! { [ -e first ] && ls *.rival; }',
        allowUnchanged: true,
      },
      together(5, (item, asked) =>
        item === 'first' ? agent(item, asked) : firstMerged.opened.then(() => agent(item, asked)),
      ),
      { files: { y: '0\n', z: '0\n' } },
    );
    await until('the first merge', () => batch.sh('git ls-tree result first 2>/dev/null || true'));
    firstMerged.open();

    expect(outcomes(await batch.ended)).toEqual({
      first: like(/^merged/),
      marks: like(/^conflict: It conflicts with merged work in y\. .*still conflict markers in y\.$/),
      drops: 'conflict: It conflicts with merged work in z. The repair dropped its change.',
      adapts: like(/^merged/),
      insists: like(
        /^failed: Together with the merged work, verify .* did not pass the check: verify exited with code 1\.$/,
      ),
    });
    expect(batch.asked('adapts').at(-1).shown).toMatch(/there the check failed.*adapts\.rival/);
    expect(batch.asked('insists')).toHaveLength(4);
    expect(batch.sh('git show result:y; git diff --name-only --diff-filter=A main result')).toBe(
      '1\nadapts.friend\nfirst',
    );
    expect(batch.keptRefs()).toHaveLength(5);
    expect(batch.worktrees()).toEqual([]);
  });
});

test('a branch starts from its base, whose files are the items, and the user is warned if that has moved on, or if the check proves nothing', async () => {
  const before = 'git switch -qc stable; echo 1 > only.cfg; git add .; git commit -qm Stable; git switch -q main';
  const batch = await submit(
    { items: { glob: '*.cfg' }, base: 'stable', verify: 'true' },
    (item, { round }) => {
      if (round > 0) return [text('Done.')];
      batch.sh('git switch -q stable; echo 2 > only.cfg; git commit -qam Later; git switch -q main');
      return [bash(`echo 3 > ${item}`)];
    },
    { before },
  );

  expect(await batch.ended).toMatchObject({
    isSuccess: true,
    warnings: [
      like(/^verify still passes when a copy of the files of only\.cfg is broken/),
      'stable has moved on by 1 commit. result conflicts with it in only.cfg.',
    ],
  });
  expect(batch.subjects()).toEqual(['Stable', 'only.cfg']);
});

test('an edit inside a submodule fails its item, and is kept', async () => {
  const before =
    'git clone -q . ../sub; git -c protocol.file.allow=always submodule -q add ~/sub sub; git commit -qm Sub';
  const batch = await submit(
    { items: ['reads', 'edits'], verify: 'test -e sub/a.md', sandbox: true },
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
  const batch = await submit(
    { items: ['a', 'lost'], setup: `date > from-setup; ${gc}`, verify: `${gc}; : {{item}}` },
    (item, asked) => {
      batch.sh('git gc -q --prune=now || true');
      if (item === 'lost' && batch.asked('lost').length === 2)
        batch.sh(`rm -r ${runtime.rig.checkouts}/worktrees/${batch.id}-item-2-*`);
      return running()(item, asked);
    },
  );

  expect(outcomes(await batch.ended)).toEqual({ a: like(/^merged/), lost: like(/^merged/) });
  expect(batch.sh('git fsck --no-dangling 2>&1; git diff --name-only main result')).toBe('a.txt\nlost.txt');
  expect(batch.asked('lost')[2].shown).toContain('has been deleted');
});

test('the text of an item stays text in commands, commits and the report', async () => {
  const item = `$(touch $OUTER/pwned) '; touch $OUTER/pwned; ' <script>alert(1)</script> "\`touch $OUTER/pwned\`"`;
  const batch = await submit({
    prompt: undefined,
    items: [item],
    codemod: `printf %s '{{item}}' > out.txt`,
    verify: 'test "$(cat out.txt)" = "{{item}}"',
  });

  expect(await batch.ended).toMatchObject({ isSuccess: true, counts: { merged: 1 } });
  expect(batch.outer.exists('pwned')).toBe(false);
  expect(batch.sh('git show result:out.txt')).toBe(item.replaceAll('$OUTER', batch.outer.dir));
  await batch.cli('report', batch.id, '--output', '../report.html');
  expect(batch.outer.read('report.html')).toContain('alert(1)');
  expect(batch.outer.read('report.html')).not.toContain('<script>alert');
});

describe('stages', () => {
  const staged = { prompt: undefined, isolation: 'none' };
  const gather = { prompt: 'Work on «all». {{results}}', gather: true };

  test('hand on checked answers with no barrier between items, and the last one gathers them', async () => {
    const overtaken = latch();
    const stages = [
      { prompt: 'Work on «{{item}}». Count.', outputSchema: { type: 'object', required: ['count'] } },
      { prompt: 'Work on «{{item}}». Explain {{previous}}', model: 'claude-haiku-5-5' },
      gather,
    ];
    const batch = await submit({ ...staged, items: ['slow', 'quick', 'vague'], stages }, async (item, { shown }) => {
      if (item === 'all') return [text('In sum.')];
      if (shown.includes('Explain')) {
        overtaken.open();
        return [text(`About ${item}.`)];
      }
      if (item === 'slow') await overtaken.opened;
      return [text(item === 'vague' ? 'Some.' : `{"count":${item.length}}`)];
    });
    const result = await batch.ended;

    expect(result).toMatchObject({
      isSuccess: false,
      branch: null,
      gathered: 'In sum.',
      counts: { done: 2, failed: 1 },
    });
    expect(batch.asked('quick')[1]).toMatchObject({
      body: { model: 'claude-haiku-5-5' },
      shown: like(/Explain \{\\"count\\":5\}/),
    });
    expect(batch.asked('vague')).toHaveLength(1);
    expect(batch.asked('all')[0].shown).toMatch(/About slow\..*About quick\..*vague.*failed/);
    expect(fs.readFileSync(result.itemsFile, 'utf8')).toContain('"answer":"About quick."');
  });

  test('keep large prompts and answers out of history, and the gathering one gets them in a file that it may read', async () => {
    const bulk = 'word '.repeat(6000);
    const items = ['a', 'b', 'c'].map((item) => ({ item, bulk }));
    const stages = [{ prompt: 'Work on «{{item}}». {{bulk}}' }, gather];
    const batch = await submit({ ...staged, items, stages, sandbox: true }, (item, { round, shown }) => {
      if (item !== 'all') return [text('word '.repeat(9000))];
      const file = /a line, in (.*?)\)/.exec(shown)?.[1];
      return [round === 0 ? call('Grep', { pattern: '"done"', path: file, output_mode: 'count' }) : text('In sum.')];
    });
    const result = await batch.ended;

    expect(result).toMatchObject({ isSuccess: true, gathered: 'In sum.' });
    expect(runtime.rig.model.resultOf(0)).toEqual({ isError: false, text: like(/\b3\b/) });
    const { historySize } = await runtime.rig.temporal.workflow.getHandle(`${batch.id}-item-3`).describe();
    expect(JSON.stringify(result).length + historySize).toBeLessThan(bulk.length);
  });
});

test('under the default home, no checkout has a hidden folder in its path, and none sees another', async () => {
  const isVisible = 'case "$(pwd -P)" in */.*) exit 1;; esac';
  const files = { 'look.sh': `${isVisible}; ls ../.. > $1.seen` };
  const agent = together(2, running({ a: ['sh look.sh a'], b: ['sh look.sh b'] }));
  const batch = await start({ items: ['a', 'b'], verify: isVisible }, agent, { files });

  expect(path.basename(runtime.rig.home)).toBe('.longhaul');
  expect(outcomes(await batch.ended)).toEqual({ a: like(/^merged/), b: like(/^merged/) });
  expect(batch.sh('git show result:a.seen')).toMatch(/^\S+-item-1-\S+$/);
});
