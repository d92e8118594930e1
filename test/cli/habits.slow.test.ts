// The command line as people use it who come from Claude Code. The chat's part is in terminal.slow.test.ts.
import fs from 'node:fs';
import sharp from 'sharp';
import { COMMAND_OUTPUT } from '../../src/core/session-input';
import { ATTENDED, hooked, noticesOf, waiting } from '../agent/pipeline/support';
import { codeCell, notebookOf, pdfOf, printed } from '../agent/tools/documents';
import { bash, call, rounds, text } from '../support/rig/script';
import { latch, useRuntime } from '../support/runtime';
import { afterTest, scratch, until } from '../support/scratch';

const runtime = useRuntime();
const longhaul = (cwd: string, ...args: string[]) => runtime.rig.longhaul(args, { cwd }).ended;
const turns = () => runtime.rig.model.requests.filter(({ purpose }) => purpose === 'turn');
const done = () => [text('Done.')];
const refusal = (words: string | RegExp) => ({ code: 1, stderr: expect.stringMatching(words) });

test("a bare prompt runs with its flags, and --continue takes up this folder's latest session", async () => {
  const [repo, elsewhere] = [scratch(), scratch()];
  expect(await longhaul(repo.dir, '-p', 'And?', '--continue')).toMatchObject(refusal('no session to continue'));
  await runtime.run(done, { repo, prompt: 'OLDER' });
  runtime.rig.model.play(rounds([bash('touch made'), call('Agent', { description: 'Look', prompt: 'CHILD' })]));

  const flags = ['--system-prompt', 'OWN PROMPT', '--dangerously-skip-permissions', '--session-id', 'Odd Id'];
  expect(await longhaul(repo.dir, 'NEWER words', ...flags)).toMatchObject({ code: 0, stdout: 'Done.\n' });
  expect(repo.exists('made')).toBe(true);
  await runtime.run(done, { repo: elsewhere, prompt: 'ELSEWHERE' });
  await longhaul(repo.dir, '-c', '-p', 'And?');

  const { shown, body } = turns().at(-1);
  expect(shown).toMatch(/NEWER words.*And\?/);
  expect(JSON.stringify(body.system)).toContain('OWN PROMPT');
  expect(JSON.stringify(body.system)).not.toContain('You are Longhaul');
  expect((await longhaul(repo.dir, 'show', 'Odd')).stdout).toContain('NEWER words');
});

test('a mention attaches what Read would give unasked, and --file what is not denied', async () => {
  const image = await sharp({ create: { width: 8, height: 8, channels: 3, background: 'red' } })
    .png()
    .toBuffer();
  const outside = scratch({ 'given.txt': 'GIVEN', 'other.txt': 'LEAK-OUTSIDE' });
  const repo = scratch({
    'a.txt': 'FIRST',
    'my notes.txt': '\uFEFFSECOND\r\n',
    'shot.png': image,
    'paper.pdf': await pdfOf(2),
    'run.ipynb': notebookOf(codeCell('print(1)', printed('CELL'))),
    '.env': 'API_TOKEN=LEAK-0123456789abcdef',
    'denied.txt': 'LEAK-DENIED',
    'example.com': 'LEAK-ADDRESS',
    'code.txt': 'LEAK-CODE',
  });
  fs.symlinkSync(outside.path('other.txt'), repo.path('link'));
  const prompt = `See (@a.txt), @a.txt#L1, @"my notes.txt", @shot.png, @run.ipynb and @.env. Not me@example.com, \`x @code.txt\`, @Override, @denied.txt, @link or @${outside.path('other.txt')}\n\n${COMMAND_OUTPUT} printed @code.txt`;

  const session = await runtime.run(done, {
    repo,
    prompt,
    file: [outside.path('given.txt'), 'paper.pdf'],
    disallowedTools: ['Read(denied.txt)'],
  });

  const { shown } = turns()[0];
  expect(shown.match(/GIVEN|FIRST|SECOND|CELL|LEAK-\w+|redacted API_TOKEN/g)).toEqual([
    'GIVEN',
    'FIRST',
    'SECOND',
    'CELL',
    'redacted API_TOKEN',
  ]);
  expect(shown).toContain(image.toString('base64'));
  expect(shown).toContain('application/pdf');
  expect(noticesOf(session).match(/\w+(\.txt)? was not attached/g)).toHaveLength(3);
  const payloads = (await session.workflow.fetchHistory()).events.flatMap(
    (event) => event.activityTaskCompletedEventAttributes?.result?.payloads ?? [],
  );
  expect(payloads.map(({ data }) => String(data)).join()).not.toMatch(/GIVEN|FIRST/);

  runtime.rig.model.play(done);
  const denied = ['--file', 'denied.txt', '--disallowedTools', 'Read(denied.txt)'];
  expect(await longhaul(repo.dir, 'run', 'Go', ...denied)).toMatchObject(
    refusal('denied.txt was not attached. The rule'),
  );
  expect(turns()).toEqual([]);
});

