import type { Entry } from '../../agent/state/entries';
import { SessionStore } from '../../agent/state/session-store';
import { type Undoable, undoableIn } from '../../agent/state/undoable';
import { UserError } from '../../core/errors';
import type { Position } from '../../core/ports';
import { meaningOf } from '../../engines/model/model';
import { placeOf, type Storage } from '../../platform/store/storage';

/** One entry of a session's transcript. */
export interface Moment extends Position {
  /** How many turns had been taken. */
  readonly turn: number;
  /** A run, a fork or a rewound conversation begins here. */
  readonly isStart: boolean;
  /** The real paths of the files that file tools wrote, in the calls whose results it adds. */
  readonly written: readonly string[];
  /** No call is waiting for its result. */
  readonly isSettled: boolean;
  /** The calls whose results it adds, where their tools can undo them. */
  readonly undoable: readonly Undoable[];
}

/** How a session came to stand where it does, oldest first, through every resume, fork and rewind. */
export class Timeline {
  private constructor(
    private readonly storage: Storage,
    readonly moments: readonly Moment[],
  ) {}

  static async of(storage: Storage, sessionId: string): Promise<Timeline> {
    const head = await new SessionStore(storage, sessionId).latest.get();
    if (!head) throw new UserError(`There is no session ${sessionId} in ${placeOf(storage)}.`);
    const steps: { moment: Omit<Moment, 'turn'>; turnAfter: (turn: number) => number }[] = [];
    for (let at: Position | undefined = { sessionId, head }; at;) {
      const position: Position = at;
      const entry = await new SessionStore(storage, position.sessionId).transcript.get(position.head);
      const start = entry.kind === 'epoch' && entry.change.cause === 'start' ? entry.change : undefined;
      at = entry.parent === null ? start?.from : { ...position, head: entry.parent };
      const isSettled = entry.kind !== 'answer' || !entry.answer.content.some(({ type }) => type === 'tool_use');
      steps.push({
        moment: {
          ...position,
          isStart: start !== undefined,
          isSettled,
          written: writtenIn(entry),
          undoable: at ? undoableIn(entry, at) : [],
        },
        turnAfter: counter(entry),
      });
    }
    let turn = 0;
    return new Timeline(
      storage,
      steps.toReversed().map(({ moment, turnAfter }) => ({ ...moment, turn: (turn = turnAfter(turn)) })),
    );
  }

  get lastTurn(): number {
    return this.moments.findLast(({ isSettled }) => isSettled)?.turn ?? 0;
  }

  /** The first moment at which `turn` is complete. Turn 0 is the start. */
  endOf(turn: number): Moment {
    const moment = this.moments.find((one) => one.turn === turn && one.isSettled);
    if (!moment) throw new UserError(`There is no turn ${turn}. The turns are 0, the start, to ${this.lastTurn}.`);
    return moment;
  }

  /** The workspace as the turn after `turn` found it. */
  async treeAt(turn: number): Promise<string> {
    this.endOf(turn);
    for (const { sessionId, head } of this.moments.filter((moment) => moment.turn <= turn).reverse()) {
      const checkpoint = await new SessionStore(this.storage, sessionId).checkpoints.at(head);
      if (checkpoint?.tree) return checkpoint.tree;
      if (checkpoint) break;
    }
    throw new UserError(
      `No checkpoint was taken at turn ${turn}. Either they are turned off, or the session said why.`,
    );
  }

  /** Newest first, the order in which to undo them. */
  undoableAfter(turn: number): Undoable[] {
    return this.moments.flatMap((moment) => (moment.turn > turn ? moment.undoable : [])).reverse();
  }
}

function writtenIn(entry: Entry): string[] {
  const effects = entry.kind === 'input' ? entry.results.flatMap((result) => result.effects) : [];
  return effects.flatMap((effect) => (effect.kind === 'file_written' ? effect.path : []));
}

/** It holds on to no entry, since together they may not fit in memory. */
function counter(entry: Entry): (turn: number) => number {
  const fixed = entry.kind === 'epoch' ? entry.snapshot.turns : undefined;
  const added = entry.kind === 'answer' && meaningOf(entry.answer.stopReason) === 'whole' ? 1 : 0;
  return (turn) => fixed ?? turn + added;
}
