import fs from 'node:fs';
import { bash, call, text } from '../../support/rig/script';
import { awaitFile } from '../../support/runtime';
import { like, outcomes, running, useBatches } from './batches';

const { start, follow, runtime } = useBatches();

test('each item ends as what it did, whatever it says, and a retry pays only for what fell short', async () => {
  const agent = running({
    breaks: ['touch broken-breaks'],
    cheats: ['rm guard.md'],
    idles: [],
    stuck: ['touch effort'],
  });
  const batch = await start(
    {
      items: ['good', 'breaks', 'cheats', 'idles', 'refused', 'stuck', 'unready', 'heir', 'orphan'],
      dependsOn: { heir: 'good', orphan: 'breaks' },
      setup: 'touch from-setup; [ {{item}} != unready ] || [ -e $OUTER/mended ]',
      verify: 'echo checked-{{item}}; [ ! -e broken-{{item}} ] && { [ {{item}} != heir ] || [ -e good.txt ]; }',
      protect: ['guard.md'],
      maxBudgetUsd: 128,
    },
    (item, asked) => (item === 'refused' ? { status: 400, message: 'Never.' } : agent(item, asked)),
    { files: { 'guard.md': 'kept\n', 'broken-stuck': '' }, before: 'echo draft >> guard.md; touch mine' },
  );
  const first = await batch.ended;

  expect(outcomes(first)).toEqual({
    good: like(/^merged: Merged as \w{12}\.$/),
    heir: like(/^merged/),
    breaks: "failed: The agent's work did not pass the check: verify exited with code 1.",
    cheats: like(/^failed: .*protected files: guard\.md/),
    idles: 'unchanged: No file was changed.',
    refused: like(/^failed: .*model_error.*Never/),
    stuck: like(/^failed: .*already failing/),
    unready: like(/^failed: setup .*1/),
    orphan: 'skipped: It depends on breaks, which ended as failed.',
  });
  expect(first).toMatchObject({ code: 1, is_error: true, counts: { merged: 2, failed: 5, unchanged: 1, skipped: 1 } });
  expect(first.usage).toEqual(runtime.rig.model.billed);
  expect(first.stderr).toContain('without your uncommitted changes');
  expect([...batch.asked('unready'), ...batch.asked('orphan')]).toEqual([]);
  expect(batch.subjects()).toEqual(['good', 'heir']);
  expect(batch.sh('git diff --name-only main result')).toBe('good.txt\nheir.txt');
  expect(batch.sh('git status --porcelain --branch')).toBe('## main\n M guard.md\n?? mine');
  expect(batch.keptRefs().map((ref) => batch.sh(`git diff --name-only main ${ref}`))).toEqual([
    'broken-breaks',
    'guard.md',
    'effort',
  ]);
  expect(batch.worktrees()).toEqual([]);

  const page = fs.readFileSync((await batch.cli('report', batch.id)).stdout.trim(), 'utf8');
  for (const part of [
    '2 of 9 items succeeded',
    '>already failing<',
    '+good',
    'checked-good',
    'checked-breaks',
    'Did good.',
    batch.keptRefs()[0],
  ])
    expect(page).toContain(part);

  batch.outer.write('mended', '');
  runtime.rig.model.play(({ round }) => [
    round === 0 ? bash('rm -f broken-*; basename "$(dirname "$PWD")" > "$LONGHAUL_ITEM.txt"') : text('Done.'),
  ]);
  const retry = follow(batch, ['--retry', batch.id, '--guidance', 'Mind the gap.', '--model', 'claude-haiku-5-5']);

  expect(await retry.ended).toMatchObject({ code: 0, branch: 'result', counts: { merged: 7 } });
  expect([...batch.asked('good'), ...batch.asked('heir')]).toEqual([]);
  expect(batch.asked('breaks')[0].shown).toMatch(/earlier attempt ended as failed.*Mind the gap\./);
  expect(new Set(runtime.rig.model.requests.map(({ body }) => body.model))).toEqual(new Set(['claude-haiku-5-5']));
  expect(batch.subjects()).toHaveLength(9);
  const { events } = await retry.workflow.fetchHistory();
  const started = events.find((event) => event.startChildWorkflowExecutionInitiatedEventAttributes);
  const [{ data }] = started.startChildWorkflowExecutionInitiatedEventAttributes.input.payloads;
  // The first instalment of the earlier job's budget.
  expect(JSON.parse(Buffer.from(data).toString()).limits.maxBudgetUsd).toBe(128 / 64);
  expect((await follow(batch, ['--retry', batch.id]).ended).stderr).toContain(`has been retried as ${retry.id}`);
}, 180_000);

