import { once } from 'node:events';
import http from 'node:http';
import net from 'node:net';
import { commandKeys } from '../../../src/platform/commands/command-job';
import { identify } from '../../../src/platform/processes/process-table';
import { afterTest, until } from '../../support/scratch';
import { awaitFile, machine, onLinux } from './confined';

const CURL = 'curl -sS --max-time 10';
const BY_PROXY = `${CURL} --noproxy ''`;

async function listen(server: net.Server, options: net.ListenOptions = { port: 0, host: '127.0.0.1' }) {
  const seen = { connections: 0 };
  await once(server.on('connection', () => seen.connections++).listen(options), 'listening');
  afterTest(() => void server.close());
  const { port } = server.address() as net.AddressInfo;
  return Object.assign(seen, { port, host: `127.0.0.1:${port}` });
}

/** Answers with what it was asked. */
const site = (options?: net.ListenOptions) =>
  listen(
    http.createServer((request, response) => {
      response.write(`${request.method} ${request.headers.host}${request.url} `);
      request.pipe(response);
    }),
    options,
  );

onLinux('a confined command', () => {
  test('reaches an allowed server by a plain request, by a tunnel and directly, and is told why no other', async () => {
    const [{ host }, other] = [await site(), await site()];
    const { run, possible } = await machine().confine({ allowedDomains: [host] });

    for (const curl of [BY_PROXY, `${BY_PROXY} --proxytunnel`, CURL])
      expect((await run(`${curl} -d body '${host}/a?b'`)).output).toBe(`POST ${host}/a?b body`);
    expect((await run(`${BY_PROXY} -H 'Host: other.test' ${host}`)).output).toBe(`GET ${host}/`);
    const large = `head -c 5000000 /dev/zero | ${BY_PROXY} --data-binary @- ${host} | tr -cd '\\0' | wc -c`;
    expect((await run(large)).output).toBe('5000000');

    expect((await run(`${BY_PROXY} ${other.host}`)).output).toContain('is not in sandbox.network.allowedDomains');
    expect(await possible(`${BY_PROXY} --proxytunnel ${other.host}`, `${CURL} ${other.host}`)).toEqual([]);
    expect(other.connections).toBe(0);
  });

  test('does not get to loopback by a wildcard, by a host without its port, or past a denial', async () => {
    const [server, denied] = [await site(), await site()];
    const allowedDomains = ['*', 'localhost', '127.0.0.1', denied.host];
    const { run, possible } = await machine().confine({ allowedDomains, deniedDomains: [denied.host] });

    for (const host of ['localhost', '127.0.0.1', '[::ffff:127.0.0.1]'])
      expect((await run(`${BY_PROXY} '${host}:${server.port}'`)).output).toContain('a local or private address');
    expect(await possible(`${BY_PROXY} --fail ${denied.host}`, `${CURL} ${denied.host}`)).toEqual([]);
    expect(server.connections + denied.connections).toBe(0);
  });

  test('gets errors for malformed requests and broken servers, and the supervisor goes on', async () => {
    const good = await site();
    const rude = await listen(net.createServer((socket) => socket.once('data', () => socket.resetAndDestroy())));
    const odd = await listen(net.createServer((socket) => socket.resume().end('HTTP/1.1 000 x\r\n\r\n')));
    const { run } = await machine().confine({ allowedDomains: [good.host, rude.host, odd.host] });
    const lines = ['nonsense', 'CONNECT : HTTP/1.1', 'GET / HTTP/1.0', 'GET http://[ HTTP/1.0'];
    lines.push(...[rude, odd].map(({ host }) => `GET http://${host}/ HTTP/1.0`));
    const send = (line: string) =>
      `exec 5<>/dev/tcp/127.0.0.1/\${HTTP_PROXY##*:}; printf '%s\\r\\n\\r\\n' '${line}' >&5; head -c 12 <&5; echo`;

    const { output } = await run([...lines.map(send), `${BY_PROXY} ${good.host}`].join('\n'));
    expect(output).toMatch(/^(HTTP\/1.1 [45]\d\d\n){6}GET /);
  });

  test('keeps its network when the worker is gone, and so does a child that it leaves', async () => {
    const m = machine();
    const { host } = await site();
    const { run, link, store } = await m.confineApart({ allowedDomains: [host] });
    const fetch = `${BY_PROXY} ${host}`;
    const exit = run(`touch begun; ${awaitFile('go')}; ${fetch}; (${awaitFile('on')}; ${fetch} > later) &`, {}, 'key');
    await until('the command', () => m.exists('repo/begun'));
    link[Symbol.dispose]();
    m.write('repo/go', '');
    expect((await exit).output).toBe(`GET ${host}/`);

    m.write('repo/on', '');
    const claim = await store.journal.read(commandKeys.claim('key'));
    await until('the supervisor to exit', async () => !(await identify(claim!.supervisor.pid)));
    expect(m.read('repo/later')).toBe(`GET ${host}/ `);
  });

  test("cannot reach the host's loopback or its unix sockets, even in the workspace", async () => {
    const m = machine();
    const server = await site();
    const sockets = [m.path('home/agent.sock'), m.path('repo/engine.sock')];
    const servers = await Promise.all(sockets.map((path) => site({ path })));
    const { possible } = await m.confine();

    expect(await possible(...sockets.map((path) => `${CURL} --unix-socket ${path} http://localhost`))).toEqual([]);
    expect(await possible(`${CURL} ${server.host}`)).toEqual([]);
    expect([server, ...servers].map(({ connections }) => connections)).toEqual([0, 0, 0]);
  });

  test('can talk to servers of its own', async () => {
    const { run } = await machine().confine({ allowedDomains: ['allowed.test'] });
    const serve = (where: string, ready: string) =>
      `'${process.execPath}' -e "http.createServer((_, r) => r.end('own ')).listen(${where}, () => fs.writeFileSync('${ready}', ''))" & ${awaitFile(ready)}`;
    const script = [serve("8080, '127.0.0.1'", 'tcp'), serve("'own.sock'", 'unix'), `${CURL} localhost:8080`];

    expect((await run([...script, `${CURL} --unix-socket own.sock http://localhost`].join('\n'))).output).toBe(
      'own own',
    );
  });
});
