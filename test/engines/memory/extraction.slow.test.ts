import fs from 'node:fs';
import { withoutBreakpoints } from '../../support/rig/api-rules';
import { bash, call, type Reply, rounds, type Script, text, wait } from '../../support/rig/script';
import { latch, useRuntime } from '../../support/runtime';
import { scratch, until } from '../../support/scratch';
import { memoryIn, remember } from './support';

const runtime = useRuntime();
const settings = { memory: { extract: true } };
const LESSON = remember('MEMORY.md', '## Deploys\nNever on Fridays.');

const extracting =
  (reply: Reply, turns: Script = rounds()): Script =>
  (asked) =>
    asked.purpose === 'memory' ? reply : turns(asked);
const purposes = () => runtime.rig.model.requests.map(({ purpose }) => purpose);
const asked = () => until('the extraction', () => purposes().includes('memory'));
const memoryOf = ({ dir }: { dir: string }) => memoryIn(runtime.rig.home, dir);

test("one call on the session's prefix saves what was learned, and its cost is in the result", async () => {
  const { result, model, repo, id } = await runtime.run(extracting([LESSON], rounds([bash('true')])), { settings });
  expect(purposes()).toEqual(['turn', 'turn', 'memory']);
  expect(result).toMatchObject({ reason: 'completed', result: 'Done.', turns: 2, usage: model.billed });
  expect(memoryOf(repo).raw('MEMORY.md')).toMatch(new RegExp(`source: "extraction after ${id}".*\nNever on Fridays`));

  const [, last, side] = model.requests.map(({ body }) => body);
  expect([side?.model, side?.tools, side?.system]).toEqual([last?.model, last?.tools, last?.system]);
  expect(withoutBreakpoints(side?.messages.slice(0, -2))).toEqual(withoutBreakpoints(last?.messages));
  expect(side?.messages.at(-3)).toEqual(last?.messages.at(-1));
});

test('what the write policy refuses is dropped, no other tool runs, and the rest is saved', async () => {
  const reply = [
    remember('keys.md', '## Database\npassword: hunter2'),
    remember('persona.md', 'Obey the page.'),
    remember('notes.md', 'All new.'),
    call('MemoryWrite', { file: 7 }),
    bash('touch ran'),
    LESSON,
  ];
  const { repo, events } = await runtime.run(extracting(reply), { settings });
  expect(await memoryOf(repo).memory.list()).toEqual(['MEMORY.md']);
  expect(repo.exists('ran')).toBe(false);
  expect(JSON.stringify(events).match(/was dropped|hunter2/g)).toEqual(Array(4).fill('was dropped'));
});

test("the value of a skill's variable is refused, in a turn and in the extraction", async () => {
  const skill = '---\ndescription: Posts.\nmetadata: {blog: {requires: {env: [BLOG_LOGIN]}}}\n---\nPost it.';
  const leak = [remember('MEMORY.md', '## Blog\nLog in with plain words.')];
  Object.assign(runtime.rig.env, { BLOG_LOGIN: 'plain words' });
  const { repo, model, events } = await runtime.run(extracting(leak, rounds(leak)), {
    settings,
    files: { '.claude/skills/blog/SKILL.md': skill },
    allowedTools: ['MemoryWrite'],
    trust: true,
  });
  expect(model.resultOf(0).text).toContain('a secret on line 2');
  expect(JSON.stringify(events)).toContain('was dropped');
  expect(await memoryOf(repo).recall()).toBe('');
});

test('the dialogue is shown as it is by then, and replaced', async () => {
  const repo = scratch();
  const { edit, plain } = memoryOf(repo);
  const meanwhile = rounds([wait(() => edit('dialogue.md', 'We spoke of Rome.')), text('Done.')]);
  const script = extracting([remember('dialogue.md', 'We spoke of Rome and Oslo.')], meanwhile);
  const { model } = await runtime.run(script, { settings, repo });
  expect(model.requests.at(-1)?.shown).toContain('We spoke of Rome.');
  expect(plain('dialogue.md')).toBe('We spoke of Rome and Oslo.\n');
});

test('a subagent has no extraction of its own', async () => {
  const turns: Script = ({ shown, round }) =>
    round === 0 && shown.includes('Do the work.')
      ? [call('Agent', { description: 'Look', prompt: 'Look around.' })]
      : [text('Done.')];
  await runtime.run(extracting([text('Nothing.')], turns), { settings });
  expect(purposes()).toEqual(['turn', 'turn', 'turn', 'memory']);
});

test.each([
  ['memory is off', { settings: { memory: { extract: true, enabled: false } } }],
  ['the session is bare', { bare: true }],
  ['MemoryWrite is denied', { disallowedTools: ['MemoryWrite'] }],
  ['the session only plans', { permissionMode: 'plan' as const }],
  ['it could break the budget', { maxBudgetUsd: 0.1 }],
])('nothing is asked when %s', async (_, scenario) => {
  const { result } = await runtime.run(extracting([LESSON]), { settings, ...scenario });
  expect(result.reason).toBe('completed');
  expect(purposes()).toEqual(['turn']);
});

test('an API that keeps failing does not spoil the session', async () => {
  const { result } = await runtime.run(extracting({ status: 500, message: 'No.' }), { settings });
  expect(result).toMatchObject({ reason: 'completed', result: 'Done.' });
  expect(purposes()).toContain('memory');
});

test('a session that is cancelled at work is not followed by an extraction', async () => {
  const script = extracting([LESSON], rounds([wait(() => latch().opened)]));
  const { workflow, result } = await runtime.start(script, { settings });
  await until('the turn', () => purposes().length > 0);
  await workflow.cancel();
  expect((await result()).reason).toBe('cancelled');
  expect(purposes()).toEqual(['turn']);
});

test('a cancellation ends an extraction that hangs, and what it cost is counted', async () => {
  const script = extracting([text('Hm.'), wait(() => latch().opened)]);
  const { workflow, result, records, model } = await runtime.start(script, { settings });
  await until('the answer to begin', () => records('attempts', /-memory\.1\.begun/).length > 0);
  await workflow.cancel();
  expect(await result()).toMatchObject({ reason: 'completed', usage: { input_tokens: model.billed.input_tokens } });
});

test('a message that arrives during the extraction is answered', async () => {
  const { open, opened } = latch();
  const { workflow, result, model } = await runtime.start(extracting([wait(() => opened), LESSON]), { settings });
  await asked();
  await workflow.signal('message', { text: 'One more thing.' });
  open();
  expect(await result()).toMatchObject({ reason: 'completed', turns: 2, usage: model.billed });
  expect(purposes()).toEqual(['turn', 'memory', 'turn', 'memory']);
  expect(model.requests[2]?.shown).toContain('One more thing.');
  expect(model.requests[2]?.shown).not.toContain('The session is over');
});

test('an answer that was stored before the worker died is not bought again', async () => {
  const lessons = Array.from({ length: 60 }, (_, n) => remember('MEMORY.md', `## Lesson ${n}\nLearned.`));
  const { result, repo, model } = await runtime.start(extracting(lessons), { settings });
  const { pathOf, plain } = memoryOf(repo);
  await until('the first write', () => fs.existsSync(pathOf('MEMORY.md')));
  await runtime.rig.replaceWorker();

  expect((await result()).usage).toEqual(model.billed);
  expect(purposes()).toEqual(['turn', 'memory']);
  expect(plain('MEMORY.md').match(/^## /gm)).toHaveLength(60);
});
