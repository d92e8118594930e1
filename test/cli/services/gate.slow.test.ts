import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import type { AddressInfo } from 'node:net';
import { Connection } from '@temporalio/client';
import { prepareServer } from '../../../src/cli/services/readiness';
import { serverArguments } from '../../../src/cli/services/server';
import { ownServer } from '../../../src/cli/services/services';
import { LonghaulClient } from '../../../src/client/client';
import { succeeds } from '../../../src/core/errors';
import { temporalTarget } from '../../../src/platform/configuration/temporal';
import { isRunning } from '../../../src/platform/processes/process-table';
import { describeInBrowser, newProfile } from '../../features/batch/report/browser';
import { Program } from '../../support/rig/program';
import { call, rounds, text } from '../../support/rig/script';
import { sparePort } from '../../support/rig/spare-port';
import { afterTest, until } from '../../support/scratch';
import { install, type Installation, NO_KEY } from './installation';
import {
  asAnotherUser,
  cookieFrom,
  copyForAnotherUser,
  describeAsRoot,
  describeOnLinux,
  hasIpv6,
  linkIn,
  listenersOf,
  send,
  statusForAnotherUser,
} from './visitors';

const SLOW = { timeout: 60_000 };
const SESSION = ['--type', 'agentSession', '--task-queue', 'longhaul'];

let installed: Installation;

/** The tests of a group share one set of services. The first one starts them as an upgrade does. */
function useInstallation({ hasNamespaces }: { hasNamespaces: boolean }) {
  beforeAll(async () => {
    installed = await install({ LONGHAUL_HEALTH_ADDRESS: `127.0.0.1:${await sparePort()}` });
    if (!hasNamespaces) installed.breakBubblewrap();
  });
  afterAll(() => installed.remove());
}

const inputOf = (prompt: string, sandbox = false) => [
  '--input',
  JSON.stringify({ prompt, cwd: installed.cwd, sandbox }),
];
const scheduleOf = (id: string, prompt: string) =>
  [['schedule', 'create', '-s', id, '--cron', '0 2 1 1 *', '-w', id], SESSION, inputOf(prompt)].flat();

function temporalAt(address: string, ...args: string[]) {
  const { env, cwd } = installed;
  return new Program(env.TEMPORAL_CLI_PATH, [...args, '--address', address], { cwd, env }).ended;
}

/** Temporal's own CLI, run by the owner. */
const temporal = async (...args: string[]) => temporalAt((await installed.state()).address, ...args);

async function clientOf(target) {
  const client = await LonghaulClient.connect(target, installed.env);
  afterTest(() => client.close());
  return client;
}

const approvalOf = (session) =>
  until('an approval', async () => (await session.status()).pendingApprovals[0]?.toolUseId);

/** A session that waits for an approval, and the link that `run` printed for it. */
async function waitingSession(id: string) {
  const { longhaul, model, cwd, env } = installed;
  const file_path = `${cwd}/${id}`;
  model.play(rounds([call('Write', { file_path, content: 'PROPOSED-LINE' })], [text('Done.')]));
  const { stderr } = await longhaul(['run', 'PRIVATE-TASK', '--session-id', id, '--detach', '--no-sandbox']);
  const session = (await clientOf(await ownServer(env))).attach(id);
  return {
    session,
    link: linkIn(stderr),
    toolUseId: await approvalOf(session),
    isMade: () => fs.existsSync(file_path),
  };
}

