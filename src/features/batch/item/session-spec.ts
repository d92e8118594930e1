// What an item's agent is told.
import fs from 'node:fs/promises';
import type { ChildSpec } from '../../../agent/state/child-specs';
import { sessionKeys } from '../../../agent/state/journal-keys';
import { SessionStore } from '../../../agent/state/session-store';
import type { ItemAction, ItemOutcome, ItemRecord } from '../../../core/item-record';
import { modelOf } from '../../../core/item-tries';
import { type Stage, stagesOf, surveyOf } from '../../../core/job';
import { paragraphs } from '../../../core/text';
import type { Finding } from '../../../engines/survey/findings';
import { type Fields, fillGlob, fillShell, fillText, keyOf, placeholdersIn } from '../../../engines/templates/template';
import { findingLine, findingLines } from '../campaign/groups';
import { playbookOf, type PlaybookVersion, textOfPlaybook } from '../learning/playbook';
import { noteOfPlaybook, noteOfTries } from '../learning/prompts';
import { keepResults } from '../state/item-results';
import type { Ledger } from '../state/ledger';
import type { ItemWorkspace } from './workspace';

const MAX_INLINE_RESULTS_BYTES = 100_000;
const SLASH_COMMAND = /^\s*\/[^\s{]+(\s|$)/;
const CLEAN_COPY =
  'Your work is checked in a clean copy of the repository. Nothing that you install, or write to a path that git ignores, is there.';
const surveyAdvice = (command: string): string =>
  `The findings in your task come from \`${command}\`, which is run again on your work. They must be gone, and none of their kind may be new elsewhere. Other agents have the other findings, so leave those. Fix the code: a comment that suppresses a finding, a new \`any\`, a looser setting or a deleted file does not count, unless your task allows it.`;

/** These placeholders bring a tool's or a model's text, which must not speak for the user. */
const QUOTED = { findings: '…', previous: '…', results: '…' };

/** One that `resume`s another is told only the `note`. */
type SessionCause = Pick<Extract<ItemAction, { kind: 'brief' }>, 'resume' | 'note'>;

/** Stores the spec of an item's next session. */
export async function storeSessionSpec(
  workspace: ItemWorkspace,
  record: ItemRecord,
  cause: SessionCause,
): Promise<ItemOutcome> {
  const { batch, step } = workspace;
  const { each, gather } = stagesOf(batch.plan.job);
  const stage = batch.plan.items[step.index] ? each[record.stage] : gather;
  if (!stage) throw new Error('The job has no prompt for an agent.');

  const playbook = await playbookOf(batch).current();
  const spec: ChildSpec = {
    ...batch.plan.brief,
    ...(await wordsFor(workspace, record, stage, playbook, cause)),
    ...(await settingsFor(workspace, record, stage)),
    resume: cause.resume,
  };
  // Otherwise a checkpoint from before the end of the last session could pass for the start of this one.
  if (record.sessionId ?? record.work) await workspace.checkpoint?.(record);
  const sessionId = `${workspace.name}-session-${step.seq + 1}`;
  await new SessionStore(batch.host, sessionId).journal.write(sessionKeys.childSpec, spec);
  return { kind: 'briefed', sessionId, playbookVersion: playbook.number };
}

/** The prompt, and the notes that go before it. */
async function wordsFor(
  workspace: ItemWorkspace,
  record: ItemRecord,
  stage: Stage,
  playbook: PlaybookVersion,
  { resume, note }: SessionCause,
): Promise<Pick<ChildSpec, 'prompt' | 'usersWords' | 'notes' | 'command'>> {
  const { plan } = workspace.batch;
  const { index } = workspace.step;
  const item = plan.items[index];
  // A conversation that goes on has all that the playbook had when it was last told.
  const news = item && playbook.number > (resume ? (record.playbookVersion ?? 0) : 0) ? playbook : undefined;
  const lessons = news && textOfPlaybook(news);
  const sent = news?.guidance ?? [];
  const { task, findings } = resume ? {} : await taskFor(workspace, record, stage);
  const told = resume ? [note] : [task, findings, plan.guidance?.[index], note];
  // A session that only goes on after a limit has no prompt, and so keeps what it recorded of its files at the start.
  const hasPrompt = told.some(Boolean);
  const own = resume ? [] : [fillText(stage.prompt, { ...QUOTED, ...item?.fields }), plan.usersGuidance];
  // They follow what all items have in common, so a change to them costs nobody the cache.
  const notes = [lessons && noteOfPlaybook(lessons), !resume && record.tries && noteOfTries(record.tries)];
  return {
    prompt: hasPrompt ? paragraphs(...told, ...sent) : undefined,
    usersWords: paragraphs(...own, ...sent),
    notes: [...notes, ...(hasPrompt ? [] : sent)].filter((text) => typeof text === 'string').filter(Boolean),
    command: plan.brief.heritage.lineage.depth === 0 && SLASH_COMMAND.test(stage.prompt) ? task : undefined,
  };
}

/** The stage's prompt, filled in, and a campaign's findings if no prompt of the job has a place for them. */
async function taskFor(
  { batch: { plan, ledger }, step: { index } }: ItemWorkspace,
  record: ItemRecord,
  stage: Stage,
): Promise<{ task?: string; findings?: string }> {
  const item = plan.items[index];
  const findings = surveyOf(plan.job) && (await listOf(ledger, index, await ledger.findingsOf(index)));
  const fields: Fields = item
    ? { ...item.fields, previous: record.answer ?? '', ...(findings && { findings }) }
    : { results: await resultsOf(ledger) };
  const isNamed = stagesOf(plan.job).each.some(({ prompt }) => placeholdersIn(prompt).map(keyOf).includes('findings'));
  return { task: fillText(stage.prompt, fields), findings: isNamed ? undefined : findings };
}

/** Where the session works, with which model, and what its work is held to. Only the last stage's is checked. */
async function settingsFor(
  workspace: ItemWorkspace,
  record: ItemRecord,
  stage: Stage,
): Promise<Pick<ChildSpec, 'root' | 'item' | 'heritage' | 'options'>> {
  const { job, items, brief } = workspace.batch.plan;
  const { heritage, options } = brief;
  const item = items[workspace.step.index];
  const isLast = item !== undefined && record.stage === stagesOf(job).each.length - 1;
  const verify = isLast && job.verify ? fillShell(job.verify, item.fields) : undefined;
  const survey = surveyOf(job)?.survey;
  const own = (await workspace.forSession?.(record, isLast)) ?? {};
  const globs = (templates?: string[]): string[] | undefined =>
    item && templates?.map((template) => fillGlob(template, item.fields));
  const advice = [options.appendSystemPrompt, own.item && CLEAN_COPY, survey && surveyAdvice(survey)];
  return {
    root: workspace.cwd,
    item: own.item,
    heritage: { ...heritage, variables: { ...heritage.variables, ...own.variables, ...verify?.env } },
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
