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

/** Each effect is allowed at some tiers, or means something only at some events. */
const EFFECTS: Readonly<Record<HookEffect, { verb: string; allowedAt: readonly (Tier | EventName)[] }>> = {
  block: { verb: 'block', allowedAt: ['block'] },
  permission: { verb: 'decide a permission', allowedAt: ['PreToolUse', 'PermissionRequest'] },
  updatedInput: { verb: 'rewrite an input', allowedAt: ['PreToolUse', 'PermissionRequest'] },
  updatedOutput: { verb: 'rewrite an output', allowedAt: ['PostToolUse'] },
  context: { verb: 'add context', allowedAt: ['influence', 'block'] },
  stop: { verb: 'stop the agent', allowedAt: ['influence', 'block'] },
};

/** The effects that `event` allows, and a message for each of the others. */
export function withinTier(asked: HookEffects, event: EventName): { effects: HookEffects; dropped: string[] } {
  const made = (Object.keys(asked) as HookEffect[]).filter((effect) => asked[effect] !== undefined);
  const isAllowed = (effect: HookEffect): boolean =>
    EFFECTS[effect].allowedAt.some((place) => place === event || place === EVENTS[event].tier);
  const refused = made.filter((effect) => !isAllowed(effect));
  return {
    effects: Object.fromEntries(made.filter(isAllowed).map((effect) => [effect, asked[effect]])),
    dropped: refused.map((effect) => `Ignored: a ${event} hook cannot ${EFFECTS[effect].verb}.`),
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
    .map((effect) => `Ignored: an earlier hook was first to ${EFFECTS[effect].verb}.`);
}
