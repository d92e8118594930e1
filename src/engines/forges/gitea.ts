// Gitea, and Forgejo, which keeps its API.
import { z } from 'zod';
import { type CiCheck, statusesOf } from './ci';
import { ForgeRefusal, ignoringRefusal } from './client';
import type { Feedback, NewPullRequest, PullRequest } from './forge';
import { commentSchema, feedbackOf, isSameName, type PullReply, pullSchema, RestForge, userSchema } from './rest-forge';

/** A review that is pending, or merely asked for, has none. */
const VERDICTS: Readonly<Record<string, Feedback['verdict']>> = {
  APPROVED: 'approved',
  REQUEST_CHANGES: 'changes_requested',
  COMMENT: 'commented',
};

const reviewSchema = commentSchema
  .omit({ created_at: true })
  .extend({ state: z.string(), submitted_at: z.string(), dismissed: z.boolean(), comments_count: z.number() });
const lineCommentSchema = commentSchema.extend({
  path: z.string(),
  position: z.number(),
  original_position: z.number(),
  diff_hunk: z.string(),
  resolver: userSchema,
});
const eventsSchema = z.array(z.object({ type: z.string(), review_id: z.number(), created_at: z.string() }));
const usersSchema = z.array(userSchema);
const teamSchema = z.object({
  id: z.number(),
  permission: z.string(),
  units_map: z.record(z.string(), z.string()).nullish(),
});

export class GiteaForge extends RestForge {
  /** No filter takes a head, and the call for one base and head may give an old one in place of the latest. */
  async findPull(head: string): Promise<PullRequest | undefined> {
    const poster = await this.ownLogin();
    return this.firstFrom(head, `pulls?state=all${poster ? `&poster=${encodeURIComponent(poster)}` : ''}`);
  }

  /** Only who administers the repository may ask for another's permission. */
  async canWrite(user: string): Promise<boolean> {
    return (await this.hasWritePermission(user).catch(ignoringRefusal(403))) ?? this.isAmongWriters(user);
  }

  protected async probeRights(): Promise<void> {
    // Gitea lets a mere reader begin a push, since that is one way to open a pull request.
    const { permissions } = await this.client.get('', z.object({ permissions: z.object({ push: z.boolean() }) }));
    if (!permissions.push) throw new ForgeRefusal(403, 'Its user has no write access.');
    // Comments and labels take a scope of their own, which is checked before the issue is looked for.
    await this.client.post('issues/0/labels', { labels: [] }, z.unknown()).catch(ignoringRefusal(404));
  }

  protected override findOpen(head: string): Promise<PullRequest | undefined> {
    return this.firstFrom(head, 'pulls?state=open');
  }

  protected createPull({ isDraft, head, base, title, body }: NewPullRequest): Promise<PullReply> {
    return this.client.post('pulls', { head, base, title: isDraft ? `WIP: ${title}` : title, body }, pullSchema);
  }

  /** Once the branch is deleted, `ref` names the pull request's own. */
  protected branchOf({ head }: PullReply): string {
    return head.label ?? head.ref;
  }

  protected checks(commit: string): Promise<CiCheck[]> {
    return statusesOf(this.client, commit);
  }

  protected async reviews(number: number): Promise<Feedback[]> {
    const found: Feedback[] = [];
    const reviews = await this.client.all(`pulls/${number}/reviews`, z.array(reviewSchema));
    // Gitea also calls a review dismissed once its author has given another, and an approval after a push.
    const dismissed = reviews.filter((one) => one.dismissed && one.state !== 'APPROVED').map(({ id }) => id);
    const events = dismissed.length > 0 ? await this.client.all(`issues/${number}/timeline`, eventsSchema) : [];
    const dismissals = events.filter(({ type, review_id: id }) => type === 'dismiss_review' && dismissed.includes(id));
    for (const review of reviews) {
      const verdict = VERDICTS[review.state];
      if (!verdict) continue;
      const dismissal = dismissals.findLast(({ review_id: id }) => id === review.id);
      if (!dismissal) found.push({ ...feedbackOf('review', { ...review, created_at: review.submitted_at }), verdict });
      if (review.comments_count === 0) continue;
      const comments = await this.client.get(
        `pulls/${number}/reviews/${review.id}/comments`,
        z.array(lineCommentSchema),
      );
      // A later answer in a thread belongs to the review that began the thread.
      const withdrawnAt = dismissal ? Date.parse(dismissal.created_at) : 0;
      const standing = comments.filter((one) => !one.resolver && Date.parse(one.created_at) > withdrawnAt);
      for (const one of standing.sort((a, b) => a.id - b.id)) {
        const place = { path: one.path, line: one.position || one.original_position, diffHunk: one.diff_hunk };
        found.push({ ...feedbackOf('line', one), verdict, ...place });
      }
    }
    return found;
  }

  protected async reply(): Promise<boolean> {
    return false;
  }

  /** The assignees are those who may write, and the members of teams that may only read. In doubt, the answer is no. */
  private async isAmongWriters(user: string): Promise<boolean> {
    const { client } = this;
    const isIn = (users: z.infer<typeof usersSchema>): boolean =>
      users.some((one) => isSameName(one?.login ?? '', user));
    if (!isIn(await client.get('assignees', usersSchema))) return false;
    // A repository that a person owns has no teams, and says so with 405.
    const teams = await client
      .get('teams', z.array(teamSchema))
      .catch((error: unknown) => ignoringRefusal(405)(error) ?? []);
    let mayOnlyRead = false;
    for (const { id, permission, units_map: units } of teams) {
      const writes =
        [permission, units?.['repo.code']].some((one) => one === 'admin' || one === 'owner') ||
        units?.['repo.code'] === 'write';
      const members = await client.all(`/teams/${id}/members`, usersSchema).catch(ignoringRefusal(403, 404));
      if (writes && members && isIn(members)) return true;
      mayOnlyRead ||= !writes && (!members || isIn(members));
    }
    return !mayOnlyRead;
  }
}
