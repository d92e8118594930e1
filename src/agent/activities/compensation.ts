import { clip } from '../../core/text';
import { COMPENSATED } from '../state/undoable';
import { forTheModel } from '../tools/pipeline';
import { asAdmitted } from './admission';
import type { ToolCallScope } from './call-scope';

const MAX_FAILURE_CHARS = 200;

/** Has the tool undo a call, once. Returns what came of that, for the user. */
export async function compensateCall(scope: ToolCallScope): Promise<string> {
  const { use, context } = scope;
  const key = `${use.id}.compensation`;
  const call = await asAdmitted(scope);
  if ('refusal' in call || !call.tool.compensation) return `This worker has no tool that can undo ${use.name}.`;
  if (!(await context.journal.claim(key, {})).created) {
    return (await context.journal.resultOf<string>(key)) ?? 'It was begun before, and its outcome is unknown.';
  }
  const outcome = await call.tool.compensation.run(call.input, context).then(
    () => COMPENSATED,
    (error: unknown) => `It failed: ${clip(forTheModel(error, context), MAX_FAILURE_CHARS)}`,
  );
  return context.journal.finish(key, outcome);
}
