// A stand-in for GitHub Enterprise on loopback, with one repository, `owner/app`. Its git is real, and its API is held to
// GitHub's description: whatever departs from that is in `violations`.
import { execFileSync, spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { buffer } from 'node:stream/consumers';
import { messageOf } from '../../src/core/errors';
import { operationOf } from './openapi';

const REPO = '/repos/{owner}/{repo}';
const WRITERS = ['owner', 'reviewer'];

type Fields = Record<string, unknown>;
type Answer = readonly [status: number, body?: unknown, headers?: Record<string, string>];
type Handler = (call: { at: string[]; query: URLSearchParams; body: Fields }) => Answer;

interface StoredPull {
  readonly number: number;
  readonly fields: Fields;
  state: 'open' | 'closed';
  mergedAt: string | null;
  updatedAt: string;
  readonly asked: string[];
  readonly comments: Fields[];
  readonly reviews: Fields[];
  readonly lineComments: Fields[];
  readonly events: Fields[];
}

/** `from` is a checkout, whose `HEAD` becomes `main`. */
export async function startGitHub(from: string, now: () => number = Date.now) {
  const root = fs.mkdtempSync(path.join(tmpdir(), 'longhaul-github-'));
  const gitDir = path.join(root, 'owner/app.git');
  execFileSync('git', ['init', '--quiet', '--bare', '--initial-branch=main', gitDir]);
  execFileSync('git', ['-C', from, 'push', '--quiet', gitDir, 'HEAD:refs/heads/main']);
  let lastId = 0;
  const time = (): string => new Date(now()).toISOString().replace(/\.\d+/, '');
  const state = {
    token: 'github-token-0123456789',
    pulls: [] as StoredPull[],
    /** By commit. */
    statuses: {} as Record<string, Fields[]>,
    checkRuns: {} as Record<string, Fields[]>,
    /** The failed jobs of Actions, each with where its log is. */
    jobs: [] as { commit: string; name: string; logUrl: string }[],
    requests: [] as { route: string; status: number }[],
    violations: [] as string[],
    /** Answers in the server's place, or has it do the work and lose its reply. */
    intercept: (_route: string): Answer | 'lose' | undefined => undefined,
  };

  const tips = new Map<string, string>();
  const tipOf = (branch: string): string => tips.get(branch) ?? '0'.repeat(40);
  function readTips(): void {
    const listing = execFileSync('git', ['-C', gitDir, 'for-each-ref', '--format=%(refname:lstrip=2) %(objectname)']);
    for (const [, branch = '', tip = ''] of String(listing).matchAll(/(\S+) (\w+)/g)) tips.set(branch, tip);
  }
  const pullAt = (number: string | number | undefined) => state.pulls[Number(number) - 1] as StoredPull;
  function add(number: number, list: 'comments' | 'reviews' | 'lineComments', login: string, fields: Fields) {
    const pull = pullAt(number);
    pull.updatedAt = time();
    const made = {
      id: (lastId += 1),
      user: { login },
      [list === 'reviews' ? 'submitted_at' : 'created_at']: time(),
      ...fields,
    };
    pull[list].push(made);
    return made;
  }
  function addPull(fields: Fields): StoredPull {
    const lists = { asked: [], comments: [], reviews: [], lineComments: [], events: [] };
    const pull: StoredPull = {
      number: state.pulls.length + 1,
      fields,
      state: 'open',
      mergedAt: null,
      updatedAt: time(),
      ...lists,
    };
    state.pulls.push(pull);
    return pull;
  }
  function shown({
    number,
    fields: { head, base, ...fields },
    state: isOpen,
    mergedAt,
    updatedAt,
  }: StoredPull): Fields {
    const side = (ref: unknown) => ({ label: `owner:${String(ref)}`, ref, sha: tipOf(String(ref)), repo: { id: 1 } });
    const times = { merged_at: mergedAt, updated_at: updatedAt };
    const links = { html_url: `${url}/owner/app/pull/${number}`, head: side(head), base: side(base) };
    return { ...fields, ...times, ...links, number, state: isOpen, user: { login: 'owner' } };
  }
  function page(items: unknown[], query: URLSearchParams, wrap = (some: unknown[]): unknown => some): Answer {
    const [size, at] = [Math.min(Number(query.get('per_page') ?? 30), 100), Number(query.get('page') ?? 1)];
    const next = new URLSearchParams({ ...Object.fromEntries(query), page: String(at + 1) });
    // GitHub's own links have another path than was asked for.
    const link = `<${url}/api/v3/repositories/1/list?${next.toString()}>; rel="next"`;
    return [200, wrap(items.slice((at - 1) * size, at * size)), items.length > at * size ? { link } : {}];
  }
  const invalid = (message: string): Answer => [
    422,
    { message: 'Validation Failed', errors: [{ code: 'custom', message }] },
  ];
  const jobsOf = (commit: string | null | undefined) =>
    state.jobs.flatMap(({ name, ...job }, id) =>
      job.commit === commit ? { id, name, head_sha: commit, conclusion: 'failure' } : [],
    );

  const handlers: Record<string, Handler> = {
    'GET /user': () => [200, { login: 'owner' }],
    [`GET ${REPO}`]: () => [200, { default_branch: 'main', archived: false }],
    [`GET ${REPO}/pulls`]({ query }) {
      const head = /^owner:(.*)/.exec(query.get('head') ?? '')?.[1];
      const wanted = state.pulls.filter((one) => ['all', one.state].includes(query.get('state') ?? 'open'));
      return page(
        wanted
          .filter(({ fields }) => !head || fields.head === head)
          .map(shown)
          .reverse(),
        query,
      );
    },
    [`POST ${REPO}/pulls`]({ body }) {
      if (body.head === body.base) return invalid('No commits between main and main');
      if (state.pulls.some((one) => one.state === 'open' && one.fields.head === body.head))
        return invalid('A pull request already exists for this branch.');
      return [201, shown(addPull(body))];
    },
    [`GET ${REPO}/pulls/{pull_number}`]: ({ at: [n] }) =>
      pullAt(n) ? [200, shown(pullAt(n))] : [404, { message: 'Not Found' }],
    [`POST ${REPO}/pulls/{pull_number}/requested_reviewers`]({ at: [n], body }) {
      const { reviewers, team_reviewers: teams } = body as Record<string, string[]>;
      if (reviewers?.some((one) => one !== 'reviewer')) return [422, { message: 'Only collaborators can be asked.' }];
      pullAt(n).asked.push(...(reviewers ?? []), ...(teams ?? []));
      return [201, shown(pullAt(n))];
    },
    [`POST ${REPO}/issues/{issue_number}/labels`]: ({ body }) => [
      200,
      (body.labels as string[]).map((name) => ({ name })),
    ],
    [`GET ${REPO}/issues/{issue_number}/comments`]: ({ at: [n], query }) => page(pullAt(n).comments, query),
    [`POST ${REPO}/issues/{issue_number}/comments`]: ({ at: [n], body }) => [
      201,
      add(Number(n), 'comments', 'owner', body),
    ],
    [`GET ${REPO}/issues/{issue_number}/events`]: ({ at: [n], query }) => page(pullAt(n).events, query),
    [`GET ${REPO}/pulls/{pull_number}/reviews`]: ({ at: [n], query }) => page(pullAt(n).reviews, query),
    [`GET ${REPO}/pulls/{pull_number}/comments`]: ({ at: [n], query }) => page(pullAt(n).lineComments, query),
    [`POST ${REPO}/pulls/{pull_number}/comments/{comment_id}/replies`]({ at: [n, id], body }) {
      const first = pullAt(n).lineComments.find((one) => one.id === Number(id) && !one.in_reply_to_id);
      if (!first) return [404, { message: 'Not Found' }];
      return [201, add(Number(n), 'lineComments', 'owner', { ...body, path: first.path, in_reply_to_id: first.id })];
    },
    [`GET ${REPO}/collaborators/{username}/permission`]: ({ at: [user = ''] }) => [
      200,
      { permission: WRITERS.includes(user) ? 'write' : 'read' },
    ],
    [`GET ${REPO}/commits/{ref}/status`]: ({ at: [sha = ''], query }) =>
      page(state.statuses[sha] ?? [], query, (statuses) => ({ state: 'pending', statuses })),
    [`GET ${REPO}/commits/{ref}/check-runs`]: ({ at: [sha = ''], query }) =>
      page(state.checkRuns[sha] ?? [], query, (check_runs) => ({ check_runs })),
    [`GET ${REPO}/check-runs/{check_run_id}/annotations`]: () => [
      200,
      [{ path: 'a.js', start_line: 3, message: 'Unused.' }],
    ],
    [`GET ${REPO}/actions/runs`]: ({ query }) => [200, { workflow_runs: jobsOf(query.get('head_sha')).slice(0, 1) }],
    [`GET ${REPO}/actions/runs/{run_id}/jobs`]: ({ at: [id], query }) =>
      page(jobsOf(state.jobs[Number(id)]?.commit), query, (jobs) => ({ jobs })),
    [`GET ${REPO}/actions/jobs/{job_id}/logs`]: ({ at: [id] }) => [
      302,
      undefined,
      { location: state.jobs[Number(id)]?.logUrl ?? '' },
    ],
  };
  const routes = Object.entries(handlers).map(([route, handle]) => {
    const source = route
      .replace(REPO, '/repos/owner/app')
      .replace(' ', ' /api/v3')
      .replace(/\{\w+\}/g, '([^/]+)');
    return { route, handle, pattern: new RegExp(`^${source}$`), operation: operationOf(route) };
  });

  function serveGit({ method, headers }: http.IncomingMessage, { pathname, search }: URL, input: Buffer): Answer {
    if (headers.authorization !== `Basic ${btoa(`x-access-token:${state.token}`)}`) return [401];
    const request = {
      REQUEST_METHOD: method,
      PATH_INFO: pathname,
      QUERY_STRING: search.slice(1),
      CONTENT_TYPE: headers['content-type'],
    };
    const env = {
      PATH: process.env.PATH,
      GIT_PROJECT_ROOT: root,
      GIT_HTTP_EXPORT_ALL: '1',
      REMOTE_USER: 'owner',
      ...request,
    };
    const { stdout } = spawnSync('git', ['http-backend'], {
      input,
      env: { ...env, HTTP_CONTENT_ENCODING: headers['content-encoding'] },
    });
    readTips();
    const type = /^Content-Type: (.*)\r/m.exec(String(stdout))?.[1] ?? 'text/plain';
    return [200, stdout.subarray(stdout.indexOf('\r\n\r\n') + 4), { 'content-type': type }];
  }

  function serveApi(
    { method, headers }: http.IncomingMessage,
    { pathname, searchParams: query }: URL,
    input: Buffer,
  ): Answer | 'lose' {
    if (headers.authorization !== `Bearer ${state.token}`) return [401, '{"message":"Bad credentials"}'];
    if (/^\/api\/v3\/repos\/(?!owner\/app\b)/.test(pathname)) return [404, '{"message":"Not Found"}'];
    const found = routes.find(({ pattern }) => pattern.test(`${method} ${pathname}`));
    if (!found) throw new Error('There is no such route.');
    const { pattern, operation, handle } = found;
    if (method === 'POST') readTips();
    const route = found.route.replace(REPO, '');
    const body = JSON.parse(String(input) || '{}') as Fields;
    operation.assertRequest(query, body);
    const instead = state.intercept(route);
    const at = pattern.exec(`${method} ${pathname}`)?.slice(1) ?? [];
    const [status, given, more] = typeof instead === 'object' ? instead : handle({ at, query, body });
    const text = JSON.stringify(typeof instead === 'object' ? given : operation.reply(status, given)) ?? '';
    const etag = `"${createHash('sha1').update(text).digest('hex')}"`;
    const answer: Answer =
      status === 200 && headers['if-none-match'] === etag ? [304] : [status, text, { etag, ...more }];
    state.requests.push({ route, status: answer[0] });
    return instead === 'lose' ? instead : answer;
  }

  const server = http.createServer((request, response) => {
    const target = new URL(request.url ?? '', url);
    buffer(request)
      .then((input) => {
        const answer = (target.pathname.startsWith('/api/') ? serveApi : serveGit)(request, target, input);
        if (answer === 'lose') return void response.destroy();
        const [status, body, headers] = answer;
        response.writeHead(status, { date: new Date(now()).toUTCString(), ...headers }).end(body);
      })
      .catch((error: unknown) => {
        state.violations.push(`${request.method} ${request.url}: ${messageOf(error)}`);
        response.writeHead(400).end(messageOf(error));
      });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const url: string = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;

  async function stop(): Promise<void> {
    server.closeAllConnections();
    await once(server.close(), 'close');
    await fs.promises.rm(root, { recursive: true, force: true });
  }
  const env = { GITHUB_TOKEN: state.token, GITHUB_SERVER_URL: url };
  return Object.assign(state, { url: `${url}/owner/app.git`, env, gitDir, pullAt, addPull, add, stop });
}
