import fs from 'node:fs';
import { z } from 'zod';
import { claimAndRun, toResult } from '../../../src/agent/pipeline/execution';
import { SessionStore } from '../../../src/agent/state/session-store';
import { defineTool } from '../../../src/agent/tools/define-tool';
import { ToolRegistry } from '../../../src/agent/tools/tool-registry';
import { initialToolState } from '../../../src/core/effects';
import { StoreError } from '../../../src/core/errors';
import { scratch } from '../../support/scratch';
import { plainImage } from '../tools/documents';

const plain = {
  name: 'Post',
  description: 'Posts.',
  input: z.object({ text: z.string() }),
  run: () => ({ text: 'posted' }),
};

function contextFor(toolUseId: string) {
  const { dir } = scratch();
  const { journal, outputs } = new SessionStore({ home: dir }, 'session');
  const { signal } = new AbortController();
  return { toolUseId, root: dir, state: initialToolState(dir), journal, outputs, signal, knownSecrets: async () => [] };
}

test('what a tool leaves out is the cautious choice', () => {
  const tool = defineTool(plain);

  expect([tool.isReadOnly({}), tool.isDestructive({}), tool.isConcurrencySafe({})]).toEqual([false, true, false]);
  expect(tool).toMatchObject({ isIdempotent: false, onInterrupt: 'wait' });
});

test('a definition that the API would refuse is refused at once', () => {
  expect(() => defineTool({ ...plain, name: 'two words' })).toThrow('letters, digits');
  expect(() => defineTool({ ...plain, input: z.string() })).toThrow('z.object()');
  expect(() => defineTool({ ...plain, maxResultChars: 50_001 })).toThrow('over the limit');
  expect(() => new ToolRegistry([defineTool(plain), defineTool(plain)])).toThrow('same name');
});

test.each([
  [{ text: 1 }, [], /text: /],
  [{ text: '' }, ['validate'], /^Say something/],
  [{ text: ' hi ' }, ['validate', 'sanitise'], /^hi$/],
])('for the input %j, the stages run in order until the first refusal', async (input, expected, outcome) => {
  const stages: string[] = [];
  const tool = defineTool({
    ...plain,
    validate: ({ text }) => (stages.push('validate') && !text ? 'Say something.' : undefined),
    sanitise: ({ text }) => ({ text: stages.push('sanitise') ? text.trim() : text }),
  });

  const verdict = await new ToolRegistry([tool]).validate({ id: 'a', name: 'Post', input }, contextFor('a'));

  expect(verdict.refusal ?? verdict.input.text).toMatch(outcome);
  expect(stages).toEqual(expected);
});

test('a tool that is not idempotent is never run twice: the second attempt says that the outcome is unknown', async () => {
  let runs = 0;
  const call = { tool: defineTool({ ...plain, run: () => ({ text: `run ${++runs}` }) }), input: {} };
  const context = contextFor('a');

  expect(await claimAndRun(call, context)).toEqual({ text: 'run 1' });
  expect(await claimAndRun(call, context)).toEqual({ text: expect.stringContaining('Outcome unknown'), isError: true });
  expect(runs).toBe(1);
});

test('a safeguard that throws does not pass for a failure of the call', async () => {
  const unreachable = () => Promise.reject(new Error('No route.'));
  const compensation = { describe: () => 'Delete the post', run: unreachable };
  const tool = defineTool({ ...plain, postcondition: unreachable, statusCheck: unreachable, compensation });
  const context = contextFor('a');

  expect(await claimAndRun({ tool, input: {} }, context)).toEqual({
    text: 'posted\nIt ran, but: its result could not be checked (No route.).',
    isError: true,
    compensation: 'Delete the post',
  });
  expect((await claimAndRun({ tool, input: {} }, context)).text).toContain('Outcome unknown');
});

test("a tool's failure goes to the model, and the store's does not", async () => {
  const throwing = (error: Error) => ({ tool: defineTool({ ...plain, run: () => Promise.reject(error) }), input: {} });

  expect(await claimAndRun(throwing(new Error('No route.')), contextFor('a'))).toEqual({
    text: 'No route.',
    isError: true,
  });
  await expect(claimAndRun(throwing(new StoreError('Disk full.')), contextFor('a'))).rejects.toThrow('Disk full.');
});

test.each(['', 'a'])(
  'a long result of emoji after %j is stored once and previewed in whole characters',
  async (lead) => {
    const context = contextFor('a');
    const whole = lead + '😀'.repeat(100_000);

    const { text } = await toResult({ text: whole }, 5000, context);
    await toResult({ text: 'another attempt '.repeat(1000) }, 5000, context);

    expect(fs.readFileSync(context.outputs.fileOf('a'), 'utf8')).toBe(whole);
    expect(text).toMatch(/^a?😀+\n\n\[Cut here.*\]\n\n😀+$/u);
    expect(await context.outputs.excerpt('a', 5000)).toBe(text);
  },
);

test("a tool's image is shrunk if it is too large, called what it is, and left out if it is none", async () => {
  const png = async (width: number) => (await plainImage(width, 90).png().toBuffer()).toString('base64');
  const small = await png(90);
  const media = [await png(9000), small, 'AAAA'].map((data) => ({ mediaType: 'image/gif', data }) as const);

  const result = await toResult({ text: 'Drawn.', media }, 5000, contextFor('a'));

  expect(result.text).toMatch(/^Drawn\.\n\[An image .*shown at 2000×20.*\]\n\[A damaged image\]$/);
  expect(result.media).toEqual([
    { mediaType: 'image/png', data: expect.not.stringContaining(media[0].data) },
    { mediaType: 'image/png', data: small },
  ]);
});