function testUpgrade() {
  test("an earlier release's open server is replaced by the next command, and its work goes on", async () => {
    const { longhaul, state, registry, env, model, cwd, at, entry } = installed;
    model.play(rounds([call('Write', { file_path: `${cwd}/made`, content: 'x' })], [text('Done.')]));
    const ports = { port: await sparePort(), uiPort: await sparePort() };
    const address = `127.0.0.1:${ports.port}`;
    const command = [env.TEMPORAL_CLI_PATH, ...serverArguments({ ...ports, database: registry.database })];
    const old = await registry.server.launch(command, { HOME: env.HOME }, { ready: true, attempt: 1, ports });
    await until('the server', () => succeeds(prepareServer(address, registry.database)));
    await registry.worker.launch(
      [process.execPath, entry, 'worker'],
      { ...env, TEMPORAL_ADDRESS: address },
      { ready: true, attempt: 1, address, graceMs: 0, profile: { hasKey: true, salt: '', digest: '' } },
    );
    const client = await clientOf(temporalTarget(address, {}));
    const [open, closed] = await Promise.all(
      ['open', 'closed'].map(async (id) => {
        await temporalAt(address, 'workflow', 'start', ...SESSION, '-w', id, ...inputOf(`Task ${id}.`));
        return approvalOf(client.attach(id));
      }),
    );
    await client.attach('closed').deny({ toolUseId: closed });
    await client.attach('closed').result();
    await temporalAt(address, ...scheduleOf('earlier', 'Task nightly.'));

    expect(await longhaul(['ls'], NO_KEY)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('other users can reach'),
    });
    expect((await longhaul(['ls'])).stdout).toMatch(/closed.*completed.*Task closed/);

    expect([await isRunning(old.record), (await state()).address]).toEqual([false, address]);
    expect(fs.existsSync(at('state/services/backup/temporal.db'))).toBe(true);
    expect((await temporal('workflow', 'query', '-w', 'open', '--type', 'status')).stdout).toContain(open);
    const allow = JSON.stringify({ toolUseId: open, decision: 'allow' });
    await temporal('workflow', 'signal', '-w', 'open', '--name', 'decide', '--input', allow);
    expect((await temporal('workflow', 'result', '-w', 'open')).stdout).toContain('Done.');
    expect(fs.existsSync(at('project/made'))).toBe(true);
    await temporal('schedule', 'trigger', '-s', 'earlier');
    await until('the scheduled session', () => JSON.stringify(model.requests).includes('Task nightly.'));
  });
}

function testWebUi() {
  test('the printed link shows a session and answers it', async () => {
    const { link, toolUseId, isMade } = await waitingSession('mine');
    const page = await (await newProfile()).newPage();
    page.setDefaultTimeout(SLOW.timeout);
    const bare = link.replace(/\?.*/, '');

    expect((await page.goto(bare))?.status()).toBe(403);
    expect(await page.innerText('body')).toContain('Run longhaul up');
    await page.goto(link);
    await page.getByText('PRIVATE-TASK').first().waitFor();
    expect(page.url()).not.toContain('token');

    await page.goto(`${bare}/${/mine\/([\w-]+)/.exec(page.url())![1]}/user-metadata`);
    await until('the panel', async () => {
      const texts = await Promise.all(page.frames().map((frame) => frame.innerText('body').catch(() => '')));
      return texts.join().includes('+PROPOSED-LINE');
    });

    await page.getByRole('button', { name: 'More Actions' }).click();
    await page.getByRole('menuitem', { name: 'Send a Signal' }).click();
    const dialog = page.getByRole('dialog');
    await dialog.getByRole('button', { name: 'Select a signal' }).click();
    await dialog.getByText('decide', { exact: true }).click();
    await dialog.locator('.cm-content').fill(JSON.stringify({ toolUseId, decision: 'allow' }));
    await dialog.getByRole('button', { name: 'Submit' }).click();
    await until('the approved call', isMade);
    await installed.longhaul(['attach', 'mine']);
  });
}

