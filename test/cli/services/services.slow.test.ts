import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import { Client, Connection } from '@temporalio/client';
import { LOG_LIMIT_BYTES } from '../../../src/cli/services/service-registry';
import { runningServices } from '../../../src/cli/services/services';
import { identify, isRunning, type ProcessIdentity } from '../../../src/platform/processes/process-identity';
import { afterTest, until } from '../../support/scratch';
import { crash, installation, KEY, ports } from './installation';

const NO_KEY = { ANTHROPIC_API_KEY: undefined };

async function withClient<T>(address: string, use: (client: Client) => Promise<T>) {
  const connection = await Connection.connect({ address });
  return use(new Client({ connection })).finally(() => connection.close());
}

function successor(post: { running(): Promise<(ProcessIdentity & { ready: boolean }) | undefined> }, pid: number) {
  return until(`a successor to process ${pid}`, async () => {
    const entry = await post.running();
    return entry?.ready && entry.pid !== pid;
  });
}

test('first runs at once start one set, with 30 days of retention and a Web UI, and down ends it', async () => {
  const { longhaul, state, processes, env } = installation();

  const runs = await Promise.all([longhaul('up'), longhaul('up'), longhaul('up')]);

  const { address, uiUrl } = await state();
  for (const { output } of runs) expect(output).toContain(address);
  for (const { output } of runs) expect(output).toContain(uiUrl);
  expect(await processes()).toHaveLength(4);
  expect((await fetch(uiUrl)).status).toBe(403);
  const { config } = await withClient(address, (client) =>
    client.workflowService.describeNamespace({ namespace: 'default' }),
  );
  expect(Number(config?.workflowExecutionRetentionTtl?.seconds)).toBe(30 * 24 * 60 * 60);

  expect(await longhaul('down')).toMatchObject({ ok: true });
  expect(await processes()).toEqual([]);
  expect(await runningServices(env)).toBeUndefined();
});

test('a killed worker and a killed server come back at the same address, with the workflows that they had', async () => {
  const { up, state, registry } = installation();
  const { server, worker, address } = await up();
  await withClient(address, (client) => client.workflow.start('idle', { workflowId: 'kept', taskQueue: 'unserved' }));

  await Promise.all([crash(worker), crash(server)]);
  await successor(registry.worker, worker.pid);

  expect((await state()).address).toBe(address);
  const kept = await withClient(address, (client) => client.workflow.getHandle('kept').describe());
  expect(kept.status.name).toBe('RUNNING');
});

test('a killed gate comes back at the same address, with a new server', async () => {
  const { up, state, registry, processes } = installation();
  const { server, address } = await up();

  await crash(server.companion!);
  await successor(registry.server, server.pid);

  expect((await state()).address).toBe(address);
  expect(await processes()).toHaveLength(4);
});

test('after the keeper is killed, the next up adopts the server and the worker and watches them again', async () => {
  const { up, registry, processes } = installation();
  const { keeper, server, worker } = await up();

  await crash(keeper);

  expect(await up(NO_KEY)).toMatchObject({ server, worker });
  expect(await up()).toMatchObject({ server, worker });
  await crash(worker);
  await successor(registry.worker, worker.pid);
  expect(await processes()).toHaveLength(4);
});

test('the worker is replaced when the key or the build changes, but never by a caller without a key', async () => {
  const { up, folder, processes } = installation();
  const keyless = await up(NO_KEY);

  const keyed = await up();
  expect(keyed.workerPid).not.toBe(keyless.workerPid);
  expect(await up()).toEqual(keyed);

  folder.write('dist/build-id', 'a later build');
  expect(await up(NO_KEY)).toEqual(keyed);
  const rebuilt = await up();
  expect(rebuilt.workerPid).not.toBe(keyed.workerPid);
  expect(rebuilt.server).toEqual(keyless.server);
  expect(await processes()).toHaveLength(4);
});

test('a command that only looks replaces no worker, and none starts a worker that would end waiting sessions', async () => {
  const { up, longhaul, state, processes } = installation();
  const exporting = await up({ OTEL_SERVICE_NAME: 'mine' });

  expect(await longhaul('ls')).toMatchObject({ ok: true });
  expect(await state()).toEqual(exporting);

  await longhaul('down');
  for (const command of ['ls', 'up'])
    expect(await longhaul(command, NO_KEY)).toEqual({
      ok: false,
      output: expect.stringContaining('ANTHROPIC_API_KEY'),
    });
  expect(await processes()).toEqual([]);
});

