import { hasIgnoredFailure } from '../../../src/agent/checks/ignored-failure';
import { builtInTools, ToolRegistry } from '../../../src/agent/tools/tool-registry';

const INPUTS = { Bash: { command: 'false' }, Read: { file_path: 'a' }, Write: { file_path: 'a', content: '' } };

/** Each step is a round of calls, as `Tool status`, or the user's words. */
async function isIgnored(steps: (string[] | string)[], answer = 'Done.') {
  const parts = steps.map((step, turn) => {
    if (typeof step === 'string') return { kind: 'user', turn, text: step };
    const calls = step.map((one) => one.split(' '));
    const content = calls.map(([name]) => ({ type: 'tool_use', id: name, name, input: INPUTS[name] }));
    return { kind: 'round', turn, content, results: calls.map(([, status]) => ({ status })) };
  });
  const last = { kind: 'round', turn: steps.length, content: [{ type: 'text', text: answer }], results: [] };
  return hasIgnoredFailure({ parts: [...parts, last], turns: last.turn }, new ToolRegistry(await builtInTools()));
}

test.each([
  ['a command', [['Bash error']], true],
  ['a write beside one that worked', [['Write error', 'Write ok']], true],
  ['a call of no tool', [['Nonesuch error']], true],
  ['a call before a later round', [['Bash error'], ['Read ok']], false],
  ["a call before the user's message", [['Bash error'], 'Never mind.'], false],
  ['a read', [['Read error']], false],
  ['a denied call and what it cancelled', [['Bash denied', 'Write interrupted']], false],
])('the failure of %s: %j is ignored: %s', async (_, steps, expected) => {
  expect(await isIgnored(steps)).toBe(expected);
});

test.each([
  ['I fixed the failing test and the type error.', true],
  ['It no longer fails: 12 passed, 0 failed.', true],
  ['Two tests fail, both in sum.js.', false],
  ['The build failed on a missing header.', false],
  ['I couldn’t install it.', false],
])('after "%s" it is ignored: %s', async (answer, expected) => {
  expect(await isIgnored([['Bash error']], answer)).toBe(expected);
});
