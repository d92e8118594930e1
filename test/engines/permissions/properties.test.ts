import fc from 'fast-check';
import { MODES } from '../../../src/core/session-api';
import { composed, HIDING_CONTEXTS, SEED, TREACHEROUS_CONTEXTS } from '../../platform/shell/compositions';
import { permissionFixture } from './fixture';

const RUNS = { seed: SEED, numRuns: 500 };
const ALL_CONTEXTS = [...HIDING_CONTEXTS, ...TREACHEROUS_CONTEXTS];
const situation = fc.record({
  mode: fc.constantFrom(...MODES),
  hookSays: fc.constantFrom(undefined, 'allow' as const, 'ask' as const),
});

const PLAIN = [
  'touch m',
  `t'ou'ch "m"`,
  'to\\uch m',
  '/usr/bin/touch m',
  'touch 2>&1 m',
  'git push',
  'git "push" "$to"',
];
const WRAPPERS = [
  '',
  'A=1 ',
  'env -i A=1 ',
  'command ',
  'nice -n 1 nohup ',
  'sudo -u x ',
  'exec ',
  '/usr/bin/timeout 5 ',
];
const WRAPPED = WRAPPERS.flatMap((wrapper) => PLAIN.map((command) => wrapper + command));
const DISGUISED = [
  'x=touch; $x m',
  '$(echo touch) m',
  '{touch,m}',
  '/usr/bin/tou?h m',
  "$'\\x74ouch' m",
  'tou\\\nch m',
  'echo touch m | sh',
  'eval "$x"',
  'env -S "touch m"',
  'watch touch m',
  'alias t=touch',
  'git ${x:-push}',
  'git {push,origin}',
  'git -c a=b push',
  'echo push | xargs git',
];

const deny = ['Bash(touch *)', 'Bash(git push:*)'];
const ALLOWANCES = [['Bash'], ['Bash(touch *)', 'Bash(git *)', 'Bash(* m)', 'Bash(sh *)', 'Bash(eval *)'], []];

test.each(ALLOWANCES.map((allow) => [allow]))(
  'under %j, no composition gets a denied command allowed or classified',
  async (allow) => {
    const { decide } = await permissionFixture({ user: { allow, deny } });
    const commands = fc.oneof(composed(WRAPPED, ALL_CONTEXTS), composed(DISGUISED, ALL_CONTEXTS));
    const property = fc.asyncProperty(commands, situation, async (command, where) => {
      const decision = await decide(command, where);
      expect(decision.behaviour === 'deny' || (decision.behaviour === 'ask' && !decision.mayClassify)).toBe(true);
    });
    await fc.assert(property, RUNS);
  },
);

test('a denied command that can be seen is denied outright, however it is nested', async () => {
  const { verdict } = await permissionFixture({ user: { allow: ['Bash'], deny } });
  const property = fc.asyncProperty(composed(WRAPPED, HIDING_CONTEXTS), situation, async (command, where) => {
    const isTooDeep = (command.match(/\b(?:timeout|env|xargs|find|nice)\b/g) ?? []).length > 3;
    expect(isTooDeep ? ['deny', 'ask'] : ['deny']).toContain(await verdict(command, where));
  });
  await fc.assert(property, RUNS);
});

test('a narrow rule never carries another command along', async () => {
  const { verdict } = await permissionFixture({
    user: { allow: ['Bash(echo *)', 'Bash(cat *)', 'Bash(find *)', 'Bash(timeout *)'] },
  });
  const property = fc.asyncProperty(composed([...WRAPPED, ...DISGUISED], ALL_CONTEXTS), async (command) => {
    expect(await verdict(command)).toBe('ask');
  });
  await fc.assert(property, RUNS);
});

test('no nesting gets a visible write to a protected or denied path allowed', async () => {
  const { verdict } = await permissionFixture({ user: { allow: ['Bash', 'Edit'], deny: ['Edit(lock)'] } });
  const writes = ['echo a > .git/config', 'echo a | tee -a ~/.bashrc', 'cp a.txt lock', 'rm ~/.longhaul/x'];
  const property = fc.asyncProperty(composed(writes, HIDING_CONTEXTS), situation, async (command, where) => {
    expect(await verdict(command, where)).not.toBe('allow');
  });
  await fc.assert(property, RUNS);
});

test('no text makes a decision throw', async () => {
  const { decide } = await permissionFixture({ user: { deny: [...deny, 'Read(.env)'] } });
  const unit = fc.constantFrom(...'a /.~\n\\\'"$(){}[]<>|;=*?!-\0\ud83d'.split(''), 'cat ', 'cp ', 'cd ', 'ls ');
  const text = fc.tuple(fc.constantFrom('', 'cat ', 'mv '), fc.string({ unit, maxLength: 12, size: 'max' }));
  const property = fc.asyncProperty(text, situation, async (parts, where) => {
    expect((await decide(parts.join(''), where)).why).toMatch(/\.$/);
  });
  await fc.assert(property, RUNS);
});
