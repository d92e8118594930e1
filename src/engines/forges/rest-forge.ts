// What GitHub and Gitea do alike. Gitea's API follows GitHub's, and each adapter has only the differences.
import { randomUUID } from 'node:crypto';
import { z } from 'zod';
import { UserError } from '../../core/errors';
import { clip, oneLine } from '../../core/text';
import type { Git } from '../../platform/git/git';
import { webUrlOf } from './address';
import { type CiCheck, logOf, verdictOf } from './ci';
import { type ForgeClient, ForgeRefusal, ignoringRefusal } from './client';
import type {
  CiVerdict,
  Feedback,
  Forge,
  ForgeAccess,
  ForgeRepository,
  NewComment,
  NewPullRequest,
  PullRequest,
  PushOutcome,
} from './forge';
import type { GitTransport } from './git-transport';
import { markerIn, withMarker } from './inert-text';

/** Gitea cuts a title at 255 characters, and GitHub refuses a body of over 65,536. There is room left for a marker. */
const MAX_TITLE_CHARS = 245;
const MAX_BODY_CHARS = 65_000;
/** A forge gives times in seconds, so something can still happen within the time that it reports as the last. */
const SETTLED_MS = 5000;

/** Null for an account that has been deleted. */
export const userSchema = z.object({ login: z.string() }).nullish();
export const commentSchema = z.object({
  id: z.number(),
  user: userSchema,
  body: z.string().nullish(),
  created_at: z.string(),
});
const branchSchema = z.object({
  label: z.string().nullable(),
  ref: z.string(),
  sha: z.string(),
  repo: z.object({ id: z.number() }).nullish(),
});
export const pullSchema = z.object({
  number: z.number(),
  html_url: z.string(),
  state: z.enum(['open', 'closed']),
  merged_at: z.string().nullish(),
  updated_at: z.string(),
  user: userSchema,
  head: branchSchema,
  base: branchSchema,
});
export type PullReply = z.infer<typeof pullSchema>;

const repositorySchema = z.object({
  default_branch: z.string(),
  archived: z.boolean().optional(),
  has_pull_requests: z.boolean().optional(),
});

export abstract class RestForge implements Forge {
  private login: Promise<string | undefined> | undefined;

  constructor(
    readonly repository: ForgeRepository,
    protected readonly client: ForgeClient,
    private readonly transport: GitTransport,
  ) {}

  abstract findPull(head: string): Promise<PullRequest | undefined>;
  abstract canWrite(user: string): Promise<boolean>;
  /** Throws a refusal for a lack of rights that the start of a push would not show. */
  protected abstract probeRights(defaultBranch: string): Promise<void>;
  protected abstract createPull(pull: NewPullRequest): Promise<PullReply>;
  protected abstract branchOf(pull: PullReply): string;
  protected abstract checks(commit: string): Promise<CiCheck[]>;
  /** The reviews, and their comments on lines. */
  protected abstract reviews(number: number): Promise<Feedback[]>;
  /** False if the forge cannot answer in this thread. */
  protected abstract reply(number: number, thread: number, body: string): Promise<boolean>;

  async checkAccess(): Promise<ForgeAccess> {
    const place = webUrlOf(this.repository);
    const found = await this.client.get('', repositorySchema).catch(ignoringRefusal(404));
    if (!found) throw new UserError(`There is no repository ${place}, or the token may not see it.`);
    if (found.archived) throw new UserError(`${place} is archived, and takes no pull requests.`);
    if (found.has_pull_requests === false) throw new UserError(`${place} has pull requests turned off.`);
    const explaining = (act: string) => (error: unknown) => {
      throw error instanceof ForgeRefusal
        ? new UserError(`The token may not ${act} ${place}. ${error.message}`)
        : error;
    };
    await this.probeRights(found.default_branch).catch(explaining('open and answer pull requests in'));
    await this.client.assertCanPush().catch(explaining('push to'));
    return { defaultBranch: found.default_branch };
  }

  async openPull(pull: NewPullRequest): Promise<PullRequest> {
    const earlier = await this.findPull(pull.head);
    if (earlier) return earlier;
    const texts = { title: oneLine(pull.title, MAX_TITLE_CHARS), body: clip(pull.body, MAX_BODY_CHARS) };
    try {
      return this.pullOf(await this.createPull({ ...pull, ...texts }));
    } catch (error) {
      const other = error instanceof ForgeRefusal && (await this.findOpen(pull.head));
      if (other) return other;
      throw error;
    }
  }

  async addLabels(number: number, labels: readonly string[]): Promise<string[]> {
    if (labels.length === 0) return [];
    const given = await this.client.post(
      `issues/${number}/labels`,
      { labels },
      z.array(z.object({ name: z.string() })),
    );
    return labels.filter((label) => !given.some(({ name }) => isSameName(name, label)));
  }

  async requestReviews(number: number, owners: readonly string[]): Promise<string[]> {
    if (owners.length === 0) return [];
    const { user } = await this.client.get(`pulls/${number}`, pullSchema);
    const others = [...new Set(owners)].filter((owner) => !isSameName(owner, `@${user?.login}`));
    const isHere = (owner: string): boolean =>
      /^@[^/]+$/.test(owner) || isSameName(owner.replace(/\/[^/]+$/, ''), `@${this.repository.owner}`);
    const ask = async (some: readonly string[]): Promise<boolean> => {
      const names = some.map((owner) => owner.slice(1).split('/'));
      const reviewers = names.flatMap(([login = '', team]) => (team ? [] : login));
      const body = { reviewers, team_reviewers: names.flatMap(([, team]) => team ?? []) };
      const asking = this.client.post(`pulls/${number}/requested_reviewers`, body, z.unknown());
      return (await asking.then(() => true, ignoringRefusal(403, 404, 422))) ?? false;
    };
    const wanted = others.filter(isHere);
    const asked = wanted.length > 0 && (await ask(wanted)) ? [...wanted] : [];
    // One who cannot be asked fails the request for all.
    if (asked.length === 0 && wanted.length > 1) for (const owner of wanted) if (await ask([owner])) asked.push(owner);
    return others.filter((owner) => !asked.includes(owner));
  }

