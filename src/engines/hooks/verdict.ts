import { isDeepStrictEqual } from 'node:util';
import { type EventName, EVENTS, type Tier } from './events';

/** What an event's hooks want, taken together. */
export interface Verdict {
  /** Why the prompt, call or compaction must not go ahead. For Stop, why the agent must carry on. */
  readonly block?: string;
  /** It stands in for the user's answer, and so cannot lift a deny or ask rule. */
  readonly permission?: { readonly behaviour: 'allow' | 'ask'; readonly reason: string; readonly source: string };
  /** Replaces the whole input, and has not been validated. */
  readonly updatedInput?: Readonly<Record<string, unknown>>;
  readonly updatedOutput?: string;
  /** For the model. */
  readonly context: readonly string[];
  /** Why the agent must stop. It outranks everything else here. */
  readonly stop?: string;
}

/** What one hook wants. */
export type Wishes = Omit<Verdict, 'context'> & { readonly context?: string };
type Wish = keyof Wishes;

const INFLUENCE: readonly Wish[] = ['context', 'updatedOutput', 'stop'];
const POWERS: Readonly<Record<Tier, readonly Wish[]>> = {
  observe: [],
  influence: INFLUENCE,
  block: [...INFLUENCE, 'block', 'permission', 'updatedInput'],
};

/** These mean something only at some events of their tier. */
const ONLY_AT: Partial<Record<Wish, readonly EventName[]>> = {
  permission: ['PreToolUse', 'PermissionRequest'],
  updatedInput: ['PreToolUse', 'PermissionRequest'],
  updatedOutput: ['PostToolUse'],
};

const PHRASES: Readonly<Record<Wish, string>> = {
  block: 'block',
  permission: 'decide a permission',
  updatedInput: 'rewrite an input',
  updatedOutput: 'rewrite an output',
  context: 'add context',
  stop: 'stop the agent',
};

/** The wishes that `event` allows, and a message for each of the others. */
export function withinTier(wishes: Wishes, event: EventName): { wishes: Wishes; dropped: string[] } {
  const made = (Object.keys(wishes) as Wish[]).filter((wish) => wishes[wish] !== undefined);
  const allowed = POWERS[EVENTS[event].tier].filter((wish) => ONLY_AT[wish]?.includes(event) ?? true);
  return {
    wishes: Object.fromEntries(made.filter((wish) => allowed.includes(wish)).map((wish) => [wish, wishes[wish]])),
    dropped: made
      .filter((wish) => !allowed.includes(wish))
      .map((wish) => `Ignored: a ${event} hook cannot ${PHRASES[wish]}.`),
  };
}

/** The strictest wish wins. Of two rewrites the first does, whichever hook was faster. */
export function merge(all: readonly Wishes[]): Verdict {
  const each = <W extends Wish>(wish: W): Wishes[W][] =>
    all.map((wishes) => wishes[wish]).filter((value) => value !== undefined);
  const common = { context: all.flatMap(({ context }) => context ?? []), stop: each('stop')[0] };
  if (each('block').length > 0) return { ...common, block: each('block').join('\n') };

  const [updatedInput] = each('updatedInput');
  const asking = all.find(({ permission }) => permission?.behaviour === 'ask');
  // A hook allows the input that it saw or wrote, not what another hook made of it.
  const allowing = all.find((wishes) => wishes.permission && isDeepStrictEqual(wishes.updatedInput, updatedInput));
  const { permission } = asking ?? allowing ?? {};
  return { ...common, permission, updatedInput, updatedOutput: each('updatedOutput')[0] };
}

/** A message for each rewrite in `wishes` that lost to another. */
export function overruled(wishes: Wishes, verdict: Verdict): string[] {
  return (['updatedInput', 'updatedOutput'] as const)
    .filter((wish) => wishes[wish] !== undefined && verdict[wish] !== undefined)
    .filter((wish) => !isDeepStrictEqual(wishes[wish], verdict[wish]))
    .map((wish) => `Ignored: an earlier hook was first to ${PHRASES[wish]}.`);
}
