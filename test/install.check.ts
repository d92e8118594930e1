// `npm run test:install`. It installs the last commit, and needs the npm registry.
import fs from 'node:fs';
import path from 'node:path';
import { pathToFileURL } from 'node:url';
import { ports } from './cli/services/installation';
import { blocksOf, ROOT } from './docs/pages';
import { createBrokenRepository } from './support/rig/broken-repository';
import { Program } from './support/rig/program';
import { sealedEnvironment } from './support/rig/rig';
import { bash, call, rounds, text } from './support/rig/script';
import { ScriptedModel } from './support/rig/scripted-model';
import { afterTest, scratch } from './support/scratch';

jest.setTimeout(20 * 60_000);

/** Npm needs the user's own registry, proxy and cache. */
const NPM_ENV = Object.fromEntries(
  Object.entries(process.env).filter(([name]) =>
    /^(PATH|HOME|NODE_EXTRA_CA_CERTS|npm_config_(registry|cache|cafile|nodedir|userconfig)|\w+_proxy)$/i.test(name),
  ),
);

async function run(cwd: string, env: object, command: string, ...args: string[]) {
  const { code, stdout, stderr } = await new Program(command, args, { cwd, env }).ended;
  if (code !== 0) throw new Error(`${command} ${args.join(' ')} ended with ${code}:\n${stdout}${stderr}`);
  return stdout;
}

async function tarball() {
  const { dir } = scratch();
  await run(dir, NPM_ENV, 'git', 'clone', '--quiet', ROOT, '.');
  return path.join(dir, (await run(dir, NPM_ENV, 'npm', 'pack', '--silent')).trim());
}

test.each([
  ['a tarball', tarball],
  ['a git URL', () => `git+${pathToFileURL(ROOT).href}`],
])('installed from %s, the command and the library each run a session', async (_, source) => {
  const [client, worker] = blocksOf('docs/guides/library.md', 'js');
  const app = scratch({
    'package.json': '{ "private": true }',
    'client.mjs': client,
    'typed.mts': `${client}\n// @ts-expect-error\nawait session.send(1);\n`,
    'worker.mts': worker,
    '.longhaul/services/server.json': JSON.stringify({ pid: process.pid, ports }),
  });
  await run(app.dir, NPM_ENV, 'npm', 'install', '--no-audit', '--no-fund', await source());
  const model = await ScriptedModel.start();
  const env = { ...sealedEnvironment(app.dir, model), TEMPORAL_CLI_PATH: process.env.TEMPORAL_CLI_PATH };
  const repo = createBrokenRepository(app.dir);
  app.write('repository/package.json', '{ "scripts": { "test": "node test.js" } }');
  const longhaul = (...args: string[]) => run(repo, env, app.path('node_modules/.bin/longhaul'), ...args);
  afterTest(() => longhaul('down').finally(() => model.close()));

  const edit = { file_path: 'average.js', old_string: '(numbers.length + 1)', new_string: 'numbers.length' };
  model.play(rounds([call('Read', { file_path: 'average.js' })], [bash('touch refused')], [call('Edit', edit)]));
  expect(await run(repo, env, process.execPath, app.path('client.mjs'))).toMatch(/^completed /);
  expect(model.resultOf(1).text).toContain('Only edits, please.');

  model.play(rounds([call('Grep', { pattern: 'passed' }), bash('node test.js')], [text('It passes.')]));
  expect(await longhaul('run', 'Test it', '--allowedTools', 'Bash(node *)')).toBe('It passes.\n');
  expect(model.requests.at(-1).shown).toMatch(/test\.js.*1 test passed/);

  const types = ['--types', 'node', '--typeRoots', path.join(ROOT, 'node_modules/@types')];
  const checks = ['--noEmit', '--strict', '--skipLibCheck', '--module', 'nodenext', '--target', 'esnext', ...types];
  await run(app.dir, NPM_ENV, path.join(ROOT, 'node_modules/.bin/tsc'), ...checks, 'typed.mts', 'worker.mts');
  expect(fs.existsSync(app.path('node_modules/longhaul/dist/test'))).toBe(false);
});
