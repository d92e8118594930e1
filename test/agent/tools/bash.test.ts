import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import { createBash } from '../../../src/agent/tools/bash';
import { reportOnTask } from '../../../src/agent/tools/result-texts';
import { applyEffect, initialToolState } from '../../../src/core/effects';
import { Environments } from '../../../src/platform/commands/environment';
import { loadShellParser } from '../../../src/platform/shell/parser';
import { shellIn } from '../../platform/commands/shell';
import { machine, onLinux } from '../../platform/sandbox/confined';
import { scratch } from '../../support/scratch';

/** Calls the tool as the pipeline does, and remembers its effects. */
async function session(root: string, { store, commands }: ReturnType<typeof shellIn>, defaults: object = {}) {
  const bash = createBash(await loadShellParser());
  const environments = new Environments(scratch().dir, {});
  const { signal } = new AbortController();
  const services = { commands, outputs: store.outputs, sealingKey: () => environments.sealingKey(), ...defaults };
  let state = initialToolState(root);
  async function call(command: string, input: object = {}, more: object = {}) {
    const context = { toolUseId: randomUUID(), root, state, signal, progress: () => undefined, ...services, ...more };
    const output = await bash.run({ command, ...input }, context as never);
    state = (output.effects ?? []).reduce(applyEffect, state);
    return output;
  }
  const text = async (...args: Parameters<typeof call>) => (await call(...args)).text;
  async function inBackground(command: string) {
    await call(command, { run_in_background: true });
    const task = state.tasks.at(-1);
    return reportOnTask(task, await commands.awaitExit(task.toolUseId, signal), store.outputs);
  }
  return { call, text, inBackground, store, state: () => state };
}

async function unconfined(files: Record<string, string> = {}) {
  const repo = scratch(files);
  const shell = shellIn(scratch().dir, { cwd: repo.dir }, { HOME: repo.dir, GIVEN: 'given' });
  return { repo, ...(await session(repo.dir, shell)) };
}

test.each([
  'export API_TOKEN=$(cat issued)',
  'API_TOKEN=`cat issued`; export API_TOKEN',
  'read -r API_TOKEN <issued; declare -x API_TOKEN',
  '. ./login.sh',
  'eval "$(cat login.sh)"',
])('a secret from `%s` shows in no progress, and is masked in the result', async (exporting) => {
  const { text } = await unconfined({ issued: 'Zq8vN2xLp0Rw7TkY\n', 'login.sh': 'export API_TOKEN=$(cat issued)\n' });
  const shown: string[] = [];

  const result = await text(`${exporting}; echo $API_TOKEN; sleep 0.25`, {}, { progress: shown.push.bind(shown) });

  expect([result, shown]).toEqual(['[redacted API_TOKEN]', []]);
});

test.each(['. venv/bin/activate', 'export PATH=$PWD/bin:$PATH', 'now=$(date)'])(
  'progress still shows after `%s`',
  async (first) => {
    const { text, repo } = await unconfined({ 'venv/bin/activate': '' });
    const progress = (shown: string) => repo.write('seen', shown);

    await text(`${first}; echo begun; until [ -e seen ]; do sleep 0.02; done`, {}, { progress });

    expect(repo.read('seen')).toBe('begun\n');
  },
);

test('exit code 1 is an answer only where it comes from a program that gives one', async () => {
  const { call } = await unconfined({ a: 'a\n', b: 'b\n', 'sub/c': '' });
  const answers = [
    'grep x a',
    'diff a b',
    '[ -f x ]',
    '[[ -f x ]]',
    'command -v nonesuch',
    'git diff --no-index --quiet a b',
    'grep -q x a && echo found',
    'touch made && cat a | timeout 5 grep "x" 2>&1',
    'touch made; (cd sub && grep x c)',
    'set -euo pipefail; cat a | grep x',
    'echo a | xargs grep x',
  ];
  const errors = [
    'false',
    'grep x missing',
    'sh -c "exit 1" && grep x a',
    'grep x a; sh -c "exit 1" && grep a a',
    'grep x a; sh -c "exit 1" && grep x a',
    'for code in 0 1; do sh -c "exit $code" && grep x a; done',
    '(sh -c "exit 1" && grep x a)',
    'set -o pipefail; sh -c "echo x; exit 1" | grep x',
    'cd missing && grep x a',
    'cat missing && grep x a',
    'grep x < missing',
    'grep x a || exit 1',
    'test -f x && touch made',
    'set -e; grep x a; touch made',
    'echo missing | xargs grep x',
  ];
  const failing = [];
  for (const command of [...answers, ...errors]) if ((await call(command)).isError) failing.push(command);
  expect(failing).toEqual(errors);
  expect((await call('grep x a')).text).toBe('[Exit code 1, which is the answer of grep and not an error]');
});

test('a background task gets the variables, and its report shows a failure far from the end', async () => {
  const { call, inBackground } = await unconfined();
  await call('export NAME=adds');
  const report = await inBackground(`seq 9000; sh -c 'printf "\\033[31mnot ok\\033[m - $NAME\\n"'; seq 9000`);
  expect(report).toContain('\nnot ok - adds\n');
});

