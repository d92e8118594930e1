import fs from 'node:fs';
import path from 'node:path';
import type { DreamResult } from '../../../src/core/memory-ports';
import { Diary } from '../../../src/engines/memory/diary';
import { memorySettingsSchema } from '../../../src/engines/memory/settings';
import { type Reply, type Script, text, wait } from '../../support/rig/script';
import { latch, useRuntime } from '../../support/runtime';
import { scratch, until } from '../../support/scratch';
import { memoryIn, remember } from './support';

const runtime = useRuntime();
const AT_ONCE = { dream: true, dreamAfterSessions: 1, dreamAfterHours: 0 };
const HOUR_MS = 3_600_000;

const dreams = () => runtime.rig.model.requests.filter(({ purpose }) => purpose === 'dream');

/** A project in whose dreams the model answers with `reply`. */
function project(reply: Reply, memory: object = AT_ONCE) {
  const repo = scratch();
  const stored = memoryIn(runtime.rig.home, repo.dir);
  const script: Script = ({ purpose }) => (purpose === 'dream' ? reply : [text('All done.')]);
  const dream = runtime.rig.temporal.workflow.getHandle(`dream-${stored.memory.project}`);
  return {
    ...stored,
    dream,
    dreamt: () => dream.result() as Promise<DreamResult>,
    session: (prompt = 'Work.') => runtime.run(script, { repo, prompt, settings: { memory } }),
  };
}

test('the fifth session starts a dream, which tidies the memory in four phases and keeps copies', async () => {
  const reply = [remember('MEMORY.md', '## Build\nUse pnpm.\n## Building')];
  const { session, dream, dreamt, write, raw, plain } = project(reply, { dream: true });
  await write('MEMORY.md', '## Build\nUse npm.\n\n## Building\nnpm it is.\n\n## Style\nTabs.');
  await write('freeze.md', '## Freeze\nSTALE', { expires: '2020-01-01' });
  const before = raw('MEMORY.md');
  for (const n of [1, 2, 3, 4]) await session(`Request ${n}.`);
  await expect(dream.describe()).rejects.toThrow('not found');

  const { model, result: own } = await session('Request 5.');
  const result = await dreamt();
  expect(result).toMatchObject({ sessions: 5, changed: ['MEMORY.md'], pruned: ['freeze.md'] });
  expect(result.costUsd).toBeGreaterThan(0);
  expect(result.usage.output_tokens + own.usage.output_tokens).toBe(model.billed.output_tokens);
  expect(dreams().map(({ shown }) => shown.match(/Use npm|STALE|Request \d/g))).toEqual([
    ['Use npm', 'Request 1', 'Request 2', 'Request 3', 'Request 4', 'Request 5'],
  ]);
  expect([plain('MEMORY.md'), raw('freeze.md')]).toEqual(['## Build\nUse pnpm.\n\n## Style\nTabs.\n', '']);
  const copy = (name: string) => fs.readFileSync(path.join(result.copies ?? '', name), 'utf8');
  expect([copy('consolidate/MEMORY.md'), copy('prune/freeze.md')]).toEqual([before, expect.stringContaining('STALE')]);

  const { events } = await dream.fetchHistory();
  const phases = events?.flatMap((event) => event.activityTaskScheduledEventAttributes?.activityType?.name ?? []);
  expect(phases).toEqual(['orientDream', 'gatherDream', 'consolidateDream', 'pruneDream']);
});

test('the next dream waits for both 24 hours and five more sessions', async () => {
  const diary = new Diary(memoryIn().memory);
  const end = (runId: string, hour: number, head = 'head') =>
    diary.noteSession({ sessionId: runId, runId, head, at: hour * HOUR_MS });
  const isDue = (hour: number) => diary.isDue(memorySettingsSchema.parse({}), hour * HOUR_MS);
  await end('earlier', 1);
  await diary.noteDream({ runId: 'last', at: 2 * HOUR_MS });
  for (const runId of ['a', 'b', 'c', 'd']) await end(runId, 3);
  await end('d', 4, 'reopened');
  expect(await isDue(100)).toBe(false);
  await end('e', 5);
  expect([await isDue(25.9), await isDue(26)]).toEqual([false, true]);
});

test('sessions end while a dream runs, start no second one, and keep what they write', async () => {
  const { open, opened } = latch();
  const { session, dream, dreamt, write, plain } = project([
    wait(() => opened),
    remember('MEMORY.md', '## Build\nnew'),
  ]);
  await write('MEMORY.md', '## Build\nold');
  await session();
  await until('the dream', () => dreams().length > 0);
  const { runId } = await dream.describe();

  expect((await session()).result.reason).toBe('completed');
  await write('MEMORY.md', '## Meanwhile\nkept');
  open();
  await dreamt();
  expect((await dream.describe()).runId).toBe(runId);
  expect(plain('MEMORY.md')).toBe('## Build\nnew\n\n## Meanwhile\nkept\n');
});

test.each([
  ['MEMORY.md', '## Build\nold', '## Build\nmeanwhile', '## Build'],
  ['profile.yaml', 'home:\n  city: old', 'home:\n  city: meanwhile', 'home:\n  city: dreamt'],
  ['notes.md', 'old', 'meanwhile', 'dreamt'],
])('what a session changes in %s during a dream is not replaced by it', async (file, old, meanwhile, content) => {
  const { open, opened } = latch();
  const { session, dreamt, write, plain } = project([wait(() => opened), remember(file, content)]);
  await write(file, old);
  await session();
  await until('the dream', () => dreams().length > 0);
  await write(file, meanwhile);
  open();
  expect(await dreamt()).toMatchObject({ changed: [], problem: expect.stringContaining('had not seen') });
  expect(plain(file)).toBe(`${meanwhile}\n`);
});

test('an entry stays where it is if its move is refused', async () => {
  const { session, dreamt, write, plain } = project([
    remember('persona.md', '## Tone\nbrief'),
    remember('MEMORY.md', '## Tone'),
  ]);
  await write('MEMORY.md', '## Tone\nbrief');
  await session();
  expect((await dreamt()).problem).toContain('Only the user edits');
  expect(plain('MEMORY.md')).toBe('## Tone\nbrief\n');
});

test('a dream that the API refuses says why, and still prunes', async () => {
  const { session, dreamt, write } = project({ status: 400, message: 'Not today.' });
  await write('MEMORY.md', '## Freeze\nSTALE', { expires: '2020-01-01' });
  await session();
  expect(await dreamt()).toMatchObject({ problem: expect.stringContaining('Not today.'), pruned: ['MEMORY.md'] });
});

test('a dream whose worker dies among its changes makes each once, and pays once', async () => {
  const changes = Array.from({ length: 60 }, (_, n) => remember('MEMORY.md', `## Count\n${n}\n## Lesson ${n}\nyes`));
  const { session, dreamt, pathOf, plain } = project(changes);
  await session();
  await until('the first change', () => fs.existsSync(pathOf('MEMORY.md')));
  await runtime.rig.replaceWorker();

  expect((await dreamt()).problem).toBeUndefined();
  expect(dreams()).toHaveLength(1);
  expect(plain('MEMORY.md')).toMatch(/^## Count\n59\n/);
  expect(plain('MEMORY.md').match(/^## Lesson/gm)).toHaveLength(60);
});
