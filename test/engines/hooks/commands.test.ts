import { variablesFromHooks } from '../../../src/engines/hooks/env-file';
import { stopHooks } from '../../../src/engines/hooks/fire';
import { until } from '../../support/scratch';
import { bench, prints } from './bench';

const waitFor = (name: string) => `until [ -e ${name} ]; do sleep 0.05; done`;

test('a hook reads its event on stdin, and leaves one record in the audit', async () => {
  const command = `cat > "$CLAUDE_PROJECT_DIR/seen"; ${prints({ systemMessage: 'Seen.' })}`;
  const { fire, folder, audit } = bench('PreToolUse', command);

  await fire();

  expect(JSON.parse(folder.read('seen'))).toEqual({
    session_id: 'test',
    transcript_path: '/transcript',
    cwd: folder.dir,
    permission_mode: 'default',
    hook_event_name: 'PreToolUse',
    tool_name: 'Bash',
    tool_input: { command: 'ls' },
    tool_use_id: 'toolu_1',
  });
  expect(audit).toMatchObject([
    { event: 'PreToolUse', source: 'user.json', hook: command, outcome: 'ok', message: 'Seen.' },
  ]);
});

test('args reach the program as they are, and so does the name of the project folder', async () => {
  const args = ['%s|', "it's", '$(touch m)', '', '*', '${CLAUDE_PROJECT_DIR}/a'];
  const { fire, folder } = bench('SessionStart', { command: 'printf', args });

  const { context } = await fire({ root: "/$& '`touch m`" });

  expect(context).toEqual(["it's|$(touch m)||*|/$& '`touch m`/a|"]);
  expect(folder.exists('m')).toBe(false);
});

test("a hook starts at the workspace's root while the session is inside a bare repository", async () => {
  const { fire, folder } = bench('SessionStart', 'pwd');
  for (const file of ['vendor/HEAD', 'vendor/refs/keep', 'src/a']) folder.write(file, '');

  expect((await fire({ cwd: folder.path('vendor/refs') })).context).toEqual([folder.dir]);
  expect((await fire({ cwd: folder.path('src'), key: 'other' })).context).toEqual([folder.path('src')]);
});

test('hooks run side by side', async () => {
  const { fire, audit } = bench('Stop', `touch a; ${waitFor('b')}`, `touch b; ${waitFor('a')}`);

  await fire();

  expect(audit.map(({ outcome }) => outcome)).toEqual(['ok', 'ok']);
});

test('a hook runs only if its condition holds, and once if several do', async () => {
  const when = (rule: string, word: string) => ({ command: `echo ${word} >> log`, if: rule });
  const { fire, folder } = bench('PreToolUse', when('Bash(rm *)', 'rm'), when('Bash(ls)', 'ls'), when('Bash', 'ls'));

  await fire({ meetsCondition: async (rule) => rule !== 'Bash(rm *)' });

  expect(folder.lines('log')).toEqual(['ls']);
});

test('the same key fires and audits nothing twice, and gives the same verdict', async () => {
  const { fire, folder, audit } = bench('Stop', 'echo x >> log; echo $RANDOM >&2; exit 2');

  expect(await fire()).toEqual(await fire());
  expect([folder.lines('log').length, audit.length]).toEqual([1, 1]);

  await fire({ key: 'another' });
  expect(folder.lines('log')).toHaveLength(2);
});

test('a retry attaches to the hook that an abandoned attempt left running, whatever its condition says by then', async () => {
  const command = `echo x >> log; ${waitFor('go')}; echo NO >&2; exit 2`;
  const { fire, folder } = bench('PreToolUse', { command, if: 'Bash' });
  const attempt = new AbortController();
  const abandoned = fire({ signal: attempt.signal });
  await until('the hook to start', () => folder.exists('log'));
  attempt.abort();
  await expect(abandoned).rejects.toThrow('aborted');

  folder.write('go', '');

  expect(await fire({ meetsCondition: async () => false })).toEqual({ block: 'NO', context: [] });
  expect(folder.lines('log')).toEqual(['x']);
});

test('an async hook is not waited for, and decides nothing', async () => {
  const { fire, folder, audit } = bench('PreToolUse', { command: `${waitFor('go')}; touch done; exit 2`, async: true });

  expect(await fire()).toEqual({ context: [] });
  expect(audit).toMatchObject([{ outcome: 'started' }]);
  folder.write('go', '');
  await until('the hook to finish', () => folder.exists('done'));
});

test.each([
  ['PreToolUse', true],
  ['Stop', false],
] as const)('an interrupt ends a running %s hook, and whether that blocks is %s', async (name, blocks) => {
  const { fire, folder, context, audit } = bench(name, 'touch started; sleep 60');
  const firing = fire();
  await until('the hook to start', () => folder.exists('started'));

  await stopHooks(context.key, context);

  expect((await firing).block !== undefined).toBe(blocks);
  expect(audit).toMatchObject([{ outcome: 'interrupted' }]);
});

test('an interrupt that comes first keeps the hooks from starting', async () => {
  const { fire, folder, context } = bench('PreToolUse', 'touch started');

  await stopHooks(context.key, context);

  expect((await fire()).block).toContain('interrupted');
  expect(folder.exists('started')).toBe(false);
});

test('a SessionStart hook sets variables through CLAUDE_ENV_FILE', async () => {
  const script = ['set -eu', 'export PATH="$PATH:/extra"', 'NOTE="a=b', 'c"', 'export EMPTY=', 'echo noise'].join('\n');
  const { fire, context } = bench('SessionStart', `echo '${script}' >> "$CLAUDE_ENV_FILE"`);
  expect(await variablesFromHooks('before', context)).toEqual({});

  await fire();

  expect(await variablesFromHooks('after', context)).toEqual({
    PATH: `${process.env.PATH}:/extra`,
    NOTE: 'a=b\nc',
    EMPTY: '',
  });
});
