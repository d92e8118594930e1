import fs from 'node:fs';
import { bench, type Name, prints, specific } from './bench';

const pre = (fields: object) => specific('PreToolUse', fields);
const ALLOW = pre({ permissionDecision: 'allow' });
const NOTHING = { context: [] };

test.each<[Name, object]>([
  ['UserPromptSubmit', { block: 'NO' }],
  ['PreToolUse', { block: 'NO' }],
  ['PreCompact', { block: 'NO' }],
  ['Stop', { block: 'NO' }],
  ['SubagentStop', { block: 'NO' }],
  ['PostToolUse', { context: ['NO'] }],
  ['PostToolUseFailure', { context: ['NO'] }],
  ['PermissionRequest', {}],
  ['SessionStart', {}],
  ['Notification', {}],
  ['SessionEnd', {}],
])('exit code 2 at %s gives %j', async (name, expected) => {
  const { fire, audit } = bench(name, 'echo ignored; echo NO >&2; exit 2');

  expect(await fire()).toEqual({ ...NOTHING, ...expected });
  expect(audit.map(({ message }) => message)).toEqual(['context' in expected ? undefined : 'NO']);
});

test.each<[Name, string, object]>([
  ['SessionStart', 'echo news', { context: ['news'] }],
  ['UserPromptSubmit', 'echo news', { context: ['news'] }],
  ['PreToolUse', 'echo news', {}],
  ['PreToolUse', pre({ permissionDecision: 'deny', permissionDecisionReason: 'NO' }), { block: 'NO' }],
  ['PreToolUse', `${pre({ permissionDecision: 'deny', permissionDecisionReason: 'NO' })}; exit 1`, { block: 'NO' }],
  ['PreToolUse', `${ALLOW}; echo NO >&2; exit 2`, { block: 'NO' }],
  ['PreToolUse', pre({ updatedInput: { command: 'pwd' } }), { updatedInput: { command: 'pwd' } }],
  [
    'PreToolUse',
    prints({ decision: 'approve', reason: 'Fine.' }),
    { permission: { behaviour: 'allow', reason: 'Fine.', source: 'user.json' } },
  ],
  [
    'PermissionRequest',
    specific('PermissionRequest', { decision: { behavior: 'allow', updatedInput: { a: 1 } } }),
    { permission: expect.objectContaining({ behaviour: 'allow' }), updatedInput: { a: 1 } },
  ],
  [
    'PermissionRequest',
    specific('PermissionRequest', { decision: { behavior: 'deny', message: 'NO' } }),
    { block: 'NO' },
  ],
  ['PermissionRequest', `${specific('PermissionRequest', { decision: { behavior: 'allow' } })}; exit 2`, {}],
  ['PostToolUse', specific('PostToolUse', { updatedToolOutput: '' }), { updatedOutput: '' }],
  ['PostToolUse', prints({ decision: 'block', reason: 'Lint.' }), { context: ['Lint.'] }],
  ['Stop', prints({ decision: 'block', reason: 'More.' }), { block: 'More.' }],
  ['Stop', prints({ continue: false, stopReason: 'Enough.' }), { stop: 'Enough.' }],
])('at %s, `%s` gives %j', async (name, command, expected) => {
  expect(await bench(name, command).fire()).toEqual({ ...NOTHING, ...expected });
});

test.each<[Name, string, string]>([
  ['Notification', prints({ continue: false }), 'stop the agent'],
  ['SessionEnd', specific('SessionEnd', { additionalContext: 'a' }), 'add context'],
  ['SessionStart', prints({ decision: 'block' }), 'block'],
  ['PostToolUse', specific('PostToolUse', { updatedInput: {} }), 'rewrite an input'],
  ['Stop', specific('Stop', { permissionDecision: 'allow' }), 'decide a permission'],
])('what a %s hook asks beyond its tier is dropped, and audited', async (name, command, phrase) => {
  const { fire, audit } = bench(name, command);

  expect(await fire()).toEqual(NOTHING);
  expect(audit).toMatchObject([{ effects: [], message: `Ignored: a ${name} hook cannot ${phrase}.` }]);
});

