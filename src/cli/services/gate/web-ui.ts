import { timingSafeEqual } from 'node:crypto';
import { once } from 'node:events';
import http, { type IncomingMessage, type ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { tryOrUndefined } from '../../../core/errors';
import { isFromForeignPage, namesLoopback, type PeerUser } from '../../../platform/network/caller';
import type { OwnerSeal } from '../../../platform/store/codecs';
import { openPayloads, sealPayloads } from './payloads';

/** The Web UI puts the whole of a details panel in a URL, and its server takes up to 1 MiB. */
const MAX_HEADER_BYTES = 2 * 1024 * 1024;
const COOKIE_SECONDS = 365 * 24 * 60 * 60;
const ROOT = 0;
/** The pages to which another page, such as a batch's report, may link. Opening one changes nothing. */
const LINKABLE = /^\/(namespaces\/.*)?$/;

const PROTECTIONS = {
  'x-frame-options': 'SAMEORIGIN',
  'cross-origin-opener-policy': 'same-origin',
  'x-content-type-options': 'nosniff',
};

const REFUSALS = {
  user: 'This Web UI belongs to another user. Run <code>longhaul up</code> for a link to your own.',
  page: 'This Web UI answers only at 127.0.0.1 or localhost, and only to its own pages.',
  cookie:
    'This browser is not signed in. Run <code>longhaul up</code>, and open the Web UI link that it prints. After that, this link works too.',
};

interface WebUiGateOptions {
  readonly tokens: { readonly link: string; readonly cookie: string };
  readonly peerUser: PeerUser;
  /** Where the server's own Web UI is. */
  readonly host: string;
  readonly port: number;
  readonly seal: OwnerSeal | undefined;
}

/**
 * Passes on a request that comes from a process of the owner's, from no foreign page, and with the cookie that the
 * printed link sets. A browser gives that cookie to every port of the host, so it would not be enough alone.
 */
export function webUiGate(options: WebUiGateOptions): http.Server {
  const { tokens, peerUser } = options;
  const users = new WeakMap<Socket, Promise<number | undefined>>();

  async function serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { headers, socket } = request;
    const refuse = (why: keyof typeof REFUSALS): void => page(response, 403, REFUSALS[why]);
    if (!users.has(socket)) users.set(socket, peerUser(socket));
    const user = await users.get(socket);
    // Under WSL, a process of root's relays for the browser.
    if (user === undefined || (user !== process.getuid?.() && user !== ROOT)) return refuse('user');
    if (!namesLoopback(headers) || !request.url?.startsWith('/')) return refuse('page');
    const url = new URL(`http://${headers.host}${request.url}`);
    const isLink = request.method === 'GET' && headers['sec-fetch-dest'] === 'document' && LINKABLE.test(url.pathname);
    if (isFromForeignPage(headers) && !isLink) return refuse('page');

    const prefix = `longhaul-${socket.localPort}=`;
    const cookies = headers.cookie?.split(/; */) ?? [];
    const token = url.searchParams.get('token');
    const isSignedIn = cookies.some((cookie) => isSame(cookie, prefix + tokens.cookie));
    if (!isSignedIn && !isSame(token ?? '', tokens.link)) return refuse('cookie');
    if (token === null) {
      const cookie = cookies.filter((other) => !other.startsWith(prefix)).join('; ');
      return forward(request, { ...headers, cookie }, response, options);
    }
    // The redirect keeps the token out of the address bar, of the server's log, and of a link that is copied.
    url.searchParams.delete('token');
    const cookie = `${prefix}${tokens.cookie}; Path=/; Max-Age=${COOKIE_SECONDS}; HttpOnly; SameSite=Lax`;
    response.writeHead(303, { location: url.href, 'set-cookie': cookie, 'cache-control': 'no-store' }).end();
  }

  return http.createServer({ maxHeaderSize: MAX_HEADER_BYTES }, (request, response) => {
    serve(request, response).catch(() => {
      if (response.headersSent) response.destroy();
      else page(response, 502, "Temporal's Web UI does not answer. Run <code>longhaul up</code>.");
    });
  });
}

async function forward(
  request: IncomingMessage,
  headers: http.OutgoingHttpHeaders,
  response: ServerResponse,
  { host, port, seal }: WebUiGateOptions,
): Promise<void> {
  const { method, url: path = '' } = request;
  const apiSeal = path.startsWith('/api/') ? seal : undefined;
  let body: Buffer = await buffer(request);
  if (apiSeal) {
    const [, workflowId = ''] = /\/workflows\/([^/?]+)/.exec(path) ?? [];
    body = rewritten(body, (message) => sealPayloads(message, decodeURIComponent(workflowId), apiSeal));
    headers['accept-encoding'] = 'identity';
  }

  const onward = http.request({ host, port, method, path, headers: withLength(headers, body) });
  response.once('close', () => response.writableFinished || onward.destroy());
  const [answer] = (await once(onward.on('error', () => undefined).end(body), 'response')) as [IncomingMessage];
  const { statusCode = 502 } = answer;
  const fields = { ...answer.headers, ...PROTECTIONS };
  if (!apiSeal) return pipeline(answer, response.writeHead(statusCode, fields));
  const opened = rewritten(await buffer(answer), (message) => openPayloads(message, apiSeal));
  response.writeHead(statusCode, withLength(fields, opened)).end(opened);
}

/** What is not JSON stays as it is. */
function rewritten(body: Buffer, change: (message: unknown) => void): Buffer {
  const message = tryOrUndefined((): unknown => JSON.parse(body.toString()));
  if (message === undefined) return body;
  change(message);
  return Buffer.from(JSON.stringify(message));
}

function withLength(headers: http.OutgoingHttpHeaders, body: Buffer): http.OutgoingHttpHeaders {
  const { 'transfer-encoding': _, ...rest } = headers;
  return { ...rest, 'content-length': body.length };
}

function isSame(given: string, secret: string): boolean {
  const [one, other] = [Buffer.from(given), Buffer.from(secret)];
  return one.length === other.length && timingSafeEqual(one, other);
}

function page(response: ServerResponse, status: number, html: string): void {
  const style = 'font: 16px/1.5 system-ui; max-width: 36em; margin: 15vh auto; padding: 0 1em';
  const headers = { 'content-type': 'text/html; charset=utf-8', 'cache-control': 'no-store', ...PROTECTIONS };
  const start = `<!doctype html><html lang="en"><title>Longhaul</title><body style="${style}">`;
  response.writeHead(status, headers).end(`${start}<h1>Longhaul</h1><p>${html}</p>`);
}
