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
export type HookEffects = Omit<Verdict, 'context'> & { readonly context?: string };
type HookEffect = keyof HookEffects;

const INFLUENCE: readonly HookEffect[] = ['context', 'updatedOutput', 'stop'];
const EFFECTS_BY_TIER: Readonly<Record<Tier, readonly HookEffect[]>> = {
  observe: [],
  influence: INFLUENCE,
  block: [...INFLUENCE, 'block', 'permission', 'updatedInput'],
};

/** These mean something only at some events of their tier. */
const ONLY_AT: Partial<Record<HookEffect, readonly EventName[]>> = {
  permission: ['PreToolUse', 'PermissionRequest'],
  updatedInput: ['PreToolUse', 'PermissionRequest'],
  updatedOutput: ['PostToolUse'],
};

const PHRASES: Readonly<Record<HookEffect, string>> = {
  block: 'block',
  permission: 'decide a permission',
  updatedInput: 'rewrite an input',
  updatedOutput: 'rewrite an output',
  context: 'add context',
  stop: 'stop the agent',
};

/** The effects that `event` allows, and a message for each of the others. */
export function withinTier(effects: HookEffects, event: EventName): { effects: HookEffects; dropped: string[] } {
  const made = (Object.keys(effects) as HookEffect[]).filter((effect) => effects[effect] !== undefined);
  const allowed = EFFECTS_BY_TIER[EVENTS[event].tier].filter((effect) => ONLY_AT[effect]?.includes(event) ?? true);
  return {
    effects: Object.fromEntries(
      made.filter((effect) => allowed.includes(effect)).map((effect) => [effect, effects[effect]]),
    ),
    dropped: made
      .filter((effect) => !allowed.includes(effect))
      .map((effect) => `Ignored: a ${event} hook cannot ${PHRASES[effect]}.`),
  };
}

/** The strictest request wins. Of two rewrites the first does, whichever hook was faster. */
export function merge(all: readonly HookEffects[]): Verdict {
  const each = <W extends HookEffect>(effect: W): HookEffects[W][] =>
    all.map((effects) => effects[effect]).filter((value) => value !== undefined);
  const common = { context: all.flatMap(({ context }) => context ?? []), stop: each('stop')[0] };
  if (each('block').length > 0) return { ...common, block: each('block').join('\n') };

  const [updatedInput] = each('updatedInput');
  const asking = all.find(({ permission }) => permission?.behaviour === 'ask');
  // A hook allows the input that it saw or wrote, not what another hook made of it.
  const allowing = all.find((effects) => effects.permission && isDeepStrictEqual(effects.updatedInput, updatedInput));
  const { permission } = asking ?? allowing ?? {};
  return { ...common, permission, updatedInput, updatedOutput: each('updatedOutput')[0] };
}

/** A message for each rewrite in `effects` that lost to another. */
export function overruled(effects: HookEffects, verdict: Verdict): string[] {
  return (['updatedInput', 'updatedOutput'] as const)
    .filter((effect) => effects[effect] !== undefined && verdict[effect] !== undefined)
    .filter((effect) => !isDeepStrictEqual(effects[effect], verdict[effect]))
    .map((effect) => `Ignored: an earlier hook was first to ${PHRASES[effect]}.`);
}
