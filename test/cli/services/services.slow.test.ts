import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { Client, Connection } from '@temporalio/client';
import { GateCredentials } from '../../../src/cli/services/gate/credentials';
import { grpcGate } from '../../../src/cli/services/gate/main';
import { LOG_LIMIT_BYTES } from '../../../src/cli/services/service-registry';
import { namedServer, ownServer, runningServices } from '../../../src/cli/services/services';
import { queryServer } from '../../../src/client/connection';
import { identify, isRunning, type ProcessIdentity } from '../../../src/platform/processes/process-table';
import { text, wait } from '../../support/rig/script';
import { SCRIPTED_KEY } from '../../support/rig/scripted-model';
import { latch } from '../../support/runtime';
import { afterTest, scratch, until } from '../../support/scratch';
import { crash, installation, NO_KEY, ports } from './installation';

async function withClient<T>(address: string, use: (client: Client) => Promise<T>) {
  const connection = await Connection.connect({ address });
  return use(new Client({ connection })).finally(() => connection.close());
}

function successor(service: { running(): Promise<(ProcessIdentity & { ready: boolean }) | undefined> }, pid: number) {
  return until(`a successor to process ${pid}`, async () => {
    const record = await service.running();
    return record?.ready && record.pid !== pid;
  });
}

test('first runs at once start one set, which comes back at its address whatever is killed, until down ends it', async () => {
  const { longhaul, up, state, processes, registry, env } = await installation();

  const runs = await Promise.all([longhaul(['up']), longhaul(['up']), longhaul(['up'])]);

  const { manager, server, worker, address, uiUrl } = await state();
  for (const { stdout } of runs) for (const endpoint of [address, uiUrl]) expect(stdout).toContain(endpoint);
  expect(await processes()).toHaveLength(4);
  expect((await fetch(uiUrl)).status).toBe(403);
  const { config } = await withClient(address, (client) =>
    client.workflowService.describeNamespace({ namespace: 'default' }),
  );
  expect(Number(config?.workflowExecutionRetentionTtl?.seconds)).toBe(30 * 24 * 60 * 60);

  await crash(server.companion!);
  await successor(registry.server, server.pid);
  const second = await state();
  expect(second.address).toBe(address);
  expect(await processes()).toHaveLength(4);

  // The next service manager adopts the server and the worker, and watches them.
  await crash(manager);
  for (const caller of [NO_KEY, {}]) expect(await up(caller)).toMatchObject({ server: second.server, worker });
  await withClient(address, (client) => client.workflow.start('idle', { workflowId: 'kept', taskQueue: 'unserved' }));
  await Promise.all([crash(worker), crash(second.server)]);
  await successor(registry.worker, worker.pid);
  expect((await state()).address).toBe(address);
  const kept = await withClient(address, (client) => client.workflow.getHandle('kept').describe());
  expect(kept.status.name).toBe('RUNNING');
  expect(await processes()).toHaveLength(4);

  expect(await longhaul(['down'])).toMatchObject({ code: 0 });
  expect(await processes()).toEqual([]);
  expect(await runningServices(env)).toBeUndefined();
});

test('a new key or build replaces the worker, but not for a caller without a key or a command that only looks', async () => {
  const { up, longhaul, state, at, processes } = await installation();
  const keyless = await up(NO_KEY);

  const keyed = await up();
  expect(keyed.workerPid).not.toBe(keyless.workerPid);
  expect(await up()).toEqual(keyed);
  expect(await longhaul(['ls'], { OTEL_SERVICE_NAME: 'another' })).toMatchObject({ code: 0 });
  expect(await state()).toEqual(keyed);

  fs.writeFileSync(at('dist/build-id'), 'a later build');
  expect(await up(NO_KEY)).toEqual(keyed);
  const rebuilt = await up();
  expect(rebuilt.workerPid).not.toBe(keyed.workerPid);
  expect(rebuilt.server).toEqual(keyless.server);
  expect(await processes()).toHaveLength(4);

  // A worker without a key would end the sessions that wait for one.
  await longhaul(['down']);
  for (const command of ['ls', 'up'])
    expect(await longhaul([command], NO_KEY)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('ANTHROPIC_API_KEY'),
    });
  expect(await processes()).toEqual([]);
});

