// Decides what to ask the forge at each poll, so that the requests stay few however many pull requests are open.
import type { CiVerdict, Feedback, Forge, PullRequest } from '../../engines/forges/forge';
import { markerIn } from '../../engines/forges/inert-text';

const MINUTE_MS = 60_000;
/** How many pull requests have their comments, and their CI, read in one poll, or in a minute if that is shorter. */
const READS = { feedback: 5, edits: 1, ci: 6 };
/** CI and comments are read again after this share of the time for which they have stayed the same. */
const BACKOFF = 0.1;
const MAX_CI_PAUSE_MS = { unsettled: 60 * MINUTE_MS, settled: 240 * MINUTE_MS };
/** Some checks are pending until a person approves. */
const MAX_CI_WAIT_MS = 60 * MINUTE_MS;

/** `ci` and `feedback` are left out while what is known of them is out of date. */
export interface Sighting extends PullRequest {
  readonly ci?: CiVerdict;
  /** Some check is still running, and is worth waiting for. */
  readonly awaitsCi?: boolean;
  /** What people with write access have asked for. */
  readonly feedback?: readonly Feedback[];
}

interface KnownCi {
  readonly commit: string;
  readonly verdict: CiVerdict;
  readonly since: number;
  readonly dueAt: number;
}

interface KnownFeedback {
  readonly revision: string;
  readonly feedback: readonly Feedback[];
  readonly since: number;
  readonly readAt: number;
}

/** All that it remembers can be asked again, so a worker that takes over only has more to read at first. */
export class PullWatcher {
  private readonly ci = new Map<number, KnownCi>();
  private readonly feedback = new Map<number, KnownFeedback>();

  constructor(private readonly pollMs: number) {}

  async poll(forge: Forge, numbers: readonly number[], now: number): Promise<Sighting[]> {
    const pulls = await forge.pulls(numbers);
    const open = pulls.filter(({ state }) => state === 'open');
    const first = (count: number, dueAt: (pull: PullRequest) => number): PullRequest[] =>
      open
        .filter((pull) => dueAt(pull) <= now)
        .sort((a, b) => dueAt(a) - dueAt(b))
        .slice(0, count * Math.max(1, this.pollMs / MINUTE_MS));

    // What has changed since it was read goes before what has never been read.
    const feedbackDueAt = (pull: PullRequest): number =>
      this.feedbackOn(pull) ? Infinity : (this.feedback.get(pull.number)?.readAt ?? now);
    const unread = first(READS.feedback, feedbackDueAt);
    // An edit need not change the revision.
    const editsDueAt = (pull: PullRequest): number => {
      const { feedback = [], since = 0, readAt = 0 } = this.feedbackOn(pull) ?? {};
      return feedback.length > 0 ? readAt + Math.max(this.pollMs, (readAt - since) * BACKOFF) : Infinity;
    };
    for (const pull of unread.length > 0 ? unread : first(READS.edits, editsDueAt))
      await this.readFeedback(forge, pull, now);
    for (const pull of first(READS.ci, (one) => this.ciOn(one)?.dueAt ?? 0)) await this.readCi(forge, pull, now);
    return pulls.map((pull) => {
      const { verdict: ci, since = 0 } = this.ciOn(pull) ?? {};
      const awaitsCi = ci?.isRunning && now - since < MAX_CI_WAIT_MS;
      return { ...pull, ci, awaitsCi, feedback: this.feedbackOn(pull)?.feedback };
    });
  }

  private ciOn({ number, commit }: PullRequest): KnownCi | undefined {
    const known = this.ci.get(number);
    return known?.commit === commit ? known : undefined;
  }

  private feedbackOn({ number, revision }: PullRequest): KnownFeedback | undefined {
    const known = this.feedback.get(number);
    return known?.revision === revision ? known : undefined;
  }

  private async readCi(forge: Forge, pull: PullRequest, now: number): Promise<void> {
    const { number, commit } = pull;
    const before = this.ciOn(pull);
    const verdict = await forge.ci(commit);
    const since = before?.verdict.state === verdict.state ? before.since : now;
    const most = MAX_CI_PAUSE_MS[verdict.isRunning || verdict.state === 'none' ? 'unsettled' : 'settled'];
    this.ci.set(number, { commit, verdict, since, dueAt: now + Math.min(most, (now - since) * BACKOFF) });
  }

  private async readFeedback(forge: Forge, pull: PullRequest, now: number): Promise<void> {
    const { number, revision } = pull;
    const asking = (await forge.feedback(number)).filter(mayAsk);
    const writers = new Set<string>();
    for (const author of new Set(asking.map((one) => one.author)))
      if (await forge.canWrite(author)) writers.add(author);
    const feedback = asking.filter(({ author }) => writers.has(author));
    this.feedback.set(number, { revision, feedback, since: this.feedbackOn(pull)?.since ?? now, readAt: now });
  }
}

/**
 * An approval's own words ask for nothing, though its comments on lines may. Longhaul's replies may be under another name
 * than the token now has, and an app repeats what anybody has written.
 */
function mayAsk({ author, body, kind, verdict }: Feedback): boolean {
  return markerIn(body) === undefined && !author.endsWith('[bot]') && !(kind === 'review' && verdict === 'approved');
}