test('an agent is called only for what a codemod leaves, and the final check can fail a whole branch', async () => {
  const batch = await start(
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

test('a conflict or a failure of the combined tree goes back to its agent, and is reported if that does not mend it', async () => {
  const merged = (other: string) =>
    `touch "$MARKS/$LONGHAUL_ITEM"; until git -C "$MARKS/repo" cat-file -e result:first 2>/dev/null; do sleep 0.1; done; ${other}`;
  const others = ['mends', 'marks', 'drops', 'adapts', 'insists'];
  let marks = '';
  const agent = running({
    first: [`${others.map((item) => awaitFile(`"$MARKS/${item}"`)).join('; ')}; touch first; echo 1 | tee x y z`],
    mends: [merged('echo 2 > x'), 'echo 12 > x'],
    marks: [merged('echo 2 > y'), 'true'],
    drops: [merged('echo 2 > z'), 'echo 1 > z'],
    adapts: [merged('touch adapts.rival'), 'mv adapts.rival adapts.friend'],
    insists: [merged('touch insists.rival'), 'true'],
  });
  const batch = await start(
    {
      items: ['first', ...others],
      verify: ': {{item}}; ! { [ -e first ] && ls *.rival; }',
      allowedTools: ['Bash', 'Edit(/$OUTER/**)'],
      allowUnchanged: true,
    },
    async (item, asked) => JSON.parse(JSON.stringify(await agent(item, asked)).replaceAll('$MARKS', marks)),
    { files: { x: '0\n', y: '0\n', z: '0\n' } },
  );
  marks = batch.outer.dir;

  expect(outcomes(await batch.ended)).toEqual({
    first: like(/^merged/),
    mends: like(/^merged/),
    marks: like(/^conflict: It conflicts with merged work in y\. .*still conflict markers in y\.$/),
    drops: 'conflict: It conflicts with merged work in z. The repair dropped its change.',
    adapts: like(/^merged/),
    insists: like(
      /^failed: Together with the merged work, verify .* did not pass the check: verify exited with code 1\.$/,
    ),
  });
  expect(batch.asked('mends').at(-1).shown).toContain('left conflict markers in x');
  expect(batch.asked('adapts').at(-1).shown).toMatch(/there the check failed.*adapts\.rival/);
  expect(batch.asked('insists')).toHaveLength(4);
  expect(batch.sh('git show result:x result:y; git diff --name-only --diff-filter=A main result')).toBe(
    '12\n1\nadapts.friend\nfirst',
  );
  expect(batch.keptRefs()).toHaveLength(5);
  expect(batch.worktrees()).toEqual([]);
}, 180_000);

test('the text of an item stays text in commands, commits and the report', async () => {
  const items = [
    '$(touch $OUTER/pwned)',
    `'; touch $OUTER/pwned; '`,
    '<script>alert(1)</script> "`touch $OUTER/pwned`"',
  ];
  const batch = await start({
    prompt: undefined,
    items: items.map((item, n) => ({ item, n })),
    codemod: `printf %s '{{item}}' > {{n}}.txt`,
    verify: 'test "$(cat {{n}}.txt)" = "{{item}}"',
  });
  const result = await batch.ended;

  expect(result).toMatchObject({ code: 0, counts: { merged: 3 } });
  expect(batch.outer.exists('pwned')).toBe(false);
  expect(items.map((_, n) => batch.sh(`git show result:${n}.txt`))).toEqual(
    items.map((item) => item.replace('$OUTER', batch.outer.dir)),
  );
  await batch.cli('report', batch.id, '--output', '../report.html');
  expect(batch.outer.read('report.html')).toContain('alert(1)');
  expect(batch.outer.read('report.html')).not.toContain('<script>alert');
});

test('results that are too long for a prompt reach the gathering stage in a file that it may read', async () => {
  const stages = [{ prompt: 'Work on «{{item}}».' }, { prompt: 'Work on «all». {{results}}', gather: true }];
  const batch = await start({ prompt: undefined, isolation: 'none', items: ['a', 'b', 'c'], stages }, (item, asked) => {
    if (item !== 'all') return [text('word '.repeat(9000))];
    const path = /a line, in (.*?)\)/.exec(asked.shown)?.[1];
    return [asked.round === 0 ? call('Grep', { pattern: '"done"', path, output_mode: 'count' }) : text('In sum.')];
  });

  expect(await batch.ended).toMatchObject({ code: 0, gathered: 'In sum.' });
  expect(runtime.rig.model.resultOf(0)).toEqual({ isError: false, text: like(/\b3\b/) });
});

test('stages hand on checked answers with no barrier between items, and the last one gathers them', async () => {
  let overtake!: () => void;
  const overtaken = new Promise<void>((resolve) => (overtake = resolve));
  const batch = await start(
    {
      prompt: undefined,
      isolation: 'none',
      items: ['slow', 'quick', 'vague'],
      stages: [
        { prompt: 'Work on «{{item}}». Count.', outputSchema: { type: 'object', required: ['count'] } },
        { prompt: 'Work on «{{item}}». Explain {{previous}}', model: 'claude-haiku-5-5' },
        { prompt: 'Work on «all». {{results}}', gather: true },
      ],
    },
    async (item, { shown }) => {
      if (item === 'all') return [text('In sum.')];
      if (shown.includes('Explain')) {
        overtake();
        return [text(`About ${item}.`)];
      }
      if (item === 'slow') await overtaken;
      return [text(item === 'vague' ? 'Some.' : `{"count":${item.length}}`)];
    },
  );
  const result = await batch.ended;

  expect(result).toMatchObject({ code: 1, branch: null, gathered: 'In sum.', counts: { done: 2, failed: 1 } });
  expect(batch.asked('quick')[1]).toMatchObject({
    body: { model: 'claude-haiku-5-5' },
    shown: like(/Explain \{\\"count\\":5\}/),
  });
  expect(batch.asked('vague')).toHaveLength(1);
  expect(batch.asked('all')[0].shown).toMatch(/About slow\..*About quick\..*vague.*failed/);
  expect(fs.readFileSync(result.itemsFile, 'utf8')).toContain('"answer":"About quick."');
});
