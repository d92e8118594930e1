import type { CallRef, Position } from '../../core/ports';
import type { Entry } from './entries';

/** The outcome of a compensation that worked. Any other says what went wrong. */
export const COMPENSATED = 'Done.';

export interface Undoable {
  readonly call: CallRef;
  readonly description: string;
}

/** Of the calls in `answer`, those whose results in `entry` say how to undo them. */
export function undoableIn(entry: Entry, answer: Position): Undoable[] {
  return (entry.kind === 'input' ? entry.results : []).flatMap(({ toolUseId, compensation }) =>
    compensation === undefined ? [] : { call: { ...answer, toolUseId }, description: compensation },
  );
}
