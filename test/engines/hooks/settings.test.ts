import { matching, hookNameOf } from '../../../src/engines/hooks/hook';
import { hooksOf, ignoredHookKeys } from '../../../src/engines/hooks/settings';
import type { SettingsLayer } from '../../../src/platform/configuration/layer';
import { layer } from './bench';

const declaring = (command: string, matcher?: string, event = 'PreToolUse') => ({
  hooks: { [event]: [{ matcher, hooks: [{ type: 'command', command }] }] },
});
const commandsOf = (layers: SettingsLayer[]) => hooksOf(layers).hooks.map(({ handler }) => hookNameOf(handler));

test('hooks are plain JSON that name their file, and a repeat in a lower layer is dropped', () => {
  const { hooks, notices } = hooksOf([layer('project', declaring('a')), layer('user', declaring('a'))]);

  expect(hooks).toMatchObject([{ event: 'PreToolUse', source: 'project.json', handler: { command: 'a' } }]);
  expect(JSON.parse(JSON.stringify(hooks))).toEqual(hooks);
  expect(notices).toEqual([]);
});

test("an untrusted project's hooks are skipped and named, and do not displace the user's", () => {
  const { hooks, notices } = hooksOf([
    layer('project', declaring('./a.sh'), false),
    layer('user', declaring('./a.sh')),
  ]);

  expect(hooks.map(({ source }) => source)).toEqual(['user.json']);
  expect(notices).toEqual([expect.stringMatching(/project\.json \(PreToolUse: \.\/a\.sh\).*`longhaul trust`/)]);
});

const OFF = { disableAllHooks: true };
const ON = { disableAllHooks: false };
const ONLY = { allowManagedHooksOnly: true };

test.each([
  ['managed settings can disable every hook', { managed: OFF, project: ON }, true, []],
  ['a trusted project can disable all but managed hooks', { project: OFF }, true, ['managed']],
  ['an untrusted project can disable none', { project: OFF }, false, ['managed', 'user']],
  ['an untrusted project can enable none', { project: ON, user: OFF }, false, ['managed']],
  ['a higher layer overrides a lower one', { project: ON, user: OFF }, true, ['managed', 'project', 'user']],
  ['managed settings can allow only their own hooks', { managed: ONLY }, true, ['managed']],
  ['no other layer can', { project: ONLY }, true, ['managed', 'project', 'user']],
])('%s', (_, switches: Record<string, object>, isTrusted, expected) => {
  const layers = (['managed', 'project', 'user'] as const).map((scope) =>
    layer(scope, { ...declaring(scope), ...switches[scope] }, scope !== 'project' || isTrusted),
  );

  expect(commandsOf(layers)).toEqual(expected);
});

test('what Longhaul cannot run is named, and the rest is kept', () => {
  const Stop = [
    { hooks: [{ type: 'prompt' }, { type: 'command', command: 'a', if: 'Bash' }] },
    { hooks: [{ type: 'command', command: 'b', statusMessage: 'Checking' }] },
  ];
  const layers = [layer('user', { hooks: { Stop, TeammateIdle: 'any shape' } })];

  expect(commandsOf(layers)).toEqual(['b']);
  expect(ignoredHookKeys(layers[0])).toEqual([
    'hooks.Stop of type prompt',
    'hooks.Stop with "if"',
    'hooks.Stop.hooks.statusMessage',
    'hooks.TeammateIdle',
  ]);
});

test.each([
  [{ matcher: '(', hooks: [] }, /Stop\.0\.matcher: Invalid regular expression/],
  [{ type: 'command', command: 'a' }, /Stop\.0\.hooks: /],
  [{ hooks: [{ type: 'command' }] }, /hooks\.0\.command: /],
  [{ hooks: [{ command: 'a' }] }, /hooks\.0\.type: /],
  [{ hooks: [{ type: 'command', command: 'a', args: ['\0'] }] }, /args\.0: .*NUL/],
  [{ hooks: [{ type: 'command', command: 'a', if: 'Bash(git' }] }, /hooks\.0\.if: /],
  [{ hooks: [{ type: 'http', url: 'file:///a' }] }, /hooks\.0\.url: /],
])('the group %j is refused, by the name of its field', (group, problem) => {
  expect(() => hooksOf([layer('user', { hooks: { Stop: [group] } })])).toThrow(problem);
});

test.each([
  [undefined, 'Bash', true],
  ['*', 'Bash', true],
  ['Edit|Write', 'Write', true],
  ['Edit, Write', 'Write', true],
  ['Write', 'TodoWrite', false],
  ['bash', 'Bash', false],
  ['mcp__my-db__.*', 'mcp__my-db__query', true],
  ['Wr.te', 'TodoWrite', true],
  ['Task', 'Agent', true],
])('whether the matcher %j fits %s is %s', (matcher, tool, expected) => {
  const { hooks } = hooksOf([layer('user', declaring('a', matcher))]);

  expect(matching(hooks, 'PreToolUse', tool).length > 0).toBe(expected);
});

test('without a subject, every hook of the event matches, and no other', () => {
  const { hooks } = hooksOf([layer('user', declaring('a', 'Write'))]);

  expect([matching(hooks, 'PreToolUse'), matching(hooks, 'Stop')]).toEqual([hooks, []]);
});