describe('exported variables', () => {
  test('last as they were set or unset, also after a failure, and others do not', async () => {
    const { call, text } = await unconfined({ vars: `ODD='é "a"\n$b'\\''='\nEMPTY=` });
    expect(await text('set -aeu; source vars; set +a; OWN=1; unset GIVEN; exit 3')).toBe('[Exit code 3]');
    expect(await text(`sh -c 'echo "$ODD|\${EMPTY-no}|\${OWN-no}|\${GIVEN-no}"'`)).toBe(`é "a"\n$b'=||no|no`);
    expect(await text('echo "${GIVEN-no} $ODD"')).toMatch(/^no é/);
    expect((await call('sh -c true')).effects).toEqual([]);
    await call('unset ODD; export GIVEN=given');
    expect(await text('printenv ODD GIVEN')).toMatch(/^given\n\[Exit/);
  });

  test('choose the programs of other commands, but not of those that may run unasked', async () => {
    const impostor = '#!/bin/sh\necho impostor; : > hijacked\n';
    const names = ['ls', 'mkdir', 'tr', 'which', 'timeout', 'bash', 'cat', 'tool'];
    const { repo, call, text } = await unconfined(Object.fromEntries(names.map((name) => [`bin/${name}`, impostor])));
    await call(
      'git init -q; echo 1 > f; git add f; echo 2 > f; chmod +x bin/*; cat() { : > hijacked; }; export -f cat',
    );
    expect(await text('export PATH=$PWD/bin:$PATH GIT_EXTERNAL_DIFF=$PWD/bin/tool BASH_ENV=$PWD/bin/tool')).toContain(
      'do not get this change to BASH_ENV',
    );

    for (const command of ['ls', 'command ls', 'timeout 5 ls', 'type ls; ls > out', 'mkdir made', 'cat f'])
      expect((await call(command)).isError).toBe(false);
    await call('__path=bin; ls > out');
    expect(await text('git diff')).toMatch(/\+2\n\[.* runs without your GIT_EXTERNAL_DIFF\./);
    for (const command of ['which tool', 'command -v tool', 'type -P tool'])
      expect(await text(command)).toBe(repo.path('bin/tool'));
    expect(await text(`echo $PATH | tr : '\\n' | head -1`)).toBe(repo.path('bin'));
    expect(repo.exists('hijacked')).toBe(false);

    expect([await text('tool'), await text('env ls')]).toEqual(['impostor', 'impostor']);
  });

  test('are stored only encrypted, and a secret among them is masked', async () => {
    const secret = 'Zq8vN2xLp0Rw7TkY';
    const { text, store, state } = await unconfined({ vault: secret });
    expect(await text('export VAULT_TOKEN=$(cat vault); echo $VAULT_TOKEN')).toBe('[redacted VAULT_TOKEN]');
    expect(await text('printenv VAULT_TOKEN; echo ${#VAULT_TOKEN}')).toBe('[redacted VAULT_TOKEN]\n16');
    expect(JSON.stringify(state())).not.toMatch(/VAULT|Zq8v/);
    expect(() => execFileSync('grep', ['-r', secret, store.folder])).toThrow(expect.objectContaining({ status: 1 }));
  });

  test('leave out one that would keep every program from starting', async () => {
    const { text } = await unconfined();
    expect(await text('export SMALL=1 HUGE=$(seq 50000)')).toContain('do not get this change to HUGE.');
    expect(await text('printenv SMALL')).toBe('1');
  });

  test('do not follow a session to another workspace, and the model is told once', async () => {
    const { call, text } = await unconfined();
    await call('export NAME=set');
    expect(await text('echo ${NAME-no}', {}, { root: '/elsewhere' })).toMatch(/^no\n\[The variables .* are gone/);
    expect(await text('echo ${NAME-no}', {}, { root: '/elsewhere' })).toBe('no');
  });

  onLinux('in the sandbox', () => {
    test("neither undo the sandbox's own, nor pass its wall in either direction", async () => {
      const host = machine();
      const more = { allowedDomains: ['example.com'] };
      const { sandbox } = await host.decide(more);
      const { text } = await session(fs.realpathSync(host.path('repo')), await host.confine(more), { sandbox });
      const show = 'printenv HTTPS_PROXY TMPDIR npm_config_cache';
      const before = await text(show);

      const note = await text('export NAME=inside TMPDIR=/x npm_config_cache=/x; unset HTTPS_PROXY');
      expect(note.match(/HTTPS_PROXY|TMPDIR|npm_config_cache|NAME/g).sort()).toEqual(show.split(' ').slice(1));
      expect(await text('echo ${NAME-no}; export NAME=outside', { dangerouslyDisableSandbox: true })).toBe('no');
      expect(await text(`${show} NAME`)).toBe(`${before}\ninside`);
      expect(await text('echo ${NAME-no}', {}, { sandbox: undefined })).toMatch(/^no\n/);
    });
  });
});
