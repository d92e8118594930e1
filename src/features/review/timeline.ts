import type Anthropic from '@anthropic-ai/sdk';
import { type Entry, type Part, type Undoable, undoableIn, type NewText } from '../../agent/state/entries';
import { SessionStore } from '../../agent/state/session-store';
import { UserError } from '../../core/errors';
import type { Position } from '../../core/ports';
import { meaningOf } from '../../engines/model/model';
import { placeOf, type Storage } from '../../platform/store/storage';

/** One entry of a session's transcript. */
export interface TimelineEntry extends Position {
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
    readonly entries: readonly TimelineEntry[],
  ) {}

  static async of(storage: Storage, sessionId: string): Promise<Timeline> {
    const head = await new SessionStore(storage, sessionId).latest.get();
    if (!head) throw new UserError(`There is no session ${sessionId} in ${placeOf(storage)}.`);
    // No entry is held on to, since together they may not fit in memory. An epoch states its turn, and an answer adds one.
    const steps: (Omit<TimelineEntry, 'turn'> & { stated?: number; added: number })[] = [];
    for (let at: Position | undefined = { sessionId, head }; at;) {
      const position: Position = at;
      const entry = await new SessionStore(storage, position.sessionId).transcript.get(position.head);
      const start = entry.kind === 'epoch' && entry.change.cause === 'start' ? entry.change : undefined;
      const effects = entry.kind === 'input' ? entry.results.flatMap((result) => result.effects) : [];
      at = entry.parent === null ? start?.from : { ...position, head: entry.parent };
      steps.push({
        ...position,
        isStart: start !== undefined,
        isSettled: entry.kind !== 'answer' || !entry.answer.content.some(({ type }) => type === 'tool_use'),
        written: effects.flatMap((effect) => (effect.kind === 'file_written' ? effect.path : [])),
        undoable: at ? undoableIn(entry, at) : [],
        stated: entry.kind === 'epoch' ? entry.snapshot.turns : undefined,
        added: entry.kind === 'answer' && meaningOf(entry.answer.stopReason) === 'whole' ? 1 : 0,
      });
    }
    let turn = 0;
    const entries = steps
      .reverse()
      .map(({ stated, added, ...step }) => ({ ...step, turn: (turn = stated ?? turn + added) }));
    return new Timeline(storage, entries);
  }

  get lastTurn(): number {
    return this.entries.findLast(({ isSettled }) => isSettled)?.turn ?? 0;
  }

  /** The first moment at which `turn` is complete. Turn 0 is the start. */
  endOf(turn: number): TimelineEntry {
    const moment = this.entries.find((one) => one.turn === turn && one.isSettled);
    if (!moment) throw new UserError(`There is no turn ${turn}. The turns are 0, the start, to ${this.lastTurn}.`);
    return moment;
  }

  /** The workspace as the turn after `turn` found it. */
  async treeAt(turn: number): Promise<string> {
    this.endOf(turn);
    for (const { sessionId, head } of this.entries.filter((moment) => moment.turn <= turn).reverse()) {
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
    return this.entries.flatMap((moment) => (moment.turn > turn ? moment.undoable : [])).reverse();
  }
}

/** A line of a transcript, as `show` prints it. */
export type Line = { readonly turn: number } & (
  | { readonly type: 'user' | 'assistant'; readonly message: Anthropic.MessageParam }
  | { readonly type: 'system'; readonly subtype: string; readonly text: string }
);

/** All that was said in a session, oldest first, including what has since been compacted away. */
export async function* linesOf(storage: Storage, id: string): AsyncGenerator<Line> {
  let unanswered: string | undefined;
  for (const { sessionId, head, turn } of (await Timeline.of(storage, id)).entries) {
    const entry = await new SessionStore(storage, sessionId).transcript.get(head);
    if (entry.kind === 'answer') {
      unanswered = undefined;
      yield { type: 'assistant', turn, message: { role: 'assistant', content: entry.answer.content } };
      continue;
    }
    const results = (entry.kind === 'input' ? entry.results : []).map(
      ({ toolUseId, text, status }) =>
        ({ type: 'tool_result', tool_use_id: toolUseId, content: text, is_error: status !== 'ok' }) as const,
    );
    if (results.length > 0) yield { type: 'user', turn, message: { role: 'user', content: results } };
    for (const { kind, text } of wordsIn(entry, unanswered)) {
      if (kind === 'user') yield { type: 'user', turn, message: { role: 'user', content: (unanswered = text) } };
      else yield { type: 'system', turn, subtype: kind, text };
    }
  }
}

/** An epoch repeats what came before it. Of a start, only the prompt is new, unless it was already waiting. */
function wordsIn(entry: Exclude<Entry, { kind: 'answer' }>, unanswered: string | undefined): readonly NewText[] {
  if (entry.kind === 'input') return entry.prose;
  const { change, snapshot } = entry;
  if (change.cause === 'compaction') {
    return change.applied.map(({ layer, freedTokens }) => ({
      kind: 'marker',
      text: `Compacted (${layer}), which freed ${freedTokens} tokens.`,
    }));
  }
  if (change.cause !== 'start') return [{ kind: 'marker', text: change.why }];
  const last: Part | undefined = snapshot.parts.findLast(({ kind }) => kind === 'user' || kind === 'round');
  return last?.kind === 'user' && last.text !== unanswered ? [last] : [];
}
