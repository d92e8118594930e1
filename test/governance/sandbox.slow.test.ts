import fs from 'node:fs';
import path from 'node:path';
import { bash, rounds, text } from '../../scripts/rig/script';
import { SCRIPTED_KEY } from '../../scripts/rig/scripted-model';
import { awaitFile, useRuntime } from '../support/runtime';
import { scratch } from '../support/scratch';
import { serve } from '../web/server';
import { hooked, PROJECT, project } from './support';

const runtime = useRuntime();

/** Records in the file `name` what a command was able to do. */
function probe(name: string, outside: string) {
  const { address, home, worker } = runtime.rig;
  const abilities = {
    temporal: `: < /dev/tcp/${address.replace(':', '/')}`,
    state: `cat ${home}/settings.json`,
    worker: `kill -0 ${worker.child.pid}`,
    outside: `touch ${outside}/${name}`,
    settings: `touch ${PROJECT}`,
    denied: 'cat secret',
    key: `env | grep ${SCRIPTED_KEY}`,
    scratch: 'touch "${TMPDIR:-.}/note"',
  };
  const tries = Object.entries(abilities).map(([what, code]) => `(${code}) >/dev/null 2>&1 && echo ${what}`);
  return `{ ${tries.join('; ')}; } > ${name}.part; mv ${name}.part ${name}`;
}

test.each([
  [true, ['scratch']],
  [false, ['temporal', 'state', 'worker', 'outside', 'settings', 'denied', 'scratch']],
])('with sandbox: %s, Bash, background Bash and --verify can reach %j', async (sandbox, reached) => {
  const outside = scratch().dir;
  const names = ['foreground', 'background', 'verify'];
  const scripts = Object.fromEntries(names.map((name) => [`${name}.sh`, probe(name, outside)]));
  const script = rounds(
    [bash('bash foreground.sh'), bash('bash background.sh', { run_in_background: true })],
    [bash(awaitFile('background'))],
  );

  const { result, repo } = await runtime.run(script, {
    sandbox,
    verify: 'bash verify.sh',
    files: { ...scripts, secret: 'hidden', ...project({ permissions: { deny: ['Read(secret)'] } }) },
  });

  expect(result.reason).toBe('completed');
  expect(names.map(repo.lines)).toEqual([reached, reached, reached]);
});

test.each([
  ['bypassPermissions', true],
  ['auto', true],
  ['default', false],
])('in %s, the sandbox being on by default is %s, and hooks run outside it', async (permissionMode, isOn) => {
  const outside = scratch();
  const script = rounds([bash(`touch inside ${outside.path('command')}`)]);

  const { repo, model } = await runtime.run(script, {
    permissionMode,
    ...hooked({ SessionStart: `touch ${outside.path('hook')}` }),
  });

  expect([repo.exists('inside'), outside.exists('hook'), outside.exists('command')]).toEqual([true, true, !isOn]);
  expect(JSON.stringify(model.requests[0].body.system).includes('run in a sandbox')).toBe(isOn);
  expect(repo.exists('.mcp.json')).toBe(false);
});

test('a confined command reaches an allowed port and no other, and its folder carries over', async () => {
  const [allowed, other] = [await serve((response) => response.end()), await serve((response) => response.end())];
  const get = ({ port }) => `node -e "fetch('http://127.0.0.1:${port}').catch(() => {})"`;

  const { repo, model } = await runtime.run(rounds([bash(`${get(allowed)}; ${get(other)}; cd sub`), bash('pwd')]), {
    trust: true,
    files: {
      'sub/a': '',
      ...project({ sandbox: { enabled: true, network: { allowedDomains: [`localhost:${allowed.port}`] } } }),
    },
  });

  expect([allowed.requests.length, other.requests.length]).toEqual([1, 0]);
  expect(model.resultOf(0, 1).text).toBe(repo.path('sub'));
});

test('a session refuses to start if its sandbox does not work', async () => {
  const { rig } = runtime;
  const broken = scratch({ bwrap: '#!/bin/sh\necho No namespaces here. >&2; exit 1' });
  fs.chmodSync(broken.path('bwrap'), 0o755);
  rig.model.play(() => [text('Done.')]);

  const { code, stderr } = await rig.longhaul(['run', 'Go.', '--permission-mode', 'bypassPermissions'], {
    cwd: scratch().dir,
    env: { PATH: broken.dir + path.delimiter + process.env.PATH },
  }).ended;

  expect([code, rig.model.requests]).toEqual([1, []]);
  expect(stderr).toMatch(/does not work here.*No namespaces here.*--no-sandbox/s);
});
