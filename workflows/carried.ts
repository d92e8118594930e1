import type { ParentRef } from '../src/core/family';
import type { Limits } from '../src/core/limits';
import { initialState, type State } from '../src/core/state';
import type { Child } from './children';
import type { UserRequests } from './controls';

/** What one run of a session's workflow hands to the next. */
export interface Carried {
  readonly state: State;
  readonly wishes: UserRequests;
  readonly earlierTurns: number;
  readonly children: readonly [string, Child<null>][];
  readonly parent?: ParentRef;
}

/** A session that has not been opened yet. A child finds its task in the spec that its parent stored. */
export function unopened(limits: Limits, parent?: ParentRef): Carried {
  const wishes = { limits, messages: [], compactions: [] };
  return { state: initialState(''), wishes, earlierTurns: 0, children: [], parent };
}
