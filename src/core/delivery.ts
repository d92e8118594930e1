// What a job says about delivery, and what the user is told of it.
import { z } from 'zod';
import { duration, durationFrom, textSchema } from './session-input';
import { plural } from './text';

export const DEFAULT_POLL_EVERY = '1m';
const MIN_POLL_EVERY = '1s';
export const DEFAULT_MAX_FIXES = 5;

const SPLITS = ['none', 'item', 'folder', 'codeowners'] as const;

const nameSchema = textSchema.refine((name) => /^[^-\s\p{Cc}][^\s\p{Cc}]*$/u.test(name), 'is not a name in git');

export const deliverSchema = z.strictObject({
  forge: z
    .enum(['github', 'gitea'])
    .optional()
    .describe('`github`, or `gitea`, which also serves Forgejo. Not needed for github.com.'),
  remote: nameSchema.optional().describe('The git remote, `origin` by default.'),
  base: nameSchema.optional().describe('The branch to merge into, by default the one that the batch started from.'),
  splitBy: z
    .enum(SPLITS)
    .optional()
    .describe(
      'Opens one pull request for each `item`, `folder` or set of `codeowners`. The default, `none`, opens one in all.',
    ),
  maxFiles: z
    .int()
    .positive()
    .optional()
    .describe('The most files in one pull request, unless its items cannot be separated.'),
  maxOpen: z.int().positive().optional().describe('The most pull requests that are open at once.'),
  title: textSchema.optional().describe('Replaces the title that is made from the commits.'),
  draft: z.boolean().optional().describe('If true, opens drafts and requests no reviews.'),
  labels: z
    .union([textSchema.transform((one) => [one]), z.array(textSchema)], 'must be a list of names')
    .optional()
    .describe('Labels to add. On Gitea they must exist.'),
  follow: duration.optional().describe('How long to answer CI and reviews, such as `7d`. By default it does not.'),
  pollEvery: durationFrom(MIN_POLL_EVERY)
    .optional()
    .meta({ description: 'How often to poll the forge.', default: DEFAULT_POLL_EVERY }),
  maxFixes: z
    .int()
    .nonnegative()
    .optional()
    .meta({ description: 'How often an agent is called for one pull request.', default: DEFAULT_MAX_FIXES }),
});
export type DeliverOptions = z.infer<typeof deliverSchema>;

/**
 * `waiting` has yet to be opened, and `failed` could not be. `failing` has a red CI run, and an agent is at work on one
 * that is `fixing`.
 */
export const PULL_STATES = ['merged', 'open', 'failing', 'conflict', 'fixing', 'waiting', 'closed', 'failed'] as const;
export type PullState = (typeof PULL_STATES)[number];

export interface PullRequestResult {
  /** Null until it has been opened. */
  readonly url: string | null;
  /** With `repos`. */
  readonly repo?: string;
  readonly title: string;
  readonly items: readonly string[];
  readonly state: PullState;
  /** What it waits for, or why Longhaul can do no more for it. */
  readonly reason?: string;
}

/** Small enough for a workflow to hold, however many pull requests there are. */
export interface DeliveryProgress {
  readonly counts: Readonly<Partial<Record<PullState, number>>>;
  readonly mergedItems: number;
  readonly totalItems: number;
  /** With a number added, it is the address of a pull request. */
  readonly urlPrefix?: string;
  /** The first few hundred of those that have been opened, with the unmerged ones first. */
  readonly pulls: readonly (readonly [number: number, state: PullState])[];
}

const MAX_LISTED_PULLS = 300;

export function deliveryProgressOf(pulls: readonly PullRequestResult[]): DeliveryProgress {
  const counts: Partial<Record<PullState, number>> = {};
  for (const { state } of pulls) counts[state] = (counts[state] ?? 0) + 1;
  const itemsIn = (some: readonly PullRequestResult[]): number =>
    new Set(some.flatMap(({ repo, items }) => items.map((item) => JSON.stringify([repo, item])))).size;
  const totalItems = itemsIn(pulls);
  const opened = pulls.filter(({ url }) => url !== null);
  return {
    counts,
    mergedItems: totalItems - itemsIn(pulls.filter(({ state }) => state !== 'merged')),
    totalItems,
    urlPrefix: opened[0]?.url?.replace(/\d+$/, ''),
    pulls: opened
      .toSorted((a, b) => Number(a.state === 'merged') - Number(b.state === 'merged'))
      .slice(0, MAX_LISTED_PULLS)
      .map(({ url, state }) => [Number(/\d+$/.exec(url ?? '')?.[0]), state]),
  };
}

/** Such as "3 pull requests (1 merged, 2 open), 4 of 9 items merged". */
export function deliveryTotalsOf({ counts, mergedItems, totalItems }: DeliveryProgress): string {
  const total = Object.values(counts).reduce((a, b) => a + b, 0);
  const states = PULL_STATES.flatMap((state) => (counts[state] ? `${counts[state]} ${state}` : []));
  return `${plural(total, 'pull request')} (${states.join(', ')}), ${mergedItems} of ${plural(totalItems, 'item')} merged`;
}
