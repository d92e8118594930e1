import { once } from 'node:events';
import fs from 'node:fs';
import { Connection } from '@temporalio/client';
import { GateCredentials } from '../../../src/cli/services/gate/credentials';
import { grpcGate } from '../../../src/cli/services/gate/main';
import { prepareServer } from '../../../src/cli/services/readiness';
import { serverArguments } from '../../../src/cli/services/server';
import { namedServer, ownServer } from '../../../src/cli/services/services';
import { asking } from '../../../src/client/connection';
import { succeeds } from '../../../src/core/errors';
import { isRunning } from '../../../src/platform/processes/process-identity';
import { Program } from '../../support/rig/program';
import { call, rounds, text } from '../../support/rig/script';
import { sparePort } from '../../support/rig/spare-port';
import { afterTest, scratch, until } from '../../support/scratch';
import { installation, installationWithModel } from './installation';
import {
  asAnotherUser,
  cookieFrom,
  describeAsRoot,
  describeOnLinux,
  hasIpv6,
  linkIn,
  listenersOf,
  send,
  statusForAnotherUser,
} from './visitors';

const SESSION = ['--type', 'agentSession', '--task-queue', 'longhaul'];
const inputOf = (prompt: string, cwd: string, sandbox = false) => ['--input', JSON.stringify({ prompt, cwd, sandbox })];

describeOnLinux('in a network namespace', () => {
  test("the gate's two ports and the worker's health are all that is open, and no page can use them", async () => {
    const { cli, state, folder } = await installationWithModel();
    const health = `127.0.0.1:${await sparePort()}`;
    const link = linkIn((await cli(['up'], { LONGHAUL_HEALTH_ADDRESS: health })).stdout);
    const { keeper, server, worker, address, uiUrl } = await state();
    const cookie = await cookieFrom(link);
    const list = `${uiUrl}/api/v1/namespaces/default/workflows`;
    const statusOf = async (url: string, headers = {}) => (await send(url, { headers })).status;

    const onIpv6 = hasIpv6 ? [server.ports.port, server.ports.uiPort].map((port) => `[::1]:${port}`) : [];
    for (const host of onIpv6.slice(1)) expect(await statusOf(`http://${host}/`, { cookie })).toBe(200);
    expect(listenersOf(keeper.pid, server.pid, server.companion!.pid, worker.pid).sort()).toEqual(
      [address, new URL(uiUrl).host, health, ...onIpv6].sort(),
    );
    expect(await statusOf(`http://${address}/api/v1/namespaces`)).toBe(0);
    expect([await statusOf(list, { cookie }), await statusOf(`http://${health}/metrics`)]).toEqual([200, 200]);
    expect([await statusOf(list), await statusOf(`${uiUrl}/?token=guess`)]).toEqual([403, 403]);
    for (const foreign of [{ host: 'site.test' }, { origin: 'http://127.0.0.1:1' }, { 'sec-fetch-site': 'same-site' }])
      for (const url of [list, `http://${health}/metrics`])
        expect(await statusOf(url, { cookie, ...foreign })).toBe(403);
    expect(await statusOf(`${uiUrl}/render?content=${'x'.repeat(900_000)}`, { cookie })).toBe(200);

    const token = new URL(link).searchParams.get('token')!;
    const files = fs.readdirSync(folder.path('state'), { recursive: true, encoding: 'utf8' });
    const holders = files.map((name) => `state/${name}`).filter((name) => fs.statSync(folder.path(name)).isFile());
    expect(holders.filter((name) => folder.read(name).includes(token))).toEqual([]);
    expect(fs.statSync(folder.path('state/services/gate.pem')).mode & 0o777).toBe(0o600);
  });
});