describe('with the namespaces that this machine has', () => {
  useInstallation({ hasNamespaces: true });

  testUpgrade();

  describeOnLinux('on Linux', () => {
    test("the gate's two ports and the worker's health are all that is open, and no page can use them", async () => {
      const { longhaul, state, env, at, filesWith } = installed;
      const health = env.LONGHAUL_HEALTH_ADDRESS;
      const link = linkIn((await longhaul(['up'])).stdout);
      const { manager, server, worker, address, uiUrl } = await state();
      const cookie = await cookieFrom(link);
      const list = `${uiUrl}/api/v1/namespaces/default/workflows`;
      const statusOf = async (url: string, headers = {}) => (await send(url, { headers })).status;

      const onIpv6 = hasIpv6 ? [server.ports.port, server.ports.uiPort].map((port) => `[::1]:${port}`) : [];
      for (const host of onIpv6.slice(1)) expect(await statusOf(`http://${host}/`, { cookie })).toBe(200);
      expect(new Set(listenersOf(manager.pid, server.pid, server.companion!.pid, worker.pid))).toEqual(
        new Set([address, new URL(uiUrl).host, health, ...onIpv6]),
      );
      expect(await statusOf(`http://${address}/api/v1/namespaces`)).toBe(0);
      expect([await statusOf(list, { cookie }), await statusOf(`http://${health}/metrics`)]).toEqual([200, 200]);
      expect([await statusOf(list), await statusOf(`${uiUrl}/?token=guess`)]).toEqual([403, 403]);
      for (const foreign of [
        { host: 'site.test' },
        { origin: 'http://127.0.0.1:1' },
        { 'sec-fetch-site': 'same-site' },
      ])
        for (const url of [list, `http://${health}/metrics`])
          expect(await statusOf(url, { cookie, ...foreign })).toBe(403);
      expect(await statusOf(`${uiUrl}/render?content=${'x'.repeat(900_000)}`, { cookie })).toBe(200);

      expect(filesWith(new URL(link).searchParams.get('token')!)).toEqual([]);
      expect(fs.statSync(at('state/services/gate.pem')).mode & 0o777).toBe(0o600);
    });
  });

  describeAsRoot('with another user', () => {
    test("the owner's temporal runs a session, and another user gets nothing, even with the link", async () => {
      const { longhaul, state, model, env } = installed;
      model.play(() => [text('Done.')]);
      const link = linkIn((await longhaul(['up'])).stdout);
      const { address, uiUrl } = await state();
      const cli = copyForAnotherUser(env.TEMPORAL_CLI_PATH);
      const theirs = (...args: string[]) => asAnotherUser(cli, ...args, '--address', address);

      expect((await temporal('workflow', 'execute', ...SESSION, ...inputOf('Mine.', true))).stdout).toContain('Done.');

      const refused = { ok: false, output: expect.stringMatching(/failed reaching server/) };
      expect(await theirs('workflow', 'start', ...SESSION, ...inputOf('Theirs.'))).toEqual(refused);
      expect(await theirs('workflow', 'list', '--tls', '--tls-disable-host-verification')).toEqual(refused);
      expect(await statusForAnotherUser(link)).toBe(403);
      expect(await statusForAnotherUser(uiUrl, { cookie: await cookieFrom(link) })).toBe(403);
      expect(await statusForAnotherUser(`http://${env.LONGHAUL_HEALTH_ADDRESS}/metrics`)).toBe(403);
      expect(model.requests).toHaveLength(1);
    });
  });

  describeInBrowser('in a browser', () => {
    testWebUi();

    test('with the owner signed in, a page of another origin can link to a session, but start and read nothing', async () => {
      const { link } = await waitingSession('linked');
      const { uiUrl, address } = await installed.state();
      const { cwd } = installed;
      const profile = await newProfile();
      const own = await profile.newPage();
      await own.goto(link);
      const bare = link.replace(/\?.*/, '');
      const site = http.createServer((_, response) =>
        response
          .writeHead(200, { 'content-type': 'text/html' })
          .end(`<a href="${bare}">Open</a><iframe src="${bare}"></iframe>`),
      );
      await once(site.listen(0, '127.0.0.1'), 'listening');
      afterTest(() => site.close().closeAllConnections());
      const input = [{ prompt: 'Theirs.', cwd }];
      const body = JSON.stringify({ workflowType: { name: 'agentSession' }, taskQueue: { name: 'longhaul' }, input });
      const urls = [uiUrl, `http://${address}`].map((base) => `${base}/api/v1/namespaces/default/workflows`);

      for (const host of ['127.0.0.1', 'site.test']) {
        const page = await profile.newPage();
        const statuses: number[] = [];
        page.on('response', (response) => response.url().startsWith(uiUrl) && statuses.push(response.status()));
        await page.goto(`http://${host}:${(site.address() as AddressInfo).port}/`);
        const read = await page.evaluate(
          ([targets, json]) =>
            Promise.all(
              targets.map(async (url) => {
                await fetch(`${url}/theirs`, {
                  method: 'POST',
                  mode: 'no-cors',
                  credentials: 'include',
                  body: json,
                }).catch(() => {});
                return fetch(url, { credentials: 'include' }).then(
                  (response) => response.text(),
                  () => 'nothing',
                );
              }),
            ),
          [urls, body] as const,
        );
        expect(read).toEqual(['nothing', 'nothing']);
        expect(new Set(statuses)).toEqual(new Set([403]));

        await page.click('a');
        await page.getByText('PRIVATE-TASK').first().waitFor(SLOW);
        await page.close();
      }
      expect((await own.goto(link.replace('127.0.0.1', 'site.test')))?.status()).toBe(403);
      expect((await temporal('workflow', 'describe', '-w', 'theirs')).stderr).toContain('not found');
    });
  });
});