test("the services keep nothing of their caller's shell, and down signals no process that is not theirs", async () => {
  const { up, longhaul, at, read, env, beforeWorker, processes, filesWith } = await installation();
  const stranger = spawn('sleep', ['600']);
  afterTest(() => stranger.kill());
  const reused = JSON.stringify({ pid: stranger.pid, startedAt: 'before the reboot', ready: true, ports });
  for (const [name, content] of Object.entries({ keeper: reused, server: reused, worker: '{"pid":' }))
    fs.writeFileSync(at(`state/services/${name}.json`), content);
  expect(await runningServices(env)).toBeUndefined();
  expect(await longhaul(['down'])).toMatchObject({ code: 0 });
  beforeWorker(`
    const child = require('child_process').spawn('sleep', ['600'], { detached: true, stdio: 'ignore' });
    child.unref();
    const seen = { ...process.env, cwd: process.cwd(), detachedPid: child.pid };
    require('fs').writeFileSync(process.env.HOME + '/seen', JSON.stringify(seen));`);
  const spy = `#!/bin/sh\nenv > "$HOME/server-env"\nexec '${env.TEMPORAL_CLI_PATH}' "$@"`;
  fs.writeFileSync(at('temporal'), spy, { mode: 0o755 });
  const kept = { LANG: 'C', no_proxy: 'localhost', GITEA_TOKEN: 'for-the-worker' };
  const dropped = { PATH: `/venv/bin:${process.env.PATH}`, VIRTUAL_ENV: '/venv', NPM_TOKEN: 'private' };

  await up({ ...kept, ...dropped, TEMPORAL_CLI_PATH: at('temporal') });

  const seen = JSON.parse(read('seen'));
  const command = (await identify(seen.detachedPid))!;
  afterTest(() => crash(command));
  expect(seen).toMatchObject({ ...kept, ANTHROPIC_API_KEY: SCRIPTED_KEY, cwd: at('state/services') });
  expect(read('seen')).not.toMatch(/\/venv|NPM_TOKEN/);
  expect(read('server-env')).not.toMatch(/ANTHROPIC|GITEA/);
  expect((await processes()).join()).not.toContain(SCRIPTED_KEY);
  expect(filesWith(SCRIPTED_KEY)).toEqual([]);

  await longhaul(['down']);
  expect(await identify(stranger.pid!)).toBeDefined();
  expect(await isRunning(command)).toBe(true);
});

test('a server that takes the port is not believed, and ours moves and says where to, until a restart finds it free', async () => {
  const { up, longhaul, state, registry, processes, env } = await installation();
  const before = await up();
  const { port } = before.server.ports;
  const ask = (target) => queryServer(target, env, 10_000, ({ workflowService }) => workflowService.getSystemInfo({}));
  const target = await ownServer(env);
  await ask(target);
  const credentials = new GateCredentials(scratch().dir);
  await credentials.create();
  const squatter = grpcGate({ pair: credentials.pair, peerUser: async () => undefined, port: 0, sealing: undefined });
  afterTest(() => squatter.close());

  process.kill(before.manager.pid, 'SIGSTOP');
  afterTest(async () => (await isRunning(before.manager)) && process.kill(before.manager.pid, 'SIGCONT'));
  await crash(before.server);
  await until('the port', () => once(squatter.listen(port, '127.0.0.1'), 'listening').catch(() => false));

  await expect(ask(target)).rejects.toThrow(/certificate/);
  await expect(ask(await namedServer(`localhost:${port}`, env))).rejects.toThrow(/certificate/);
  expect((await namedServer(before.address, { ...env, TEMPORAL_TLS: 'false' })).connection.tls).toBe(false);

  process.kill(before.manager.pid, 'SIGCONT');
  await successor(registry.worker, before.worker.pid);
  const moved = await state();
  expect(moved.address).not.toBe(before.address);
  expect(moved.worker).toMatchObject({ address: moved.address, profile: { hasKey: true } });
  expect(await processes()).toHaveLength(4);
  for (const { stdout, stderr } of await Promise.all([longhaul(['up']), longhaul(['doctor'])])) {
    expect(stdout + stderr).toContain(`Another program has port ${port}`);
    expect(stdout + stderr).not.toContain(before.address);
  }

  await longhaul(['down']);
  await once(squatter.close(), 'close');
  expect((await up()).address).toBe(before.address);
});

