import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import {
  auth,
  extractWWWAuthenticateParams,
  type FetchLike,
  type OAuthClientProvider,
  type OAuthDiscoveryState,
} from '@modelcontextprotocol/client';
import type { RemoteEntry } from './entry';
import { unlessAborted } from './failure';
import { fetchFor, urlOf } from './http';
import { type Login, LoginFile } from './oauth';

const REQUEST_MS = 30_000;
const APPROVAL_MINUTES = 10;
const CALLBACK_PATH = '/callback';

/** The authorisation code flow, with PKCE. An earlier login stays until this one has succeeded. */
export async function logIn(entry: RemoteEntry, home: string, show: (url: URL) => void): Promise<void> {
  const serverUrl = urlOf(entry);
  const send = fetchFor(entry);
  const fetchFn: FetchLike = (url, init) => send(url, { ...init, signal: AbortSignal.timeout(REQUEST_MS) });
  // A server's refusal says where its authorisation server is described, and which scope it wants.
  const headers = { accept: 'application/json, text/event-stream', 'content-type': 'application/json' };
  const ping = { method: 'POST', body: JSON.stringify({ jsonrpc: '2.0', id: 0, method: 'ping' }) };
  const refusal = await fetchFn(entry.url, { headers, redirect: 'manual', ...(entry.type !== 'sse' && ping) });
  await refusal.body?.cancel();
  const { resourceMetadataUrl, scope } = extractWWWAuthenticateParams(refusal);
  const options = { serverUrl, fetchFn, resourceMetadataUrl, scope };

  const listener = createServer();
  try {
    await once(listener.listen(entry.oauth?.callbackPort ?? 0, '127.0.0.1'), 'listening');
    const redirectUrl = `http://127.0.0.1:${(listener.address() as AddressInfo).port}${CALLBACK_PATH}`;
    const state = randomUUID();
    const callback = callbackTo(listener, state);
    const provider = loginProvider(entry, new LoginFile(home, serverUrl), { redirectUrl, state, show });
    await auth(provider, options);

    const answer = await unlessAborted(callback, AbortSignal.timeout(APPROVAL_MINUTES * 60_000)).catch(() => {
      throw new Error(`nobody approved it within ${APPROVAL_MINUTES} minutes`);
    });
    const authorizationCode = answer.get('code');
    if (!authorizationCode)
      throw new Error(`it was refused (${answer.get('error_description') ?? answer.get('error')})`);
    await auth(provider, { ...options, authorizationCode, iss: answer.get('iss') ?? undefined });
  } finally {
    listener.close().closeAllConnections();
  }
}

/** Any page in the browser can reach the port, so only a request with the state counts. */
function callbackTo(listener: Server, state: string): Promise<URLSearchParams> {
  return new Promise((resolve) => {
    listener.on('request', ({ url = '' }, response) => {
      const query = new URLSearchParams(url.startsWith(`${CALLBACK_PATH}?`) ? url.slice(CALLBACK_PATH.length) : '');
      if (query.get('state') !== state) return void response.writeHead(404).end();
      response.writeHead(200, { 'content-type': 'text/plain' });
      response.end('Longhaul has the answer. You can close this page.', () => resolve(query));
    });
  });
}

function loginProvider(
  { oauth }: RemoteEntry,
  file: LoginFile,
  { redirectUrl, state, show }: { redirectUrl: string; state: string; show: (url: URL) => void },
): OAuthClientProvider {
  let client: Login['client'] | undefined = oauth?.clientId ? { client_id: oauth.clientId } : undefined;
  let verifier = '';
  let discovered: OAuthDiscoveryState | undefined;
  return {
    redirectUrl,
    clientMetadata: {
      client_name: 'Longhaul',
      redirect_uris: [redirectUrl],
      grant_types: ['authorization_code', 'refresh_token'],
      response_types: ['code'],
      token_endpoint_auth_method: 'none',
    },
    state: () => state,
    clientInformation: () => client,
    saveClientInformation: (information) => void (client = information),
    discoveryState: () => discovered,
    saveDiscoveryState: (found) => void (discovered = found),
    tokens: () => undefined,
    saveTokens: (tokens) => client && file.write({ redirectUrl, client, tokens }),
    codeVerifier: () => verifier,
    saveCodeVerifier: (value) => void (verifier = value),
    redirectToAuthorization: show,
  };
}