describe('without namespaces', () => {
  useInstallation({ hasNamespaces: false });

  testUpgrade();

  describeOnLinux('on Linux', () => {
    test('sessions, subagents, batches, schedules and the CLI work, and the database holds none of their words', async () => {
      const { longhaul, model, at, read, state } = installed;
      const parent = rounds([call('Agent', { description: 'Help', prompt: 'CHILD-WORDS' })], [text('ANSWER-WORDS')]);
      const isParent = (asked) => JSON.stringify(asked.body.messages[0]).includes('PARENT-WORDS');
      model.play((asked) => (isParent(asked) ? parent(asked) : [text('ANSWER-WORDS')]));
      const job = { prompt: 'ITEM-WORDS {{item}}', items: ['a', 'b'], isolation: 'none', sandbox: false };
      fs.writeFileSync(at('job.json'), JSON.stringify(job));
      const warned = { code: 0, stderr: expect.stringContaining('no network namespace') };
      const execute = async (input: string[]) => (await temporal('workflow', 'execute', ...SESSION, ...input)).stdout;

      const run = await longhaul(['run', 'PARENT-WORDS', '--allowedTools', 'Agent', '--no-sandbox']);
      expect(run).toMatchObject({ ...warned, stdout: 'ANSWER-WORDS\n' });
      expect(await longhaul(['up'])).toMatchObject(warned);
      expect(await longhaul(['batch', at('job.json')])).toMatchObject({ code: 0 });
      expect(await execute(inputOf('CLI-WORDS'))).toContain('ANSWER-WORDS');
      expect(await execute(['--input', '{"prompt": 7}'])).toMatch(/prompt.*string/);
      await temporal(...scheduleOf('nightly', 'NIGHT-WORDS'));
      await temporal('schedule', 'trigger', '-s', 'nightly');
      await until('the scheduled session', () => JSON.stringify(model.requests).includes('NIGHT-WORDS'));
      expect((await longhaul(['ls'], { TEMPORAL_ADDRESS: (await state()).address })).stdout).toContain('CLI-WORDS');
      expect((await longhaul(['doctor'])).stdout).toMatch(/warn +server.*no network namespace/);

      for (const file of ['temporal.db', 'temporal.db-wal'])
        expect(read(`state/services/${file}`)).not.toMatch(/[A-Z]+-WORDS/);
    });

    test('past the gate, neither a plain input nor a copied one starts or steers anything, and a page gets no API', async () => {
      const { session, toolUseId, isMade } = await waitingSession('guarded');
      const { model, cwd } = installed;
      const { server } = await installed.state();
      const args = fs.readFileSync(`/proc/${server.pid}/cmdline`, 'utf8').split('\0');
      const connection = await Connection.connect({ address: `127.0.0.1:${args[args.indexOf('--port') + 1]}` });
      afterTest(() => connection.close());
      const { workflowService: service } = connection;
      const [namespace, execution] = ['default', { workflowId: session.id }];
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

      await until('the refusal', async () => (await session.status()).refusedSignals.join().includes('decide:'));
      expect([model.requests.length, isMade()]).toEqual([1, false]);
      const answers = listenersOf(server.pid)
        .filter((address) => address.startsWith('127.0.0.1:'))
        .map((address) =>
          send(`http://${address}/api/v1/namespaces/default/workflows`, { signal: AbortSignal.timeout(5000) }),
        );
      const texts = (await Promise.all(answers)).map((answer) => answer.text).join();
      expect(texts).toMatch(/host not allowed/i);
      expect(texts).not.toContain(session.id);
    });
  });

  describeInBrowser('in a browser', testWebUi);
});
