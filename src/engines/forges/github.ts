// GitHub, and GitHub Enterprise.
import { z } from 'zod';
import { type CiCheck, hasFailed, statusesOf } from './ci';
import { ignoringRefusal } from './client';
import type { Feedback, NewPullRequest, PullRequest } from './forge';
import { commentSchema, feedbackOf, type PullReply, pullSchema, RestForge } from './rest-forge';

/** A review that is pending has none, and counts for nothing. */
const VERDICTS: Readonly<Record<string, Feedback['verdict']>> = {
  APPROVED: 'approved',
  CHANGES_REQUESTED: 'changes_requested',
  COMMENTED: 'commented',
};

const text = z.string().nullish();
const reviewSchema = commentSchema.omit({ created_at: true }).extend({ state: z.string(), submitted_at: text });
const lineCommentSchema = commentSchema.extend({
  pull_request_review_id: z.number().nullish(),
  in_reply_to_id: z.number().nullish(),
  path: z.string(),
  line: z.number().nullish(),
  original_line: z.number().nullish(),
  diff_hunk: z.string(),
});
const checkRunSchema = z.object({
  id: z.number(),
  name: z.string(),
  status: z.string(),
  conclusion: text,
  html_url: text,
  output: z.object({ title: text, summary: text, text, annotations_count: z.number() }),
});
const checkRunsSchema = z.object({ check_runs: z.array(checkRunSchema) }).transform(({ check_runs }) => check_runs);
const eventsSchema = z.array(
  z.object({ dismissed_review: z.object({ review_id: z.number(), state: z.string() }).nullish() }),
);
const annotationsSchema = z.array(z.object({ path: z.string(), start_line: z.number(), message: text }));

export class GitHubForge extends RestForge {
  findPull(head: string): Promise<PullRequest | undefined> {
    // Without the owner, GitHub ignores the filter.
    return this.firstFrom(head, `pulls?state=all&head=${encodeURIComponent(`${this.repository.owner}:${head}`)}`);
  }

  canWrite(user: string): Promise<boolean> {
    return this.hasWritePermission(user);
  }

  /**
   * A classic token that may push may do the rest. Any other has a right for each thing, and no call lists them, so this
   * asks for a pull request that cannot be made: from a branch to itself.
   */
  protected async probeRights(branch: string): Promise<void> {
    if (this.client.headers.has('x-oauth-scopes')) return;
    await this.createPull({ head: branch, base: branch, title: 'A check of rights', body: '' }).catch(
      ignoringRefusal(422),
    );
  }

  protected createPull({ isDraft = false, head, base, title, body }: NewPullRequest): Promise<PullReply> {
    return this.client.post('pulls', { head, base, title, body, draft: isDraft }, pullSchema);
  }

  protected branchOf({ head }: PullReply): string {
    return head.ref;
  }

  protected async checks(commit: string): Promise<CiCheck[]> {
    const { client } = this;
    const runs = await client.all(`commits/${commit}/check-runs`, checkRunsSchema);
    const checks = runs.map((run): CiCheck => ({
      name: client.masked(run.name),
      state: stateOf(run),
      description: client.masked(run.output.title ?? ''),
      url: run.html_url ?? undefined,
      details: () => this.detailsOf(run),
    }));
    return [...(await statusesOf(client, commit)), ...checks];
  }

  protected async reviews(number: number): Promise<Feedback[]> {
    const reviews = await this.client.all(`pulls/${number}/reviews`, z.array(reviewSchema));
    const comments = await this.client.all(`pulls/${number}/comments`, z.array(lineCommentSchema));
    const verdicts = new Map(reviews.map(({ id, state }) => [id, VERDICTS[state]]));
    // Many repositories dismiss an approval at the next push, which withdraws none of its comments.
    const hasDismissed = reviews.some(({ state }) => state === 'DISMISSED');
    const events = hasDismissed ? await this.client.all(`issues/${number}/events`, eventsSchema) : [];
    for (const { dismissed_review: review } of events)
      if (review?.state === 'approved') verdicts.set(review.review_id, 'approved');
    return [
      ...reviews.map((one) => ({
        ...feedbackOf('review', { ...one, created_at: one.submitted_at ?? '' }),
        verdict: verdicts.get(one.id),
      })),
      ...comments.map((one) => ({
        ...feedbackOf('line', one),
        verdict: verdicts.has(one.pull_request_review_id ?? 0)
          ? verdicts.get(one.pull_request_review_id ?? 0)
          : ('commented' as const),
        path: one.path,
        line: one.line ?? one.original_line ?? undefined,
        diffHunk: one.diff_hunk,
        thread: one.in_reply_to_id ?? one.id,
      })),
    ].filter(({ verdict }) => verdict);
  }

  protected async reply(number: number, thread: number, body: string): Promise<boolean> {
    const replying = this.client.post(`pulls/${number}/comments/${thread}/replies`, { body }, z.unknown());
    return (await replying.then(() => true, ignoringRefusal(404, 422))) ?? false;
  }

  private async detailsOf({ id, output }: z.infer<typeof checkRunSchema>): Promise<string> {
    const notes =
      output.annotations_count > 0 ? await this.client.get(`check-runs/${id}/annotations`, annotationsSchema) : [];
    const lines = notes.map(({ path, start_line: line, message }) => `${path}:${line}: ${message ?? ''}`);
    return [output.summary, output.text, ...lines].filter(Boolean).join('\n');
  }
}

function stateOf({ status, conclusion }: z.infer<typeof checkRunSchema>): CiCheck['state'] {
  if (status !== 'completed') return 'running';
  if (hasFailed(conclusion)) return 'failed';
  return ['success', 'neutral', 'skipped'].includes(conclusion ?? '') ? 'passed' : 'stopped';
}