test('a restart loses neither the answer in flight, which down waits for, nor the namespace, though its trial fails', async () => {
  const { longhaul, start, state, model, breakBubblewrap } = await installation();
  const answer = latch();
  model.play(() => [wait(() => answer.opened), text('Done.')]);
  await longhaul(['run', 'Go.', '--detach', '--session-id', 'kept', '--no-sandbox']);
  await until('the request', () => model.requests.length > 0);
  const { bubblewrap } = (await state()).server;

  const down = start(['down']);
  await until('the notice', () => down.output.stderr.includes('Waiting for the worker'));
  answer.open();
  expect(await down.ended).toMatchObject({ code: 0 });
  breakBubblewrap();

  expect(await longhaul(['attach', 'kept'])).toMatchObject({ code: 0, stdout: 'Done.\n' });
  expect(model.requests).toHaveLength(1);
  expect((await state()).server.bubblewrap).toBe(bubblewrap);
});

test('a server or a worker that cannot start fails up with its own words and its log, and leaves nothing running', async () => {
  const { longhaul, beforeWorker, registry, processes } = await installation();
  async function expectFailure(name: 'server' | 'worker', words: string) {
    const { code, stderr } = await longhaul(['up']);
    expect(code).toBe(1);
    for (const part of [`${name} could not start`, words, registry[name].log.file]) expect(stderr).toContain(part);
    expect(await processes()).toEqual([]);
  }

  fs.writeFileSync(registry.database, 'These bytes are no SQLite file. '.repeat(100));
  await expectFailure('server', 'not a database');

  fs.rmSync(registry.database);
  beforeWorker(`require('a-missing-module')`);
  await expectFailure('worker', "Cannot find module 'a-missing-module'");
});

test('the service manager replaces a deleted certificate, trims a full log, and ends all once the home is deleted', async () => {
  const { up, longhaul, state, at, registry, processes } = await installation();
  const before = await up();

  fs.rmSync(at('state/services/gate.pem'));
  expect(await longhaul(['ls'], NO_KEY)).toMatchObject({ code: 0 });
  const { server, worker } = await state();
  expect([await isRunning(before.server), await isRunning(before.worker)]).toEqual([false, false]);
  expect(worker).toMatchObject({ ready: true, certificate: server.certificate, profile: { hasKey: true } });

  const { file } = registry.worker.log;
  // It appears whole, or it might be trimmed in the middle of the write.
  fs.writeFileSync(`${file}.full`, `${'.'.repeat(2 * LOG_LIMIT_BYTES)}the latest line\n`);
  fs.renameSync(`${file}.full`, file);
  await until('a trimmed log', () => fs.statSync(file).size < LOG_LIMIT_BYTES);
  expect(fs.statSync(`${file}.1`).size).toBeLessThanOrEqual(LOG_LIMIT_BYTES);
  expect(fs.readFileSync(`${file}.1`, 'utf8').includes('the latest line')).toBe(true);

  fs.rmSync(registry.home, { recursive: true, maxRetries: 5 });
  await until('the services to end', async () => (await processes()).length === 0);
});
