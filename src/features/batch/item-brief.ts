import fs from 'node:fs/promises';
import { BRIEF_KEY, type ChildSpec } from '../../agent/state/child-specs';
import { SessionStore } from '../../agent/state/session-store';
import type { ItemRecord } from '../../core/item-record';
import type { ItemOutcome } from '../../core/item-transitions';
import { stagesOf } from '../../core/job';
import { fillGlob, fillShell, fillText } from '../../engines/templates/template';
import type { Batch } from './batches';
import type { ItemWorkspace } from './item-actions';
import { keepResults } from './results';

const MAX_INLINE_RESULTS_BYTES = 100_000;
const CLEAN_COPY =
  'Your work is checked in a clean copy of the repository. Nothing that you install, or write to a path that git ignores, is there.';

/** Stores the brief of an item's next session. One that `resume`s another is told only the `note`. */
export async function briefSession(
  workspace: ItemWorkspace,
  record: ItemRecord,
  { resume, note }: { resume?: string; note?: string },
): Promise<ItemOutcome> {
  const { batch, step } = workspace;
  const item = batch.plan.items[step.index];
  const { job, brief: common, guidance } = batch.plan;
  const { each, gather } = stagesOf(job);
  const stage = item ? each[record.stage] : gather;
  if (!stage) throw new Error('The job has no prompt for an agent.');

  const isLast = item !== undefined && record.stage === each.length - 1;
  const verify = isLast && job.verify ? fillShell(job.verify, item.fields) : undefined;
  const task = resume
    ? undefined
    : fillText(
        stage.prompt,
        item ? { ...item.fields, previous: record.answer ?? '' } : { results: await resultsOf(batch) },
      );
  const variables = Object.entries(verify?.env ?? {}).map(
    ([name, value]) => `${name} is set to ${JSON.stringify(value)}.`,
  );
  const { heritage, options } = common;
  const own = await workspace.forSession(record, isLast);
  const globs = (templates?: string[]): string[] | undefined =>
    item && templates?.map((template) => fillGlob(template, item.fields));
  const advice = [options.appendSystemPrompt, own.item && CLEAN_COPY, variables.join(' ')];
  const brief: ChildSpec = {
    ...common,
    heritage: { ...heritage, variables: { ...heritage.variables, ...own.variables, ...verify?.env } },
    root: workspace.cwd,
    item: own.item,
    resume,
    prompt: resume ? note : [task, guidance?.[step.index], note].filter(Boolean).join('\n\n'),
    command: heritage.lineage.depth === 0 && /^\s*\/[^\s{]+(\s|$)/.test(stage.prompt) ? task : undefined,
    options: {
      ...options,
      model: stage.model ?? options.model,
      jsonSchema: stage.outputSchema,
      judge: isLast ? options.judge : undefined,
      verify: verify?.script,
      protect: globs(job.protect),
      mayEditChecks: globs(job.mayEditChecks),
      testReport: isLast && job.testReport ? fillText(job.testReport, item.fields) : undefined,
      appendSystemPrompt: advice.filter(Boolean).join('\n\n') || undefined,
    },
  };
  // Otherwise a checkpoint from before the end of the last session could pass for the start of this one.
  if (record.sessionId ?? record.work) await workspace.checkpoint(record);
  const sessionId = `${workspace.name}-session-${step.seq + 1}`;
  await new SessionStore(batch.host, sessionId).journal.finish(BRIEF_KEY, brief);
  return { kind: 'briefed', sessionId };
}

/** Too many for a prompt are left in a file that the session may read. */
async function resultsOf({ ledger, plan }: Batch): Promise<string> {
  const file = await keepResults(ledger, 'results');
  if ((await fs.stat(file)).size <= MAX_INLINE_RESULTS_BYTES) return (await fs.readFile(file, 'utf8')).trimEnd();
  return `(${plan.items.length} results, one JSON object a line, in ${file})`;
}