describeAsRoot('with another user', () => {
  test("the owner's temporal runs a session, and another user gets nothing, even with the link", async () => {
    const { cli, temporal, state, model, cwd, env } = await installationWithModel();
    model.play(() => [text('Done.')]);
    const health = `127.0.0.1:${await sparePort()}`;
    const link = linkIn((await cli(['up'], { LONGHAUL_HEALTH_ADDRESS: health })).stdout);
    const { address, uiUrl } = await state();
    const theirs = (...args: string[]) => asAnotherUser(env.TEMPORAL_CLI_PATH, ...args, '--address', address);

    expect((await temporal('workflow', 'execute', ...SESSION, ...inputOf('Mine.', cwd, true))).stdout).toContain(
      'Done.',
    );

    const refused = { ok: false, output: expect.stringMatching(/failed reaching server/) };
    expect(await theirs('workflow', 'start', ...SESSION, ...inputOf('Theirs.', cwd))).toEqual(refused);
    expect(await theirs('workflow', 'list', '--tls', '--tls-disable-host-verification')).toEqual(refused);
    expect(await statusForAnotherUser(link)).toBe(403);
    expect(await statusForAnotherUser(uiUrl, { cookie: await cookieFrom(link) })).toBe(403);
    expect(await statusForAnotherUser(`http://${health}/metrics`)).toBe(403);
    expect(model.requests).toHaveLength(1);
  });
});

test("a server that takes the port is not believed by the owner's clients, and the next up says where to go", async () => {
  const { up, longhaul, env } = installation();
  const { server, address } = await up();
  let target = (await ownServer(env))!;
  const ask = () => asking(target, env, 10_000, ({ workflowService }) => workflowService.getSystemInfo({}));
  await ask();
  await longhaul('down');
  const credentials = new GateCredentials(scratch().dir);
  await credentials.create();
  const squatter = grpcGate({ pair: credentials.pair, peerUser: async () => undefined, port: 0, sealing: undefined });
  afterTest(() => squatter.close());
  await once(squatter.listen(server.ports.port, '127.0.0.1'), 'listening');

  await expect(ask()).rejects.toThrow(/certificate/);

  target = await namedServer(`localhost:${server.ports.port}`, env);
  await expect(ask()).rejects.toThrow(/certificate/);
  expect((await namedServer(address, { ...env, TEMPORAL_TLS: 'false' })).connection.tls).toBe(false);

  for (const command of ['up', 'up', 'doctor']) {
    const { output } = await longhaul(command);
    expect(output).toContain(`Another program has port ${server.ports.port}`);
    expect(output).not.toContain(address);
  }

  await longhaul('down');
  await once(squatter.close(), 'close');
  expect((await up()).address).toBe(address);
});

test('a deleted certificate is replaced with the server and the worker, also for a caller with no key', async () => {
  const { up, longhaul, state, folder } = installation();
  const before = await up();

  fs.rmSync(folder.path('state/services/gate.pem'));

  expect(await longhaul('ls', { ANTHROPIC_API_KEY: '' })).toMatchObject({ ok: true });
  const { server, worker } = await state();
  expect([await isRunning(before.server), await isRunning(before.worker)]).toEqual([false, false]);
  expect(worker).toMatchObject({ ready: true, certificate: server.certificate, profile: { hasKey: true } });
});