test.each([
  [{ command: 'echo oops >&2; exit 1' }, 'exited with code 1: oops'],
  [{ command: './missing.sh' }, 'exited with code 127'],
  [{ command: 'sleep 60', timeout: 0.2 }, 'within 0.2 s'],
  [{ command: 'echo "{ torn"' }, 'output is not valid'],
  [{ command: pre({ permissionDecision: 'maybe' }) }, 'hookSpecificOutput.permissionDecision'],
  [{ command: specific('Stop', { permissionDecision: 'allow' }) }, 'must be PreToolUse'],
])('the failure of %j blocks only with onFailure', async (handler, cause) => {
  const lenient = bench('PreToolUse', { ...handler, onFailure: 'continue' });

  expect(await lenient.fire()).toEqual(NOTHING);
  expect(lenient.audit).toMatchObject([{ outcome: 'failed', message: expect.stringContaining(cause) }]);
  expect((await bench('PreToolUse', { ...handler, onFailure: 'block' }).fire()).block).toContain(cause);
});

test.each([
  [{ command: './missing.sh' }, 'exited with code 127'],
  [{ command: 'touch guard; ./guard' }, 'exited with code 126'],
  [{ command: './missing.sh', args: ['a'] }, 'missing.sh'],
  [{ command: `${process.execPath} missing.js` }, 'Cannot find module'],
  [{ command: 'kill -9 $$' }, 'failed'],
  [{ command: `${ALLOW}; sh -c 'kill $$'` }, 'exited with code 143'],
  [{ command: 'sleep 60', timeout: 0.2 }, 'within 0.2 s'],
  [{ command: pre({ permissionDecision: 'Deny' }) }, 'output is not valid'],
])('a guard that gives no answer makes the call ask, whatever another hook allows: %j', async (handler, cause) => {
  const { permission } = await bench('PreToolUse', ALLOW, handler).fire();

  expect(permission).toMatchObject({ behaviour: 'ask', reason: expect.stringContaining(cause) });
});

test('a guard that is killed after it has denied the call still denies it', async () => {
  const command = `${pre({ permissionDecision: 'deny', permissionDecisionReason: 'NO' })}; sh -c 'kill $$'`;

  expect((await bench('PreToolUse', command).fire()).block).toBe('NO');
});

test.each<[Name, string]>([
  ['PreToolUse', 'exit 1'],
  ['PostToolUse', './missing.sh'],
  ['UserPromptSubmit', './missing.sh'],
  ['Stop', './missing.sh'],
])('the session goes on after the %s hook `%s`', async (name, command) => {
  expect(await bench(name, command).fire()).toEqual(NOTHING);
});

test('a block beats an ask, which beats an allow, and all context is kept', async () => {
  const ask = pre({ permissionDecision: 'defer', additionalContext: 'a' });

  expect((await bench('PreToolUse', ALLOW, ask).fire()).permission?.behaviour).toBe('ask');
  expect(await bench('PreToolUse', ALLOW, ask, 'echo NO >&2; exit 2').fire()).toEqual({ block: 'NO', context: ['a'] });
});

test("the first rewrite in the settings wins, and another hook's allow does not cover it", async () => {
  const { fire, audit } = bench(
    'PreToolUse',
    `sleep 0.3; ${pre({ updatedInput: { command: 'first' } })}`,
    pre({ permissionDecision: 'allow', updatedInput: { command: 'second' } }),
    ALLOW,
  );

  expect(await fire()).toEqual({ ...NOTHING, updatedInput: { command: 'first' } });
  expect(audit[1]?.message).toBe('Ignored: an earlier hook was first to rewrite an input.');
});

test('text over 10,000 characters is cut, and says where the rest is', async () => {
  const { context } = await bench('SessionStart', "printf '😀%.0s' {1..6000}").fire();
  const [text = ''] = context;

  expect([text.length < 10_000, text.isWellFormed()]).toEqual([true, true]);
  expect(fs.readFileSync(/Grep (\S+) for/.exec(text)?.[1] ?? '', 'utf8')).toBe('😀'.repeat(6000));
});

test('a rewritten input is not cut', async () => {
  const updatedInput = { content: 'a'.repeat(50_000) };

  expect(await bench('PreToolUse', pre({ updatedInput })).fire()).toEqual({ ...NOTHING, updatedInput });
});