test("the worker keeps nothing of its caller's shell, and the key reaches only its environment", async () => {
  const { up, folder, beforeWorker, processes } = installation();
  beforeWorker(
    `require('fs').writeFileSync(process.env.HOME + '/seen', JSON.stringify({ ...process.env, cwd: process.cwd() }))`,
  );
  const temporal = folder.path('temporal');
  fs.writeFileSync(temporal, `#!/bin/sh\nenv > "$HOME/server-env"\nexec '${process.env.TEMPORAL_CLI_PATH}' "$@"`, {
    mode: 0o755,
  });
  const shell = {
    PATH: `/venv/bin:${process.env.PATH}`,
    VIRTUAL_ENV: '/venv',
    GITHUB_TOKEN: 'private',
    LANG: 'C',
    no_proxy: 'localhost',
  };

  await up({ ...shell, TEMPORAL_CLI_PATH: temporal });

  expect(JSON.parse(folder.read('seen'))).toMatchObject({
    ANTHROPIC_API_KEY: KEY,
    LANG: 'C',
    no_proxy: 'localhost',
    cwd: folder.path('state/services'),
  });
  expect(folder.read('seen')).not.toMatch(/\/venv|GITHUB_TOKEN/);
  expect(folder.read('server-env')).not.toContain('ANTHROPIC');
  expect((await processes()).join()).not.toContain(KEY);
  const files = fs
    .readdirSync(folder.path('state'), { recursive: true, encoding: 'utf8' })
    .map((name) => `state/${name}`);
  expect(files.filter((name) => fs.statSync(folder.path(name)).isFile() && folder.read(name).includes(KEY))).toEqual(
    [],
  );
});

test('down signals neither a stranger that a stale pid file names nor a command that the worker detached', async () => {
  const { up, longhaul, folder, env, beforeWorker } = installation();
  const stranger = spawn('sleep', ['120']);
  afterTest(() => stranger.kill());
  const reused = JSON.stringify({ pid: stranger.pid, startedAt: 'before the reboot', ready: true, ports });
  folder.write('state/services/keeper.json', reused);
  folder.write('state/services/server.json', reused);
  folder.write('state/services/worker.json', '{"pid":');
  beforeWorker(`
    const child = require('child_process').spawn('sleep', ['120'], { detached: true, stdio: 'ignore' });
    child.unref();
    require('fs').writeFileSync(process.env.HOME + '/pid', String(child.pid));`);

  expect(await runningServices(env)).toBeUndefined();
  expect(await longhaul('down')).toMatchObject({ ok: true });
  await up();
  const command = (await identify(Number(folder.read('pid'))))!;
  afterTest(() => crash(command));
  await longhaul('down');

  expect(await identify(stranger.pid!)).toBeDefined();
  expect(await isRunning(command)).toBe(true);
});

test('when another program takes the port, the server moves and the worker follows with its key', async () => {
  const { up, state, registry, processes } = installation();
  const before = await up();
  process.kill(before.keeper.pid, 'SIGSTOP');
  afterTest(async () => (await isRunning(before.keeper)) && process.kill(before.keeper.pid, 'SIGCONT'));
  await crash(before.server);
  const squatter = net.createServer((socket) => socket.destroy());
  afterTest(() => squatter.close());
  await until('the port', () =>
    once(squatter.listen(before.server.ports.port, '127.0.0.1'), 'listening').catch(() => false),
  );

  process.kill(before.keeper.pid, 'SIGCONT');
  await successor(registry.worker, before.worker.pid);

  const after = await state();
  expect(after.address).not.toBe(before.address);
  expect(after.worker).toMatchObject({ address: after.address, profile: { hasKey: true } });
  expect(await processes()).toHaveLength(4);
});

test('a server that cannot start fails up with its own words and its log, and leaves nothing running', async () => {
  const { longhaul, folder, registry, processes } = installation();
  folder.write('state/services/temporal.db', 'These bytes are no SQLite file. '.repeat(100));

  const { ok, output } = await longhaul('up');

  expect(ok).toBe(false);
  expect(output).toContain('server could not start');
  expect(output).toContain('not a database');
  expect(output).toContain(registry.server.log.file);
  expect(await processes()).toEqual([]);
});

test('a worker that cannot start fails up with its own words and its log, and leaves nothing running', async () => {
  const { longhaul, beforeWorker, registry, processes } = installation();
  beforeWorker(`require('a-missing-module')`);

  const { ok, output } = await longhaul('up');

  expect(ok).toBe(false);
  expect(output).toContain('worker could not start');
  expect(output).toContain("Cannot find module 'a-missing-module'");
  expect(output).toContain(registry.worker.log.file);
  expect(await processes()).toEqual([]);
});

test('the keeper trims a full log, and ends everything once LONGHAUL_HOME is deleted', async () => {
  const { up, registry, processes } = installation();
  await up();
  const { file } = registry.worker.log;

  // It appears whole, or the keeper might trim it in the middle of the write.
  fs.writeFileSync(`${file}.full`, `${'.'.repeat(2 * LOG_LIMIT_BYTES)}the latest line\n`);
  fs.renameSync(`${file}.full`, file);
  await until('a trimmed log', () => fs.statSync(file).size < LOG_LIMIT_BYTES);
  expect(fs.statSync(`${file}.1`).size).toBeLessThanOrEqual(LOG_LIMIT_BYTES);
  expect(fs.readFileSync(`${file}.1`, 'utf8').includes('the latest line')).toBe(true);

  fs.rmSync(registry.home, { recursive: true, maxRetries: 5 });
  await until('the services to end', async () => (await processes()).length === 0);
});
