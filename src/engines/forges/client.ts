// HTTP to one forge. Every URL that gets the token is built here, and none comes from a reply.
import { LRUCache } from 'lru-cache';
import type { z } from 'zod';
import { messageOf, tryOrUndefined, UserError } from '../../core/errors';
import { describeIssues } from '../../core/parse';
import { oneLine, tail } from '../../core/text';
import { formsOf, redacted } from '../../platform/secrets/redaction';
import { apiUrlOf, gitUrlOf } from './address';
import { type ForgeRepository, ForgeUnavailable, REQUEST_LIMIT_MS } from './forge';
import { basicAuthorization } from './git-transport';
import type { RequestPacer } from './pacer';

/** The forge may still be at work on a write whose answer was lost, and the look that follows must see its effect. */
const SETTLING_MS = 2000;
const MAX_PAGES = 1000;
const MAX_CACHED = { replies: 5000, chars: 16_000_000 };
const LOG_CHARS = 1_000_000;
const MESSAGE_CHARS = 500;

const DIALECTS = {
  github: { pageSize: 'per_page=100', scheme: 'Bearer', accept: 'application/vnd.github+json' },
  gitea: { pageSize: 'limit=50', scheme: 'token', accept: 'application/json' },
};

interface ForgeReply {
  readonly value: unknown;
  readonly headers: Readonly<Record<string, string>>;
}

/** What the clients of one worker share. */
interface ClientContext {
  readonly pacer: RequestPacer;
  readonly replies: LRUCache<string, ForgeReply>;
  readonly fetch: (url: string, init: RequestInit) => Promise<Response>;
}

/** The forge understood a request, and said no. */
export class ForgeRefusal extends UserError {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

/** For `.catch`: undefined for a refusal with one of these statuses. */
export function ignoringRefusal(...statuses: number[]): (error: unknown) => undefined {
  return (error) => {
    if (error instanceof ForgeRefusal && statuses.includes(error.status)) return undefined;
    throw error;
  };
}

/** A route that begins with a slash is from the top of the API, and any other is under the repository. */
export class ForgeClient {
  /** Of the latest reply. */
  headers = new Headers();

  constructor(
    private readonly repository: ForgeRepository,
    private readonly token: string,
    private readonly context: ClientContext,
  ) {}

  static newCache(): ClientContext['replies'] {
    const sizeCalculation = (reply: ForgeReply): number => JSON.stringify(reply).length;
    return new LRUCache({ max: MAX_CACHED.replies, maxSize: MAX_CACHED.chars, sizeCalculation });
  }

  async get<T>(route: string, schema: z.ZodType<T>): Promise<T> {
    return (await this.read(this.urlOf(route), schema)).value as T;
  }

  async *pages<T>(route: string, schema: z.ZodType<T[]>): AsyncGenerator<T> {
    const url = new URL(this.urlOf(route));
    url.search += `${url.search && '&'}${DIALECTS[this.repository.kind].pageSize}`;
    for (let page = 1, seen = 0; page <= MAX_PAGES; page += 1) {
      const { value, headers } = await this.read(url.href, schema);
      const items = value as T[];
      yield* items;
      seen += items.length;
      const next = /<[^>?]*(\?[^>]*)>;\s*rel="next"/.exec(headers.link ?? '')?.[1];
      // Some of Gitea's lists have only a count.
      if (next) url.search = next;
      else if (items.length > 0 && seen < Number(headers['x-total-count'])) url.searchParams.set('page', `${page + 1}`);
      else return;
    }
    throw new UserError(`${url.origin}${url.pathname} has over ${MAX_PAGES} pages.`);
  }

  async all<T>(route: string, schema: z.ZodType<T[]>): Promise<T[]> {
    const items: T[] = [];
    for await (const item of this.pages(route, schema)) items.push(item);
    return items;
  }

  post<T>(route: string, body: object, schema: z.ZodType<T>): Promise<T> {
    const { pacer } = this.context;
    const url = this.urlOf(route);
    return pacer.inTurn(async () => {
      try {
        const { text } = await this.send(url, { 'content-type': 'application/json' }, JSON.stringify(body));
        return parsed(url, text, schema);
      } catch (error) {
        if (error instanceof ForgeUnavailable) await pacer.clock.sleep(SETTLING_MS);
        throw error;
      }
    });
  }

  /** Asks as git does before a push. The API tells only what the user may do, and a token may be allowed less. */
  async assertCanPush(): Promise<void> {
    const url = `${gitUrlOf(this.repository)}/info/refs?service=git-receive-pack`;
    await this.send(url, {
      authorization: basicAuthorization(this.token),
      accept: '*/*',
      'user-agent': 'git/longhaul',
    });
  }