test.each([true, false])(
  "an earlier release's open server is replaced by the next command, and its work goes on (namespaces: %s)",
  async (hasNamespaces) => {
    const { cli, temporal, state, registry, env, model, cwd, folder } = await installationWithModel({ hasNamespaces });
    model.play(rounds([call('Write', { file_path: `${cwd}/made`, content: 'x' })], [text('Done.')]));
    const ports = { port: await sparePort(), uiPort: await sparePort() };
    const address = `127.0.0.1:${ports.port}`;
    const command = [env.TEMPORAL_CLI_PATH, ...serverArguments({ ...ports, database: registry.database })];
    const old = await registry.server.launch(command, { HOME: env.HOME }, { ready: true, attempt: 1, ports });
    await until('the server', () => succeeds(prepareServer(address, registry.database)));
    const plainly = (...args: string[]) =>
      new Program(env.TEMPORAL_CLI_PATH, [...args, '--address', address], { cwd, env }).ended;
    const profile = { hasKey: true, salt: '', digest: '' };
    await registry.worker.launch(
      [process.execPath, folder.path('dist/scripts/longhaul.js'), 'worker'],
      { ...env, TEMPORAL_ADDRESS: address },
      { ready: true, attempt: 1, address, graceMs: 0, profile },
    );
    const run = (id: string) => plainly('workflow', 'start', ...SESSION, '-w', id, ...inputOf(`Task ${id}.`, cwd));
    await Promise.all([run('open'), run('closed')]);
    const waitingIn = async (id: string) =>
      /toolu_\w+/.exec((await plainly('workflow', 'query', '-w', id, '--type', 'status')).stdout)?.[0];
    const [open, closed] = await Promise.all(['open', 'closed'].map((id) => until('an approval', () => waitingIn(id))));
    const decide = (toolUseId: string, decision: string) => [
      '--name',
      'decide',
      '--input',
      JSON.stringify({ toolUseId, decision }),
    ];
    await plainly('workflow', 'signal', '-w', 'closed', ...decide(closed, 'deny'));
    await plainly('workflow', 'result', '-w', 'closed');
    await plainly(
      'schedule',
      'create',
      '-s',
      'nightly',
      '--cron',
      '0 2 1 1 *',
      ...SESSION,
      '-w',
      'nightly',
      ...inputOf('Task nightly.', cwd),
    );

    expect(await cli(['ls'], { ANTHROPIC_API_KEY: '' })).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('other users can reach'),
    });
    const listed = await cli(['ls']);

    expect(listed.stdout).toMatch(/closed.*completed.*Task closed/);
    expect([await isRunning(old.entry), (await state()).address]).toEqual([false, address]);
    expect(folder.exists('state/services/backup/temporal.db')).toBe(true);
    await temporal('workflow', 'signal', '-w', 'open', ...decide(open, 'allow'));
    expect((await temporal('workflow', 'result', '-w', 'open')).stdout).toContain('Done.');
    expect(folder.exists('project/made')).toBe(true);
    await temporal('schedule', 'trigger', '-s', 'nightly');
    await until('the scheduled session', () => JSON.stringify(model.requests).includes('Task nightly.'));
  },
);

