// The port to a service that hosts pull requests. No method tries a request twice: its caller looks before it repeats.
import type { Git } from '../../platform/git/git';

/** No request to the API is waited for longer. */
export const REQUEST_LIMIT_MS = 30_000;

export type ForgeKind = 'github' | 'gitea';

export interface ForgeRepository {
  readonly kind: ForgeKind;
  /** With any sub-path, and no slash at the end. */
  readonly serverUrl: string;
  readonly owner: string;
  readonly name: string;
}

export interface ForgeAccess {
  readonly defaultBranch: string;
}

export interface PullRequest {
  readonly number: number;
  readonly url: string;
  readonly state: 'open' | 'closed' | 'merged';
  /** The branch, and the commit that the forge last saw on it. */
  readonly head: string;
  readonly commit: string;
  readonly base: string;
  /** While it stays the same, there is no new feedback. CI, the base and a comment's words can change without it. */
  readonly revision: string;
}

export interface NewPullRequest {
  readonly head: string;
  readonly base: string;
  readonly title: string;
  readonly body: string;
  readonly isDraft?: boolean;
}

export interface CiFailure {
  readonly name: string;
  readonly description: string;
  readonly url?: string;
}

/** It has `failed` as soon as one check has, and is `none` while no check has reported. */
export interface CiVerdict {
  readonly state: 'none' | 'pending' | 'passed' | 'failed';
  readonly failures: readonly CiFailure[];
  /** Some check is still running. */
  readonly isRunning: boolean;
}

/** A review's body, a comment on a line, or a plain comment. */
export interface Feedback {
  /** Unique in its pull request. */
  readonly id: string;
  readonly kind: 'review' | 'line' | 'comment';
  readonly author: string;
  readonly body: string;
  readonly createdAt: string;
  /** Of the review that it is, or belongs to. */
  readonly verdict?: 'approved' | 'changes_requested' | 'commented';
  readonly path?: string;
  readonly line?: number;
  readonly diffHunk?: string;
  /** For `comment`, where the forge can answer in a thread. */
  readonly thread?: number;
  /** Set on what `comment` wrote. */
  readonly marker?: string;
}

export interface NewComment {
  readonly body: string;
  /** Letters, digits and `_.:/-`. It is hidden in the body, and says whether this comment has been made. */
  readonly marker: string;
  readonly thread?: number;
}

/** `moved` means that the branch is at neither commit, so somebody else has pushed to it or deleted it. */
export type PushOutcome = 'pushed' | 'moved';

/**
 * One repository on a forge. A method throws `RateLimited` or `ForgeUnavailable` for what will pass, and `UserError` for
 * what will not, such as a lack of rights. Each write is safe to repeat, since it first looks for its own effect.
 */
export interface Forge {
  readonly repository: ForgeRepository;
  /** Refuses a token that is not valid, or may not push or open pull requests. */
  checkAccess(): Promise<ForgeAccess>;
  /** The latest from this branch, in any state. */
  findPull(head: string): Promise<PullRequest | undefined>;
  /** Gives the one that the branch already has, even if that is closed. */
  openPull(pull: NewPullRequest): Promise<PullRequest>;
  /** Returns the labels that the repository lacks. */
  addLabels(number: number, labels: readonly string[]): Promise<string[]>;
  /** Takes `@user` and `@org/team`, and leaves out the author. Returns those who could not be asked. */
  requestReviews(number: number, owners: readonly string[]): Promise<string[]>;
  /** Costs a request for each hundred that are open, and one for each that is not. One that was deleted is left out. */
  pulls(numbers: readonly number[]): Promise<PullRequest[]>;
  ci(commit: string): Promise<CiVerdict>;
  /** What failed, with the end of each log that the forge has. */
  ciLog(commit: string): Promise<string>;
  /** Oldest first. It leaves out what is empty or pending, a request for changes that a person has dismissed, and on Gitea what is resolved. */
  feedback(number: number): Promise<Feedback[]>;
  canWrite(user: string): Promise<boolean>;
  /** Does nothing if a comment with this marker is there. */
  comment(number: number, comment: NewComment): Promise<void>;
  /** Brings the branches into the repository that `git` runs in, and gives the commit of each that exists. */
  fetch(git: Git, branches: readonly string[]): Promise<Map<string, string>>;
  /** Moves the branch from the commit `from`, or creates it if that is empty, and only ever forwards. */
  push(git: Git, branch: string, from: string, to: string): Promise<PushOutcome>;
}

/** Nothing was done. The same call may be made again after `waitMs`. */
export class RateLimited extends Error {
  override readonly name = 'RateLimited';

  constructor(readonly waitMs: number) {
    super(`The forge's rate limit asks for a wait of ${Math.ceil(waitMs / 1000)} s.`);
  }
}

/** The forge did not answer, or failed. A write may have been done all the same. */
export class ForgeUnavailable extends Error {
  override readonly name = 'ForgeUnavailable';
}
