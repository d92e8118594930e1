import { spawn } from 'node:child_process';
import { text } from 'node:stream/consumers';
import { parseOrExplain } from '../../src/core/parse';
import { sessionInputSchema } from '../../src/core/session-input';
import { LONGHAUL, Program } from '../support/rig/program';
import { rounds } from '../support/rig/script';
import { useRuntime } from '../support/runtime';
import { afterTest, scratch, until } from '../support/scratch';
import { holds, limitOn } from './table';

const PROMPT = 'A prompt, a message or the text of a flag';
const INPUT = "A message, or all of a session's input, as JSON";
const runtime = useRuntime();
const ROOMY = {
  models: { roomy: { contextWindow: 5_000_000, prices: { input: 0, output: 0 } } },
  model: 'roomy',
  context: { maxTokens: 5_000_000 },
};

const parse = (input: object) => parseOrExplain(sessionInputSchema, input, 'The input');

/** An input that takes `bytes` as JSON, in two texts that are each within their own limit. */
function inputOf(bytes: number, rest: object) {
  const input = { ...rest, prompt: '語'.repeat(limitOn(PROMPT).most), appendSystemPrompt: '' };
  return { ...input, appendSystemPrompt: 'a'.repeat(bytes - Buffer.byteLength(JSON.stringify(input))) };
}

holds(PROMPT, /prompt: is over/, (size) => parse({ cwd: '/', prompt: 'a'.repeat(size) }));
holds(PROMPT, /allowedTools\.0: is over/, (size) => parse({ resume: 'a', allowedTools: 'a'.repeat(size) }));
holds(INPUT, /its fields are over/, (size) => parse(inputOf(size, { cwd: '/' })));

test('the largest input gets through Temporal to the model', async () => {
  const { prompt, appendSystemPrompt } = inputOf(limitOn(INPUT).most - 300, {});
  const scenario = { prompt, appendSystemPrompt, settings: ROOMY, api: { window: 5_000_000 } };

  const { result, model } = await runtime.run(rounds(), scenario);

  expect(result).toMatchObject({ reason: 'completed', result: 'Done.' });
  expect(model.requests[0].shown.includes(prompt)).toBe(true);
});

test('a message is refused before it is sent, also if only its JSON is too large', async () => {
  const session = runtime.rig.client.attach('any');
  await expect(session.send('a'.repeat(limitOn(PROMPT).most + 1))).rejects.toThrow(limitOn(PROMPT).figure);
  await expect(session.send('\u001b'.repeat(limitOn(PROMPT).most))).rejects.toThrow(limitOn(INPUT).figure);
});

describe('stdin', () => {
  /** Without a key, a task that is accepted gets as far as asking for one. */
  const keyless = () => ({ cwd: scratch().dir, env: { PATH: process.env.PATH, HOME: scratch().dir } });
  const piped = (source: string, args: string[]) =>
    new Program('sh', ['-c', `${source} | "$0" "$@"`, process.execPath, LONGHAUL, ...args], keyless()).ended;

  test('the longest task is taken, even in characters of three bytes', async () => {
    const stdin = `\uFEFF${'語'.repeat(limitOn(PROMPT).most)}`;
    const { stderr } = await new Program(process.execPath, [LONGHAUL, 'run'], { ...keyless(), stdin }).ended;
    expect(stderr).toContain('ANTHROPIC_API_KEY');
  });

  test.each([[['run']], [['-p', 'Explain this.']]])('a task without end is refused by %j', async (args) => {
    const stderr = expect.stringContaining(`stdin is over ${limitOn(PROMPT).figure} characters`);
    expect(await piped('yes', args)).toMatchObject({ code: 1, stderr });
  });

  test('a pipe that stays open is pointed out, and its task is still taken', async () => {
    const child = spawn(process.execPath, [LONGHAUL, 'run'], keyless());
    afterTest(() => child.kill());
    await until('the reminder', () => String(child.stderr.read()).includes('Waiting for the task on stdin'));
    child.stdin.end('Go.');
    expect(await text(child.stderr)).toMatch(/Set ANTHROPIC_API_KEY.* in this shell/);
  });
});
