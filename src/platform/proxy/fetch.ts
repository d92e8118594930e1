// Node's `fetch` ignores HTTPS_PROXY, and ends a request that has been silent for five minutes. This one does neither.
import type * as Undici from 'undici';
import type { Environment } from '../../core/environment';
import { connectThrough, proxyHeaders, proxyTo, relays } from './upstream';

type Fetch = (url: string | URL | Request, init?: RequestInit) => Promise<Response>;

const dispatchers = new WeakMap<Environment, Undici.Dispatcher>();

/** With the proxy of this process. Its caller sets any time limit. */
export const outgoingFetch: Fetch = fetchIn(process.env);

export function fetchIn(env: Environment): Fetch {
  return async (url, init) => {
    const undici = await loadUndici();
    const dispatcher = dispatchers.get(env) ?? dispatcherIn(env, undici);
    dispatchers.set(env, dispatcher);
    // The `fetch` of one version of undici may not work with the dispatcher of another.
    const response = await undici.fetch(url as string | URL, { ...(init as Undici.RequestInit), dispatcher });
    // Libraries test for Node's own class. The getter keeps the first response, whose collection would cancel the body.
    const standard = new Response(response.body as ReadableStream | null, {
      headers: [...response.headers],
      ...statusOf(response),
    });
    return Object.defineProperty(standard, 'url', { get: () => response.url });
  };
}

/** It is slow to load, and most commands make no request. */
export function loadUndici(): Promise<typeof Undici> {
  return import('undici');
}

/** The constructor takes no status past 599, which some gateways use for failures of their own. */
function statusOf({ status }: Undici.Response): ResponseInit {
  return { status: Math.min(status, 599) };
}

function dispatcherIn(env: Environment, { Agent, buildConnector }: typeof Undici): Undici.Dispatcher {
  const direct = buildConnector({});
  const connect: Undici.buildConnector.connector = (target, done) => {
    const url = new URL(`${target.protocol}//${target.host}`);
    const proxy = proxyTo(url, env);
    if (!proxy) return direct(target, done);
    connectThrough(proxy, url)
      .then((socket) =>
        url.protocol === 'https:' ? direct({ ...target, httpSocket: socket }, done) : done(null, socket),
      )
      .catch((error: Error) => done(error, null));
  };
  return new Agent({ connect, headersTimeout: 0, bodyTimeout: 0 }).compose((dispatch) => (request, handler) => {
    const url = new URL(request.origin ?? '');
    const proxy = proxyTo(url, env);
    if (!proxy || !relays(proxy, url)) return dispatch(request, handler);
    const headers = { ...(request.headers as Record<string, string>), ...proxyHeaders(proxy) };
    return dispatch({ ...request, path: url.origin + request.path, headers }, handler);
  });
}
