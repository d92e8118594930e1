import { blocksOf } from '../../test/support/rig/api-rules';
import { type Asked, call, type Step, text, thinking } from '../../test/support/rig/script';
import type { CommandLog } from './command-log';
import { answerInDelivery, isDelivered } from './deliveries';
import type { SeededRandom } from './random';

/** Every edit goes in above this line, so one that is made twice is there twice. */
export const LAST_LINE = 'END';

type Action = 'read' | 'edit' | 'command' | 'stray' | 'delegate' | 'resolve';
type PlannedRound = readonly Action[];

const EDIT: PlannedRound = ['read', 'edit'];
const SESSION: readonly PlannedRound[] = [
  ['command'],
  ['command'],
  ['command', 'command'],
  ['stray'],
  ['delegate'],
  EDIT,
  EDIT,
  [...EDIT, 'command'],
];
const SUBAGENT: readonly PlannedRound[] = [['command'], ['stray']];
const ITEM: readonly PlannedRound[] = [EDIT, ['command']];

/** Enough that a session outgrows its window once. */
const LONG_TEXT = 'hmm '.repeat(1200);

/** A call that the model made, in an answer that may never have arrived. */
export interface ScriptedCall {
  readonly id: string;
  readonly task: string;
  readonly action: Action;
  /** Each different result that the model was shown for it. */
  readonly results: Set<string>;
}

/** A task is named after its place: `s3` is a session, `s3.sub` its subagent, and `b1.i2` an item of the batch `b1`. */
export const promptFor = (task: string, file: string): string => `Do the task «${task}» on «${file}».`;
export const finalAnswerOf = (task: string): string => `Done with ${task}.`;
export const isItem = (task: string): boolean => task.startsWith('b');

export function taskIn({ shown }: Asked): { task: string; file: string } {
  const [, task, file] = /Do the task «(.+?)» on «(.+?)»/.exec(shown) ?? [];
  if (!task || !file) throw new Error('A request does not say what its task is.');
  return { task, file };
}

/** The model's part. It goes only by the request, as a real one does, and gives each call a new id. */
export class ScriptedAgent {
  readonly calls = new Map<string, ScriptedCall>();
  /** The items that the merge queue sent back, and why. */
  readonly repairs = new Map<string, 'conflict' | 'check'>();

  constructor(
    private readonly random: SeededRandom,
    private readonly log: CommandLog,
  ) {}

  answer(asked: Asked): Step[] {
    if (asked.purpose === 'summary') return [text('<summary>Some of the work is done.</summary>')];
    if (asked.purpose === 'lesson') return [text('Keep the lines of both sides.')];
    const { task, file } = taskIn(asked);
    if (isDelivered(task)) return answerInDelivery(asked, file);
    const hasFailed = this.recordResults(asked);
    if (asked.shown.includes('Other work was merged'))
      this.repairs.set(task, asked.shown.includes('left conflict markers') ? 'conflict' : 'check');
    // A checkout is on the store's disk, so a write to it can fail. A model would try again.
    const round = asked.round - Number(hasFailed && isItem(task));
    const actions = this.planOf(task)[round];
    if (!actions) return [text(finalAnswerOf(task))];
    const calls = actions.map((action, position) => {
      const id = `toolu_${round}_${position}_${String(this.calls.size).padStart(6, '0')}`;
      this.calls.set(id, { id, task, action, results: new Set() });
      return call(...this.toolUseFor(action, { id, task, file }, `${task} ${round} ${position}`), id);
    });
    return [thinking('What is next?'), text(task.includes('.') ? 'On it.' : LONG_TEXT), ...calls];
  }

  private planOf(task: string): readonly PlannedRound[] {
    if (isItem(task)) return this.repairs.get(task) === 'conflict' ? [...ITEM, ['resolve']] : ITEM;
    return task.includes('.') ? SUBAGENT : this.random.shuffled(task, SESSION);
  }

  /** Notes the results in a request. True if the newest is of a write that failed. */
  private recordResults({ body }: Asked): boolean {
    let hasFailed = false;
    for (const block of body.messages.flatMap(blocksOf)) {
      if (block.type !== 'tool_result') continue;
      const made = this.calls.get(block.tool_use_id);
      if (!made || typeof block.content !== 'string') throw new Error(`Nothing asked for ${JSON.stringify(block)}.`);
      made.results.add(block.content);
      hasFailed = block.is_error === true && (made.action === 'edit' || made.action === 'resolve');
    }
    return hasFailed;
  }

  private toolUseFor(
    action: Action,
    { id, task, file }: Record<'id' | 'task' | 'file', string>,
    label: string,
  ): [string, object] {
    const effect = this.log.effect(task, id, this.random.between(label, 100, 900));
    switch (action) {
      case 'read':
        return ['Read', { file_path: file }];
      case 'edit':
        return ['Edit', { file_path: file, old_string: LAST_LINE, new_string: `${task} ${id}\n${LAST_LINE}` }];
      case 'command':
        return ['Bash', { command: effect }];
      case 'stray':
        return ['Bash', { command: `sleep 3600 & ${effect}` }];
      case 'delegate':
        return ['Agent', { description: 'Help', prompt: promptFor(`${task}.sub`, file) }];
      case 'resolve':
        return ['Bash', { command: `sed -i '/^[<=>|]/d' ${file}` }];
    }
  }
}
