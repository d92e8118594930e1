import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import net from 'node:net';
import { asPem, issue } from '../../../src/platform/proxy/certificates';
import { afterTest } from '../../support/scratch';

export const TOKEN = 'made-up-4f9a1c7e2b';
export const LOGIN = `me:${TOKEN}`;
export const BASIC = `Basic ${Buffer.from(LOGIN).toString('base64')}`;
export const BEARER = `Bearer ${TOKEN}`;
/** It resolves nowhere, so only a proxy of the tests can reach it. */
export const BEHIND_PROXY = 'registry.invalid';

/** For tests that are skipped where `program` is not installed. */
export const withProgram = (program: string) =>
  (process.env.PATH ?? '').split(':').some((folder) => fs.existsSync(`${folder}/${program}`))
    ? describe
    : describe.skip;

let issued: ReturnType<typeof issue> | undefined;
const certificate = () => (issued ??= issue(['localhost', '127.0.0.1', BEHIND_PROXY]));
/** The authority of the tests' own servers. */
export const companyCa = async () => asPem([(await certificate()).authority]);

export async function listening(server: net.Server) {
  const sockets: net.Socket[] = [];
  server.on('connection', (socket) => sockets.push(socket.on('error', () => undefined)));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return { port: (server.address() as net.AddressInfo).port, sockets };
}

type Content = string | Buffer | http.RequestListener;

/** Serves `files` by their decoded paths, and only for `authorization` if that is given. */
export async function registry(scheme: 'http' | 'https', authorization?: string, name = '127.0.0.1') {
  const files: Record<string, Content> = {};
  const seen: { request: string; headers: http.IncomingHttpHeaders }[] = [];
  const serve: http.RequestListener = (request, response) => {
    seen.push({ request: `${request.method} ${request.url}`, headers: request.headers });
    const content = files[decodeURIComponent(request.url!)];
    request.resume();
    if (authorization && request.headers.authorization !== authorization) response.writeHead(401).end();
    else if (typeof content === 'function') content(request, response);
    else if (content === undefined) response.writeHead(404).end();
    else
      response
        .writeHead(200, { 'content-type': request.url!.endsWith('/') ? 'text/html' : 'application/json' })
        .end(content);
  };
  const server =
    scheme === 'http' ? http.createServer(serve) : https.createServer((await certificate()).identity, serve);
  const { port, sockets } = await listening(server);
  const host = `${name}:${port}`;
  const authorized = () => seen.filter(({ headers }) => headers.authorization).map(({ request }) => request);
  return { files, seen, sockets, authorized, port, host, origin: `${scheme}://${host}` };
}

/** A company's proxy, which wants LOGIN and takes every name to mean the loopback. */
export async function companyProxy(scheme: 'http' | 'https' = 'http') {
  const seen: string[] = [];
  const admits = ({ method, url, headers }: http.IncomingMessage) =>
    headers['proxy-authorization'] === BASIC && seen.push(`${method} ${url}`);
  const relay: http.RequestListener = (request, response) => {
    if (!admits(request)) return void response.writeHead(407).end();
    const { port, pathname: path } = new URL(request.url!);
    const { method, headers } = request;
    const pass = (answer: http.IncomingMessage) => answer.pipe(response.writeHead(answer.statusCode!, answer.headers));
    request.pipe(
      http.request({ host: '127.0.0.1', port, path, method, headers }, pass).on('error', () => response.destroy()),
    );
  };
  const server =
    scheme === 'http' ? http.createServer(relay) : https.createServer((await certificate()).identity, relay);
  server.on('connect', (request: http.IncomingMessage, client: net.Socket) => {
    if (!admits(request)) return void client.end('HTTP/1.1 407 No\r\n\r\n');
    client.write('HTTP/1.1 200 OK\r\n\r\n');
    join(client, Number(request.url!.split(':').at(-1)));
  });
  const { port } = await listening(server);
  return { seen, port, url: `${scheme}://${LOGIN}@127.0.0.1:${port}` };
}

/** The same in SOCKS 5, with no login. */
export async function socksProxy() {
  const seen: string[] = [];
  const server = net.createServer((client) =>
    client.once('data', () => {
      client.write(Buffer.from([5, 0]));
      client.once('data', (request) => {
        seen.push(request.subarray(5, -2).toString());
        client.write(Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]));
        join(client, request.readUInt16BE(request.length - 2));
      });
    }),
  );
  return { seen, url: `socks5h://127.0.0.1:${(await listening(server)).port}` };
}

function join(client: net.Socket, port: number) {
  const server = net.connect(port, '127.0.0.1').on('error', () => client.destroy());
  client.on('error', () => undefined).on('close', () => server.destroy());
  client.pipe(server).pipe(client);
}