test("a mention gets past no hook, and a subagent's prompt past no rule", async () => {
  const files = { 'a.txt': 'OPEN', 'denied.txt': 'LEAK' };
  await runtime.run(done, { ...hooked({ PreToolUse: ['Read', 'exit 2'] }, {}, files), prompt: 'See @a.txt' });
  expect(turns()[0].shown).not.toContain('OPEN');

  const delegate = call('Agent', { description: 'Look', prompt: 'CHILD @a.txt @denied.txt' });
  const script = ({ round, shown }) => (round === 0 && !shown.includes('CHILD') ? [delegate] : done());
  await runtime.run(script, { files, disallowedTools: ['Read(denied.txt)'] });
  expect(turns()[1].shown.match(/OPEN|LEAK/g)).toEqual(['OPEN']);
});

test('an unknown slash command costs nothing in run and send, and a skill that is new since the start is known', async () => {
  const skill = '---\ndescription: A skill\n---\nSTEPS';
  const session = await runtime.start(done, { files: { '.claude/skills/review/SKILL.md': skill }, idleTimeout: '1h' });
  const { id, repo } = session;
  await until('the idle session', () => session.events.some(({ type }) => type === 'waiting'));

  for (const args of [['run'], ['send', id]])
    expect(await longhaul(repo.dir, ...args, '/reveiw it')).toMatchObject(refusal('Did you mean /review?'));
  expect(turns()).toHaveLength(1);

  repo.write('.claude/skills/fresh/SKILL.md', skill);
  expect((await longhaul(runtime.rig.dir, 'send', id.slice(0, -4), '/fresh')).code).toBe(0);
  expect(await until('the skill', () => turns()[1]?.shown)).toContain('STEPS');
});

test('the start of an id will do, unless it fits several, and a batch says what it does not take', async () => {
  const { rig } = runtime;
  for (const sessionId of ['fix', 'fix-2']) await runtime.run(done, { sessionId, prompt: `I am ${sessionId}.` });
  expect(await longhaul(rig.dir, 'show', 'fi')).toMatchObject(
    refusal(/Several ids start with fi\..*\n {2}fix\n {2}fix-2\n/),
  );
  expect((await longhaul(rig.dir, 'show', 'fix')).stdout).toContain('I am fix.');
  await longhaul(rig.dir, 'run', '--resume', 'fix-', 'Again');
  expect(turns().at(-1).shown).toMatch(/I am fix-2.*Again/);

  const held = latch();
  rig.model.play(() => held.opened.then(done));
  const job = { prompt: 'Do {{item}}.', items: ['a', 'b'], isolation: 'none', cwd: scratch().dir } as const;
  const batch = await rig.client.batch({ ...job, items: [...job.items] }, 'nightly');
  afterTest(held.open);
  await until('an item', () => turns().length > 0);
  expect(await longhaul(rig.dir, 'interrupt', 'nig')).toMatchObject(refusal('nightly is a batch'));
  expect((await longhaul(rig.dir, 'send', 'nig', 'Keep it short.')).code).toBe(0);
  held.open();
  await batch.result();
  expect((await longhaul(rig.dir, 'report', 'nig')).stdout).toContain('/nightly/');
  expect(await longhaul(rig.dir, 'batch', '--retry', 'nig')).toMatchObject(refusal('nightly'));
});

test('approve --always takes the start of a call, and says which rule it saves', async () => {
  const session = await runtime.start(rounds([bash('mkdir a')], [bash('mkdir b')]), ATTENDED);
  const [{ toolUseId }] = await waiting(session);

  const { stdout } = await longhaul(session.repo.dir, 'approve', session.id, toolUseId.slice(0, -1), '--always');

  expect(stdout).toContain('Always allowed in this project: Bash(mkdir *)');
  await session.result();
  expect(fs.readdirSync(session.repo.dir)).toEqual(['a', 'b']);
});
