import fs from 'node:fs';
import { rounds } from '../../support/rig/script';
import { useRuntime } from '../../support/runtime';
import { scratch } from '../../support/scratch';

const runtime = useRuntime();

async function doctor(env = {}, cwd = scratch().dir) {
  const { stdout, code } = await runtime.rig.longhaul(['doctor', '--output-format', 'json'], { env, cwd }).ended;
  const lines = JSON.parse(stdout).checks.map(({ name, status, detail, mend }) => [
    name,
    `${status} ${detail} ${mend}`,
  ]);
  return { code, stdout, ...Object.fromEntries(lines) };
}

const like = (pattern: RegExp) => expect.stringMatching(pattern);

beforeEach(() => runtime.rig.model.play(rounds(), { described: { max_input_tokens: null, max_tokens: null } }));

test('a working installation passes without a request to the model, until its worker is killed', async () => {
  const ok = like(/^ok/);
  expect(await doctor()).toMatchObject({
    code: 0,
    settings: ok,
    key: ok,
    server: ok,
    worker: ok,
    git: ok,
    sandbox: ok,
  });
  expect(runtime.rig.model.requests).toEqual([]);

  await runtime.rig.worker.kill();
  const found = await doctor().finally(() => runtime.rig.startWorker());
  expect(found).toMatchObject({ code: 1, server: ok, worker: like(/^fail.*longhaul worker/) });
});

test('each fault is named with its cure, and a key is not shown even where an answer quotes it', async () => {
  const { dir } = scratch({ '.claude/settings.json': '{\n"permissions": }' });
  const found = await doctor({ ANTHROPIC_API_KEY: 'sk-wrong', TEMPORAL_NAMESPACE: 'sk-wrong', PATH: dir }, dir);

  expect(found).toMatchObject({
    code: 1,
    settings: like(/^fail.*settings\.json, line 2/),
    key: like(/^fail.*refused.*ANTHROPIC_API_KEY/),
    server: like(/^fail.*not found.*TEMPORAL_ADDRESS/),
    git: like(/^fail.*Install git/),
  });
  expect(found.stdout).not.toContain('sk-wrong');
});

test('a sandbox that does not work fails, unless the settings turn it off', async () => {
  const broken = scratch({ bwrap: '#!/bin/sh\necho No namespaces here. >&2; exit 1' });
  fs.chmodSync(broken.path('bwrap'), 0o755);
  const user = scratch({ '.claude/settings.json': '{ "sandbox": { "enabled": false } }' });
  const found = [{ PATH: scratch().dir }, { PATH: broken.dir }, { PATH: broken.dir, HOME: user.dir }];
  // The sandbox of macOS is not looked for on PATH.
  const [missing, failing] =
    process.platform === 'darwin' ? [/^ok/, /^ok/] : [/^warn.*installs it/s, /^fail.*No namespaces.*--no-sandbox/s];

  expect(await Promise.all(found.map(async (env) => (await doctor(env)).sandbox))).toEqual(
    [missing, failing, /^warn.*turn it off/].map(like),
  );
});

test('on a new machine doctor makes nothing, and init makes only a private home', async () => {
  const user = scratch();
  const repo = scratch({ 'CLAUDE.md': 'Be brief.', '.mcp.json': '{}', '.claude/skills/ship/SKILL.md': 'Ship it.' });
  const { TEMPORAL_CLI_PATH } = process.env;
  const env = { HOME: user.dir, LONGHAUL_HOME: user.path('state'), TEMPORAL_ADDRESS: '', TEMPORAL_CLI_PATH };
  const init = () => runtime.rig.longhaul(['init'], { env, cwd: repo.dir }).ended;

  expect(await doctor(env, repo.dir)).toMatchObject({ code: 0, server: like(/^warn.*longhaul up/) });
  expect(fs.readdirSync(user.dir)).toEqual([]);

  const { stdout } = await init();
  for (const part of [repo.path('CLAUDE.md'), 'ship', 'not trusted', '  longhaul trust'])
    expect(stdout).toContain(part);
  expect(fs.statSync(user.path('state')).mode & 0o777).toBe(0o700);
  expect(fs.readdirSync(repo.dir).sort()).toEqual(['.claude', '.mcp.json', 'CLAUDE.md']);
  expect(await init()).toMatchObject({ code: 0, stdout: stdout.replace(' (created)', '') });
});
