import type { FetchLike } from '@modelcontextprotocol/client';
import { tryOrUndefined, UserError } from '../../core/errors';
import { outgoingFetch } from '../../platform/proxy/fetch';
import type { RemoteEntry } from './entry';

const REFRESH_MS = 30_000;
/** Until the new tokens are on disk, another connection may still read the old ones. */
const SAVING_MS = 2000;

/** A refresh token may be good for one use, and a second use may revoke the login. */
const refreshes = new Map<string, Promise<Response>>();

/** Neither error quotes the value, which may hold a secret by now. */
export function urlOf({ url }: RemoteEntry): URL {
  const parsed = URL.canParse(url) ? new URL(url) : undefined;
  if (!parsed || !/^https?:$/.test(parsed.protocol)) throw new UserError('its "url" is not an http or https URL');
  if (parsed.username || parsed.password) throw new UserError('its "url" holds a login, which belongs in "headers"');
  return parsed;
}

/** Sends the entry's headers to the server alone. The SDK would send them to its authorisation server too. */
export function fetchFor(entry: RemoteEntry): FetchLike {
  const { origin } = urlOf(entry);
  const own = tryOrUndefined(() => new Headers(entry.headers));
  if (!own) throw new UserError('its "headers" hold a character that HTTP does not allow, such as a line break');
  let refused: string | null = null;
  return async (url, init) => {
    const headers = new Headers(init?.headers);
    if (new URL(url).origin === origin) own.forEach((value, name) => headers.set(name, value));
    const { body } = init ?? {};
    if (body instanceof URLSearchParams && body.has('refresh_token')) {
      // Whoever comes late has read the new refresh token, and is known by the access token that was refused.
      const keys = [body.toString(), refused ?? []].flat().map((token) => `${String(url)} ${token}`);
      refused = null;
      return refresh(keys, url, { ...init, headers });
    }
    const response = await outgoingFetch(url, { ...init, headers });
    if (response.status === 401) refused = headers.get('authorization');
    return response;
  };
}

async function refresh(keys: readonly string[], url: string | URL, init: RequestInit): Promise<Response> {
  let shared = keys.map((key) => refreshes.get(key)).find(Boolean);
  if (!shared) {
    shared = outgoingFetch(url, { ...init, signal: AbortSignal.timeout(REFRESH_MS) });
    for (const key of keys) refreshes.set(key, shared);
    const forget = (): void => void setTimeout(() => keys.forEach((key) => refreshes.delete(key)), SAVING_MS).unref();
    shared.then(forget, forget);
  }
  return (await shared).clone();
}