describeOnLinux('without namespaces', () => {
  test('a failed trial does not cost a server the namespace that the last one had', async () => {
    const { up, longhaul, folder } = installation();
    const { bubblewrap } = (await up()).server;
    await longhaul('down');
    fs.writeFileSync(folder.path('bin/bwrap'), '#!/bin/sh\nexit 1\n', { mode: 0o755 });

    expect((await up()).server).toMatchObject({ bubblewrap: expect.stringContaining(bubblewrap!) });
  });

  test('every up warns', async () => {
    const { up, longhaul } = installation({ hasNamespaces: false });
    await up();

    expect((await longhaul('up')).output).toContain('no network namespace');
  });

  test('sessions, subagents, batches, schedules and the CLI work, and the database holds none of their words', async () => {
    const { cli, temporal, model, cwd, folder, state } = await installationWithModel({ hasNamespaces: false });
    const parent = rounds([call('Agent', { description: 'Help', prompt: 'CHILD-WORDS' })], [text('ANSWER-WORDS')]);
    const isParent = (asked) => JSON.stringify(asked.body.messages[0]).includes('PARENT-WORDS');
    model.play((asked) => (isParent(asked) ? parent(asked) : [text('ANSWER-WORDS')]));
    folder.write(
      'job.json',
      JSON.stringify({ prompt: 'ITEM-WORDS {{item}}', items: ['a', 'b'], isolation: 'none', sandbox: false }),
    );

    const run = await cli(['run', 'PARENT-WORDS', '--allowedTools', 'Agent', '--no-sandbox']);
    expect(run).toMatchObject({
      code: 0,
      stdout: 'ANSWER-WORDS\n',
      stderr: expect.stringContaining('no network namespace'),
    });
    expect(await cli(['batch', folder.path('job.json')])).toMatchObject({ code: 0 });
    expect((await temporal('workflow', 'execute', ...SESSION, ...inputOf('CLI-WORDS', cwd))).stdout).toContain(
      'ANSWER-WORDS',
    );
    expect((await temporal('workflow', 'execute', ...SESSION, '--input', '{"prompt": 7}')).stdout).toMatch(
      /prompt.*string/,
    );
    await temporal(
      'schedule',
      'create',
      '-s',
      'nightly',
      '--cron',
      '0 2 1 1 *',
      ...SESSION,
      '-w',
      'nightly',
      ...inputOf('NIGHT-WORDS', cwd),
    );
    await temporal('schedule', 'trigger', '-s', 'nightly');
    await until('the scheduled session', () => JSON.stringify(model.requests).includes('NIGHT-WORDS'));
    expect((await cli(['ls'], { TEMPORAL_ADDRESS: (await state()).address })).stdout).toContain('CLI-WORDS');
    expect((await cli(['doctor'])).stdout).toMatch(/warn +server.*no network namespace/);

    for (const file of ['temporal.db', 'temporal.db-wal'])
      expect(folder.read(`state/services/${file}`)).not.toMatch(/[A-Z]+-WORDS/);
  });

  test('past the gate, neither a plain input nor a copied one starts or steers anything, and a page gets no API', async () => {
    const { cli, temporal, model, cwd, state, folder } = await installationWithModel({ hasNamespaces: false });
    model.play(rounds([call('Write', { file_path: `${cwd}/made`, content: 'x' })], [text('Done.')]));
    await cli(['run', 'Mine.', '--session-id', 'mine', '--detach', '--no-sandbox']);
    const status = async () => (await temporal('workflow', 'query', '-w', 'mine', '--type', 'status')).stdout;
    const toolUseId = await until('an approval', async () => /toolu_\w+/.exec(await status())?.[0]);
    const { server } = await state();
    const args = fs.readFileSync(`/proc/${server.pid}/cmdline`, 'utf8').split('\0');
    const connection = await Connection.connect({ address: `127.0.0.1:${args[args.indexOf('--port') + 1]}` });
    afterTest(() => connection.close());
    const { workflowService: service } = connection;
    const [namespace, execution] = ['default', { workflowId: 'mine' }];
    const plain = (value: object) => ({
      payloads: [{ metadata: { encoding: Buffer.from('json/plain') }, data: Buffer.from(JSON.stringify(value)) }],
    });
    const { history } = await service.getWorkflowExecutionHistory({ namespace, execution });
    const copied = history!.events![0].workflowExecutionStartedEventAttributes!.input;

    for (const [workflowId, input] of Object.entries({
      copied,
      plain: plain({ prompt: 'Theirs.', cwd, sandbox: false }),
    })) {
      const names = { workflowType: { name: 'agentSession' }, taskQueue: { name: 'longhaul' } };
      await service.startWorkflowExecution({ namespace, workflowId, requestId: workflowId, ...names, input });
      expect((await temporal('workflow', 'result', '-w', workflowId)).stdout).toContain('FAILED');
    }
    const allow = plain({ toolUseId, decision: 'allow' });
    await service.signalWorkflowExecution({
      namespace,
      workflowExecution: execution,
      signalName: 'decide',
      input: allow,
    });

    await until('the refusal', async () => (await status()).includes('decide:'));
    expect([model.requests.length, folder.exists('project/made')]).toEqual([1, false]);
    const answers = listenersOf(server.pid)
      .filter((address) => address.startsWith('127.0.0.1:'))
      .map((address) =>
        send(`http://${address}/api/v1/namespaces/default/workflows`, { signal: AbortSignal.timeout(5000) }),
      );
    const texts = (await Promise.all(answers)).map((answer) => answer.text).join();
    expect(texts).toMatch(/host not allowed/i);
    expect(texts).not.toContain('mine');
  });
});
