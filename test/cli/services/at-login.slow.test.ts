import fs from 'node:fs';
import path from 'node:path';
import { unitFor } from '../../../src/cli/services/at-login';
import { ServiceRegistry } from '../../../src/cli/services/service-registry';
import { LONGHAUL, Program } from '../../support/rig/program';
import { sealedEnvironment } from '../../support/rig/rig';
import { bash, text, wait } from '../../support/rig/script';
import { SCRIPTED_KEY, ScriptedModel } from '../../support/rig/scripted-model';
import { afterTest, scratch, until } from '../../support/scratch';
import { crash, ports } from './installation';

const AWKWARD = `it's "%h" $HOME & <b>`;

/** The command of a unit, by the rules of systemd.service(5) or of XML. What they would expand comes out as `?`. */
function commandIn(unit: string) {
  if (unit.startsWith('<?xml')) {
    const strings = [...unit.slice(unit.indexOf('<array>')).matchAll(/<string>([^<]*)<\/string>/g)];
    return strings.map(([, word]) =>
      word.replace(/&(?:#(\d+);)?/g, (_, code) => (code ? String.fromCharCode(code) : '?')),
    );
  }
  const words = [...(/^ExecStart=(.*)$/m.exec(unit)?.[1] ?? '').matchAll(/"((?:[^"\\]|\\.)*)"/g)];
  return words.map(([, word]) => word.replace(/\\(.)|(%)%|(\$)\$|[%$]/g, (_, a, b, c) => a ?? b ?? c ?? '?'));
}

async function machine() {
  const model = await ScriptedModel.start();
  afterTest(() => model.close());
  const user = scratch({ [`${AWKWARD}/services/server.json`]: JSON.stringify({ pid: process.pid, ports }) });
  const repo = scratch();
  const { TEMPORAL_CLI_PATH } = process.env;
  const env = { ...sealedEnvironment(user.dir, model), LONGHAUL_HOME: user.path(AWKWARD), TEMPORAL_CLI_PATH };
  const longhaul = (args: string[], more = {}) =>
    new Program(process.execPath, [LONGHAUL, ...args], { cwd: repo.dir, env: { ...env, ...more } }).ended;
  afterTest(() => longhaul(['down']));
  const holdersOfKey = () =>
    fs
      .readdirSync(user.dir, { recursive: true, encoding: 'utf8' })
      .map(user.path)
      .filter((file) => fs.statSync(file).isFile() && fs.readFileSync(file).includes(SCRIPTED_KEY));
  return { model, user, repo, env, longhaul, holdersOfKey, unit: unitFor(env) };
}

test("after everything is killed, the unit's command alone makes a session go on", async () => {
  const { model, user, repo, env, longhaul, holdersOfKey, unit } = await machine();
  model.play(({ round, nth }) => {
    if (round === 1 && nth === 1) return [wait(() => new Promise(() => {}))];
    return [round < 2 ? bash(`echo ${round} >> log`) : text('Done.')];
  });
  const installed = await longhaul(['up', '--at-login']);
  expect(installed).toMatchObject({ code: 0, stdout: expect.stringContaining('key is now on disk') });
  expect(holdersOfKey().map((file) => [path.basename(file), fs.statSync(file).mode & 0o777])).toEqual([
    ['login-environment.json', 0o600],
  ]);
  await longhaul(['run', 'Work.', '--allowedTools', 'Bash', '--detach']);
  await until('the second request', () => model.requests.some(({ round }) => round === 1));
  const { manager, worker, server } = new ServiceRegistry(env);
  for (const service of [manager, worker, server]) await crash(await service.running());

  const [program, ...args] = commandIn(fs.readFileSync(unit.link ?? unit.file, 'utf8'));
  expect(await new Program(program, args, { cwd: '/', env: { HOME: user.dir } }).ended).toMatchObject({ code: 0 });

  await until('the session to go on', () => model.requests.some(({ round }) => round === 2));
  expect(repo.lines('log')).toEqual(['0', '1']);
  expect((await longhaul(['doctor'], { ANTHROPIC_API_KEY: '' })).stdout).toMatch(/ok +key.*ok +worker.*ok +login/s);
  expect((await longhaul(['doctor'], { ANTHROPIC_API_KEY: 'rotated' })).stdout).toMatch(/warn +login/);

  expect(await longhaul(['down', '--at-login'])).toMatchObject({ code: 0 });
  expect(holdersOfKey()).toEqual([]);
  expect(fs.readdirSync(path.dirname(unit.link ?? unit.file))).toEqual([]);
  expect(fs.existsSync(unit.file)).toBe(false);
});

test('a unit that could not work is refused before anything starts', async () => {
  const { longhaul, user, unit, env } = await machine();
  const refusal = async (more: object) => (await longhaul(['up', '--at-login'], more)).stderr;

  expect(await refusal({ ANTHROPIC_API_KEY: '' })).toContain('Set ANTHROPIC_API_KEY');
  expect(await refusal({ TEMPORAL_ADDRESS: 'elsewhere.invalid:7233' })).toContain('longhaul worker');
  expect(await refusal({ LONGHAUL_HOME: user.path('a\nExecStartPre=b') })).toContain('control character');
  expect([fs.existsSync(unit.file), await new ServiceRegistry(env).manager.running()]).toEqual([false, undefined]);
});

test('a launchd agent keeps a path as text, and each home has its own', () => {
  const [one, other] = ['/one', '/other'].map((home) => unitFor({ HOME: '/user', LONGHAUL_HOME: home }, 'darwin'));

  expect(commandIn(one.render({ command: ['/node', AWKWARD], needs: '/file' }))).toEqual(['/node', AWKWARD]);
  expect(one.file).not.toBe(other.file);
});