  async pulls(numbers: readonly number[]): Promise<PullRequest[]> {
    const found = new Map<number, PullRequest>();
    const oldest = Math.min(...numbers);
    // Both list the newest first, so a page changes only when one on it does, or one before it comes or goes.
    // Gitea starts its test for conflicts afresh whenever one is asked for by number, and nobody can merge meanwhile.
    if (numbers.length > (this.repository.kind === 'gitea' ? 0 : 1)) {
      for await (const pull of this.client.pages('pulls?state=open', z.array(pullSchema))) {
        found.set(pull.number, this.pullOf(pull));
        if (pull.number <= oldest) break;
      }
    }
    for (const number of numbers.filter((one) => !found.has(one))) {
      const pull = await this.client.get(`pulls/${number}`, pullSchema).catch(ignoringRefusal(404, 410));
      // A token that has lost sight of the repository gets the same answer as for one that was deleted.
      if (pull) found.set(number, this.pullOf(pull));
      else await this.client.get('', repositorySchema);
    }
    return numbers.flatMap((number) => found.get(number) ?? []);
  }

  async ci(commit: string): Promise<CiVerdict> {
    return verdictOf(await this.checks(commit));
  }

  async ciLog(commit: string): Promise<string> {
    return logOf(this.client, commit, await this.checks(commit));
  }

  async feedback(number: number): Promise<Feedback[]> {
    const comments = await this.client.all(`issues/${number}/comments`, z.array(commentSchema));
    const all = [...(await this.reviews(number)), ...comments.map((one) => feedbackOf('comment', one))];
    const found: Feedback[] = [];
    for (const one of all.filter(({ author, body }) => author && body.trim())) {
      const marker = markerIn(one.body);
      found.push({
        ...one,
        body: this.client.masked(one.body),
        ...(marker && (await this.isOwn(one.author)) && { marker }),
      });
    }
    return found.sort((a, b) => Date.parse(a.createdAt) - Date.parse(b.createdAt));
  }

  async comment(number: number, { body, marker, thread }: NewComment): Promise<void> {
    const text = withMarker(clip(body, MAX_BODY_CHARS), marker);
    if ((await this.feedback(number)).some((one) => one.marker === marker)) return;
    if (thread !== undefined && (await this.reply(number, thread, text))) return;
    await this.client.post(`issues/${number}/comments`, { body: text }, z.unknown());
  }

  fetch(git: Git, branches: readonly string[]): Promise<Map<string, string>> {
    return this.transport.fetch(git, branches);
  }

  push(git: Git, branch: string, from: string, to: string): Promise<PushOutcome> {
    return this.transport.push(git, branch, from, to);
  }

  /** The first in a list that is from this branch, and not from a fork's of the same name. */
  protected async firstFrom(head: string, route: string): Promise<PullRequest | undefined> {
    for await (const pull of this.client.pages(route, z.array(pullSchema)))
      if (this.branchOf(pull) === head && pull.head.repo?.id === pull.base.repo?.id) return this.pullOf(pull);
    return undefined;
  }

  protected findOpen(head: string): Promise<PullRequest | undefined> {
    return this.findPull(head);
  }

  /** Undefined for the token of an app, or one that may not ask. */
  protected ownLogin(): Promise<string | undefined> {
    const ask = async (): Promise<string | undefined> =>
      (await this.client.get('/user', userSchema).catch(ignoringRefusal(403)))?.login;
    return (this.login ??= ask().catch((error: unknown) => {
      this.login = undefined;
      throw error;
    }));
  }

  /** Throws a refusal with 403 if the token may not ask. */
  protected async hasWritePermission(user: string): Promise<boolean> {
    const route = `collaborators/${encodeURIComponent(user)}/permission`;
    const found = await this.client.get(route, z.object({ permission: z.string() })).catch(ignoringRefusal(404));
    return ['write', 'admin', 'owner'].includes(found?.permission ?? '');
  }

  /** Anybody can write a marker, and would so keep a reply from being made. */
  private async isOwn(author: string): Promise<boolean> {
    const own = await this.ownLogin();
    return own === undefined ? author.endsWith('[bot]') || this.canWrite(author) : isSameName(author, own);
  }

  private pullOf(pull: PullReply): PullRequest {
    const { number, html_url: url, state, merged_at: mergedAt, updated_at: updatedAt, head, base } = pull;
    const isSettled = Date.parse(this.client.headers.get('date') ?? '') - Date.parse(updatedAt) > SETTLED_MS;
    const revision = isSettled ? updatedAt : `${updatedAt} ${randomUUID()}`;
    return {
      number,
      url,
      state: mergedAt ? 'merged' : state,
      head: this.branchOf(pull),
      commit: head.sha,
      base: base.ref,
      revision,
    };
  }
}

export function feedbackOf(
  kind: Feedback['kind'],
  { id, user, body, created_at }: z.infer<typeof commentSchema>,
): Feedback {
  return { id: `${kind}-${id}`, kind, author: user?.login ?? '', body: body ?? '', createdAt: created_at };
}

export const isSameName = (a: string, b: string): boolean => a.toLowerCase() === b.toLowerCase();