  /** The end of a log, if it can be had. GitHub redirects to a storage service, which does not get the token. */
  async log(route: string): Promise<string | undefined> {
    const url = this.urlOf(route);
    this.context.pacer.assertOpen();
    try {
      let response = await this.fetch(url, {});
      const location = response.headers.get('location');
      if (location) {
        await response.body?.cancel();
        const init = { signal: AbortSignal.timeout(REQUEST_LIMIT_MS) };
        response = await this.context.fetch(new URL(location, url).href, init);
      }
      let end = '';
      for await (const chunk of response.body?.pipeThrough(new TextDecoderStream()) ?? [])
        end = tail(end + chunk, LOG_CHARS);
      return response.ok ? end : undefined;
    } catch {
      return undefined;
    }
  }

  masked(text: string): string {
    return redacted(text, formsOf('FORGE_TOKEN', this.token));
  }

  /** A reply of 304 does not count against GitHub's hourly limit. */
  private async read(url: string, schema: z.ZodType): Promise<ForgeReply> {
    const { replies } = this.context;
    const known = replies.get(url);
    const { response, text } = await this.send(url, known ? { 'if-none-match': known.headers.etag ?? '' } : {});
    const headers = { ...(response.status === 304 && known?.headers), ...Object.fromEntries(response.headers) };
    const { etag = '', link = '', 'x-total-count': count = '' } = headers;
    const value = response.status === 304 && known ? known.value : parsed(url, text, schema);
    const reply = { value, headers: { etag, link, 'x-total-count': count } };
    // A full last page stays the same when another is added behind it.
    const isFullLastPage =
      Array.isArray(value) && value.length % 50 === 0 && value.length > 0 && !link.includes('"next"');
    if (etag && !isFullLastPage) replies.set(url, reply);
    else replies.delete(url);
    return reply;
  }

  private async send(
    url: string,
    headers: Record<string, string>,
    body?: string,
  ): Promise<{ response: Response; text: string }> {
    const { pacer } = this.context;
    pacer.assertOpen();
    const request = `${body ? 'POST' : 'GET'} ${url.replace(/\?.*/, '')}`;
    const lost = (error: unknown): never => {
      const cause = error instanceof Error ? (error.cause ?? error) : error;
      throw new ForgeUnavailable(`${request} got no answer: ${this.masked(messageOf(cause))}`);
    };
    const response = await this.fetch(url, headers, body).catch(lost);
    const text = await response.text().catch(lost);
    const { status } = response;
    this.headers = response.headers;
    pacer.note(response, status < 400 ? '' : text, body !== undefined);
    if (status < 300 || status === 304) return { response, text };

    const said = oneLine(this.masked(complaintIn(text)), MESSAGE_CHARS);
    if (status >= 500 || status === 408) throw new ForgeUnavailable(`${request} failed with ${status}: ${said}`);
    const why = status < 400 ? 'It redirects, so the repository may have moved. Use its new URL.' : said;
    const what = status === 401 ? 'The token is not valid, or has expired. ' : '';
    throw new ForgeRefusal(status, `${what}${request} was refused with ${status}: ${why}`);
  }

  private fetch(url: string, more: Record<string, string>, body?: string): Promise<Response> {
    const { scheme, accept } = DIALECTS[this.repository.kind];
    const headers = { authorization: `${scheme} ${this.token}`, accept, 'user-agent': 'longhaul', ...more };
    const signal = AbortSignal.timeout(REQUEST_LIMIT_MS);
    return this.context.fetch(url, { method: body ? 'POST' : 'GET', headers, body, redirect: 'manual', signal });
  }

  private urlOf(route: string): string {
    const { owner, name } = this.repository;
    const path = route.startsWith('/') ? route : `/repos/${owner}/${name}${route && `/${route}`}`;
    return apiUrlOf(this.repository) + path;
  }
}

function parsed<T>(url: string, text: string, schema: z.ZodType<T>): T {
  const result = schema.safeParse(tryOrUndefined((): unknown => JSON.parse(text)));
  if (result.success) return result.data;
  // A captive portal answers so too, and will pass.
  throw new ForgeUnavailable(`${url} did not answer as a forge does. ${oneLine(describeIssues(result.error))}`);
}

function complaintIn(text: string): string {
  const body = tryOrUndefined(() => JSON.parse(text) as { message?: string; errors?: unknown } | null);
  return body?.message ? `${body.message} ${body.errors ? JSON.stringify(body.errors) : ''}` : text;
}
