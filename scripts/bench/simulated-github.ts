// GitHub's answers as a function of a clock that the benchmark winds on. It has only the fields that Longhaul reads.
import { durationMs } from '../../src/core/time';
import { ForgeClient } from '../../src/engines/forges/client';
import { GitTransport } from '../../src/engines/forges/git-transport';
import { GitHubForge } from '../../src/engines/forges/github';
import { RequestPacer } from '../../src/engines/forges/pacer';
import { digest } from '../../src/platform/files/digest';

const [CI_MS, HOUR_MS, DAY_MS] = [durationMs('10m'), durationMs('1h'), durationMs('1d')];
const PAGE = 100;
const REPOSITORY = { kind: 'github', serverUrl: 'https://github.invalid', owner: 'owner', name: 'app' } as const;

interface SimulatedPull {
  readonly number: number;
  readonly branch: string;
  readonly reviewAt: number;
  readonly mergeAt: number;
  pushes: number;
  pushedAt: number;
}

/** Every tenth fails its first CI run, every other gets a review within six days, and all are merged on the seventh. */
export class SimulatedGitHub {
  now = 0;
  readonly hours: { all: number; counted: number }[] = [];
  readonly forge: GitHubForge;
  private readonly pulls: SimulatedPull[] = [];

  constructor() {
    const pacer = new RequestPacer('github', { now: () => this.now, sleep: async (ms) => (this.now += ms) });
    const fetch = async (url: string, init: RequestInit): Promise<Response> => this.respond(new URL(url), init);
    const client = new ForgeClient(REPOSITORY, 'token', { pacer, replies: ForgeClient.newCache(), fetch });
    this.forge = new GitHubForge(REPOSITORY, client, new GitTransport('', ''));
  }

  push(number: number): void {
    const pull = this.at(number);
    pull.pushes += 1;
    pull.pushedAt = this.now;
  }

  timeOf(number: number, event: 'ci' | 'review'): number {
    return event === 'ci' ? this.at(number).pushedAt + CI_MS : this.at(number).reviewAt;
  }

  private respond(url: URL, { body, headers }: RequestInit): Response {
    const route = url.pathname.replace('/api/v3/repos/owner/app/', '');
    const page = Number(url.searchParams.get('page') ?? 1);
    const isList = url.searchParams.get('state') === 'open';
    const open = isList ? this.pulls.filter(({ mergeAt }) => mergeAt > this.now).reverse() : [];
    const listed = open.slice((page - 1) * PAGE, page * PAGE);
    const text = (): string =>
      JSON.stringify(isList ? listed.map((pull) => this.shown(pull)) : this.answer(route, body));
    // Writing out two pages ten thousand times would take most of the benchmark's time.
    const content = isList
      ? listed.map((pull) => pull.number + Math.round(this.updatedAt(pull)) * 1000).join()
      : text();
    const link = open.length > page * PAGE ? `<${url.pathname}?state=open&page=${page + 1}>; rel="next"` : '';
    const etag = digest(content);
    const isSame = new Headers(headers).get('if-none-match') === etag;
    const hour = (this.hours[Math.floor(this.now / HOUR_MS)] ??= { all: 0, counted: 0 });
    hour.all += 1;
    hour.counted += Number(!isSame);
    const date = new Date(this.now).toUTCString();
    return new Response(isSame ? null : isList ? text() : content, {
      status: isSame ? 304 : 200,
      headers: { etag, link, date },
    });
  }

  private answer(route: string, body: unknown): unknown {
    if (route === 'pulls') return typeof body === 'string' ? this.shown(this.add(body)) : [];
    if (route.endsWith('/permission')) return { permission: 'write' };
    if (route === 'actions/runs') return { workflow_runs: [] };
    const [, number, rest] = /^\w+\/(\d+)(?:-\d+)?\/?(.*)/.exec(route) ?? [];
    const pull = this.at(Number(number));
    if (rest === '') return this.shown(pull);
    if (rest === 'check-runs') return { check_runs: [] };
    if (rest === 'status') {
      const verdict = pull.number % 10 === 0 && pull.pushes === 0 ? 'failure' : 'success';
      return { statuses: [{ context: 'ci', state: this.now < pull.pushedAt + CI_MS ? 'pending' : verdict }] };
    }
    const review = { id: 1, user: { login: 'reviewer' }, state: 'CHANGES_REQUESTED', body: 'Change it.' };
    return rest === 'reviews' && pull.reviewAt <= this.now ? [review] : [];
  }

  private add(body: string): SimulatedPull {
    const number = this.pulls.length + 1;
    const share = ((number * 73) % 199) / 199;
    const times = { reviewAt: number % 2 ? HOUR_MS + share * 5.9 * DAY_MS : Infinity, mergeAt: (6 + share) * DAY_MS };
    const { head: branch } = JSON.parse(body) as { head: string };
    this.pulls.push({ number, branch, ...times, pushes: 0, pushedAt: this.now });
    return this.at(number);
  }

  private updatedAt({ pushedAt, reviewAt, mergeAt }: SimulatedPull): number {
    return Math.max(pushedAt, reviewAt <= this.now ? reviewAt : 0, mergeAt <= this.now ? mergeAt : 0);
  }

  private shown(pull: SimulatedPull): object {
    const { number, branch, mergeAt, pushes } = pull;
    const isMerged = mergeAt <= this.now;
    return {
      number,
      html_url: `pull/${number}`,
      state: isMerged ? 'closed' : 'open',
      merged_at: isMerged ? 'earlier' : null,
      updated_at: new Date(this.updatedAt(pull)).toISOString(),
      head: { label: branch, ref: branch, sha: `${number}-${pushes}` },
      base: { label: 'main', ref: 'main', sha: '' },
    };
  }

  private at(number: number): SimulatedPull {
    return this.pulls[number - 1] as SimulatedPull;
  }
}
