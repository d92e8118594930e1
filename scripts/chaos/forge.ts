import { once } from 'node:events';
import http from 'node:http';
import type { AddressInfo } from 'node:net';
import { buffer } from 'node:stream/consumers';
import type { Gitea } from '../../test/support/gitea';

const FORGE_WRITES = ['pull request', 'push', 'comment'] as const;
type ForgeWrite = (typeof FORGE_WRITES)[number];

/** Gitea cannot run in the namespace that has the small disk, so the run gets only its address and its tokens. */
export type ForgeAddress = Pick<Gitea, 'url' | 'tokens'>;

interface PendingLoss {
  readonly write: ForgeWrite;
  /** Runs once Gitea has done the write, and before the connection is cut. */
  readonly meanwhile: () => Promise<void>;
}

/** Stands between the workers and a real Gitea: loses some replies, refuses some requests, and counts the pushes. */
export class FaultyForge {
  url = '';
  /** By `REPOSITORY BRANCH`, the commit of each push that moved it. */
  readonly pushes = new Map<string, string[]>();
  private readonly losses: PendingLoss[] = [];
  private readonly limits: (() => void)[] = [];
  private readonly server = http.createServer((request, response) => {
    this.forward(request, response).catch(() => response.destroy());
  });

  private constructor(readonly gitea: ForgeAddress) {}

  static async start(gitea: ForgeAddress): Promise<FaultyForge> {
    const forge = new FaultyForge(gitea);
    await once(forge.server.listen(0, '127.0.0.1'), 'listening');
    forge.url = `http://127.0.0.1:${(forge.server.address() as AddressInfo).port}`;
    return forge;
  }

  /** Has Gitea do a coming write, and keeps its reply from the worker. The kinds of write take turns. */
  loseReply<T>(turn: number, meanwhile: () => Promise<T>): Promise<T> {
    const write = FORGE_WRITES[turn % FORGE_WRITES.length] as ForgeWrite;
    return new Promise((resolve, reject) =>
      this.losses.push({ write, meanwhile: () => meanwhile().then(resolve, reject) }),
    );
  }

  /** Answers the next poll with a 429. */
  limit(): Promise<void> {
    return new Promise((resolve) => this.limits.push(resolve));
  }

  /** As a person would, and past the faults. A POST if there is a body. */
  async api<T>(route: string, body?: object, as: 'owner' | 'reviewer' = 'owner', method = 'POST'): Promise<T> {
    const headers = { authorization: `token ${this.gitea.tokens[as]}`, 'content-type': 'application/json' };
    const init = body ? { method, headers, body: JSON.stringify(body) } : { headers };
    const response = await fetch(`${this.gitea.url}/api/v1${route}`, init);
    const text = await response.text();
    if (!response.ok) throw new Error(`${route}: ${response.status} ${text}`);
    return JSON.parse(text || 'null') as T;
  }

  private async forward(request: http.IncomingMessage, response: http.ServerResponse): Promise<void> {
    const { method, headers, url: path = '' } = request;
    const body = await buffer(request);
    const onLimited = path.includes('/pulls?state=open') && this.limits.shift();
    if (onLimited) {
      response.writeHead(429, { 'retry-after': '1' }).end();
      return onLimited();
    }
    const sent = http.request(this.gitea.url, { path, method, headers, agent: false }).end(body);
    const [reply] = (await once(sent, 'response')) as [http.IncomingMessage];
    const content = await buffer(reply);

    const [, commit, branch] = /[0-9a-f]{40} ([0-9a-f]{40}) refs\/heads\/([^\0]+)/.exec(String(body)) ?? [];
    const isPush = path.endsWith('/git-receive-pack') && commit && content.includes(`ok refs/heads/${branch}`);
    if (isPush) {
      const key = `${/([^/]+)\.git\//.exec(path)?.[1]} ${branch}`;
      this.pushes.set(key, [...(this.pushes.get(key) ?? []), commit]);
    }
    const made =
      reply.statusCode === 201 && (path.endsWith('/pulls') ? 'pull request' : path.endsWith('/comments') && 'comment');
    const at = this.losses.findIndex(({ write }) => write === (isPush ? 'push' : made));
    if (at < 0) return void response.writeHead(reply.statusCode ?? 502, reply.headers).end(content);
    await this.losses.splice(at, 1)[0]?.meanwhile();
    response.destroy();
  }
}
