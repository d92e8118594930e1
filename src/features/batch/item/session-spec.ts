// What an item's agent is told.
import fs from 'node:fs/promises';
import type { ChildSpec } from '../../../agent/state/child-specs';
import { sessionKeys } from '../../../agent/state/journal-keys';
import { SessionStore } from '../../../agent/state/session-store';
import type { ItemOutcome, ItemRecord } from '../../../core/item-record';
import { modelOf } from '../../../core/item-tries';
import { stagesOf, surveyOf } from '../../../core/job';
import { paragraphs } from '../../../core/text';
import type { Finding } from '../../../engines/survey/findings';
import { type Fields, fillGlob, fillShell, fillText, keyOf, placeholdersIn } from '../../../engines/templates/template';
import { findingLine, findingLines } from '../campaign/groups';
import { playbookOf, textOfPlaybook } from '../learning/playbook';
import { noteOfPlaybook, noteOfTries } from '../learning/prompts';
import { keepResults } from '../state/item-results';
import type { Ledger } from '../state/ledger';
import type { ItemWorkspace } from './workspace';

const MAX_INLINE_RESULTS_BYTES = 100_000;
const CLEAN_COPY =
  'Your work is checked in a clean copy of the repository. Nothing that you install, or write to a path that git ignores, is there.';
const surveyAdvice = (command: string): string =>
  `The findings in your task come from \`${command}\`, which is run again on your work. They must be gone, and none of their kind may be new elsewhere. Other agents have the other findings, so leave those. Fix the code: a comment that suppresses a finding, a new \`any\`, a looser setting or a deleted file does not count, unless your task allows it.`;

/** These placeholders bring a tool's or a model's text, which must not speak for the user. */
const QUOTED = { findings: '…', previous: '…', results: '…' };

/** Stores the spec of an item's next session. One that `resume`s another is told only the `note`. */
export async function storeSessionSpec(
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
  const survey = surveyOf(job)?.survey;
  const findings =
    survey && !resume && (await listOf(batch.ledger, step.index, await batch.ledger.findingsOf(step.index)));
  const fields = async (): Promise<Fields> =>
    item
      ? { ...item.fields, previous: record.answer ?? '', ...(findings && { findings }) }
      : { results: await resultsOf(batch.ledger) };
  const task = resume ? undefined : fillText(stage.prompt, await fields());
  const isNamed = each.some(({ prompt }) => placeholdersIn(prompt).map(keyOf).includes('findings'));
  const playbook = await playbookOf(batch).current();
  // A conversation that goes on has all that the playbook had when it was last told.
  const news = item && playbook.number > (resume ? (record.playbookVersion ?? 0) : 0) ? playbook : undefined;
  const lessons = news && textOfPlaybook(news);
  const notes = [lessons && noteOfPlaybook(lessons), !resume && record.tries && noteOfTries(record.tries)];
  const told = resume ? [note] : [task, !isNamed && findings, guidance?.[step.index], note];
  // A session that only goes on after a limit has no prompt, and so keeps what it recorded of its files at the start.
  const sent = news?.guidance ?? [];
  const hasPrompt = told.some(Boolean);
  const ownTask = !resume && fillText(stage.prompt, { ...QUOTED, ...item?.fields });
  const { heritage: inherited, options } = common;
  const own = (await workspace.forSession?.(record, isLast)) ?? {};
  const globs = (templates?: string[]): string[] | undefined =>
    item && templates?.map((template) => fillGlob(template, item.fields));
  const advice = [options.appendSystemPrompt, own.item && CLEAN_COPY, survey && surveyAdvice(survey)];
  const spec: ChildSpec = {
    ...common,
    heritage: { ...inherited, variables: { ...inherited.variables, ...own.variables, ...verify?.env } },
    root: workspace.cwd,
    item: own.item,
    resume,
    prompt: hasPrompt ? paragraphs(...told, ...sent) : undefined,
    usersWords: paragraphs(ownTask, !resume && batch.plan.usersGuidance, ...sent),
    // They follow what all items have in common, so a change to them costs nobody the cache.
    notes: [...notes, ...(hasPrompt ? [] : sent)].filter((text) => typeof text === 'string').filter(Boolean),
    command: inherited.lineage.depth === 0 && /^\s*\/[^\s{]+(\s|$)/.test(stage.prompt) ? task : undefined,
    options: {
      ...options,
      model: stage.model ?? modelOf(record, job) ?? options.model,
      jsonSchema: stage.outputSchema,
      judge: isLast ? options.judge : undefined,
      verify: verify?.script,
      protect: globs(job.protect),
      mayEditChecks: globs(job.mayEditChecks),
      testReport: isLast && job.testReport ? fillText(job.testReport, item.fields) : undefined,
      appendSystemPrompt: paragraphs(...advice) || undefined,
    },
  };
  // Otherwise a checkpoint from before the end of the last session could pass for the start of this one.
  if (record.sessionId ?? record.work) await workspace.checkpoint?.(record);
  const sessionId = `${workspace.name}-session-${step.seq + 1}`;
  await new SessionStore(batch.host, sessionId).journal.write(sessionKeys.childSpec, spec);
  return { kind: 'briefed', sessionId, playbookVersion: playbook.number };
}

/** Too many for a prompt are left in a file that the session may read. */
async function resultsOf(ledger: Ledger): Promise<string> {
  const file = await keepResults(ledger, 'results');
  if ((await fs.stat(file)).size <= MAX_INLINE_RESULTS_BYTES) return (await fs.readFile(file, 'utf8')).trimEnd();
  return `(${(await ledger.plan()).items.length} results, one JSON object a line, in ${file})`;
}

/** A long list is cut in the prompt, and whole in a file that the session may read. */
async function listOf(ledger: Ledger, index: number, findings: readonly Finding[]): Promise<string> {
  const [shown, whole] = [findingLines(findings), findings.map(findingLine).join('\n')];
  if (shown === whole) return shown;
  return `${shown}\nAll of them are in ${await ledger.store.outputs.keep(`findings-${index + 1}`, whole)}.`;
}
