// The messages of a batch's commits. Their trailers say which batch and item each is.
import { type Job, stagesOf } from '../../../core/job';
import { clip, head, oneLine, tail } from '../../../core/text';
import { type Fields, fillText, keyOf, placeholdersIn } from '../../../engines/templates/template';
import type { LoggedCommit } from '../../../platform/checkouts/repository';
import { digest } from '../../../platform/files/digest';
import { findCommit } from '../../../platform/git/commits';
import type { Git } from '../../../platform/git/git';
import { redacted } from '../../../platform/secrets/redaction';
import type { PlannedItem } from './order';

const MAX_SUBJECT_CHARS = 72;
/** Of an item that is added to a subject. The rest is left for the task. */
const MAX_LABEL_CHARS = 48;

/** How the prompt of a stage that changes nothing tends to begin. */
const ONLY_LOOKS =
  /^(?:analy[sz]e|assess|audit|check|confirm|describe|examine|explain|find|identify|inspect|investigate|list|look|plan|read|report|review|study|summari[sz]e|verify)\b/i;
const SETS_THE_SCENE = /^(?:you are|you['’]re|act as)\b/i;
const SENTENCE_END = /(?<!\b(?:e\.g|i\.e|etc|vs))[.!?](?:\s+|$)|:[ \t]*(?:\n|$)|\n\s*\n|\n(?=\s*(?:[-*]|\d+\.) )/;
/** A subject that was cut must not end on one of these. */
const DANGLING = /(?:[\s,;:(-]+(?:a|an|and|as|at|by|for|from|in|into|its|of|on|or|so|that|the|to|with))*[\s,;:(-]*$/i;
const ENDS_IN_TRAILERS = /\n\n([\w-]+: .*\n?)+$/;

export const BATCH_TRAILER = 'Longhaul-Batch: ';
export const batchTrailerOf = (batchId: string): string => BATCH_TRAILER + oneLine(batchId);

const markOf = (runId: string): string => digest(runId).slice(0, 8);

export function messageFor(
  { runId, job, items }: { runId: string; job: Job; items: readonly PlannedItem[] },
  batchId: string,
  index: number,
): string {
  const own = redacted(commitMessageOf(job, items[index]?.fields ?? {}), []).trimEnd();
  const trailers = `${batchTrailerOf(batchId)}\nLonghaul-Item: ${markOf(runId)}/${index + 1}`;
  return `${own}${ENDS_IN_TRAILERS.test(own) ? '\n' : '\n\n'}${trailers}`;
}

/** The index of the item of this run that a commit is. */
export function itemOf({ message }: LoggedCommit, runId: string): number | undefined {
  const [, mark, number] = /\nLonghaul-Item: (\w+)\/(\d+)\n*$/.exec(message) ?? [];
  return mark === markOf(runId) ? Number(number) - 1 : undefined;
}

/** Where a batch began whose plan does not say: below its oldest commit, or at the tip if it has none yet. */
export async function startOf(git: Git, branch: string, batchId: string): Promise<string | undefined> {
  const tip = await findCommit(git, `refs/heads/${branch}`);
  return tip && ((await belowOldestCommit(git, tip, batchId)) ?? tip);
}

/** The parent of a batch's oldest commit. Undefined if `tip` has none of its commits. */
export async function belowOldestCommit(git: Git, tip: string, batchId: string): Promise<string | undefined> {
  const trailer = batchTrailerOf(batchId);
  const log = await git.text(['log', '-z', '--first-parent', '--format=%P%n%B', '-F', `--grep=${trailer}`, tip, '--']);
  return log
    .split('\0')
    .findLast((entry) => entry.split('\n').includes(trailer))
    ?.split(/\s/, 1)[0];
}

/** The job's `commitMessage` for an item, or else a subject that says what was asked, and of which item. */
export function commitMessageOf(job: Job, fields: Fields): string {
  const inOneLine = Object.fromEntries(Object.entries(fields).map(([name, value]) => [name, oneLine(value, Infinity)]));
  // Git takes the whole first paragraph for the subject.
  const [first = '', ...rest] = (job.commitMessage ?? '').trim().split(/\n\s*\n/);
  const subject = withoutControls(fillText(first, inOneLine)).trim();
  const body = withoutControls(fillText(rest.join('\n\n'), fields)).trimEnd();
  return [subject || defaultMessage(job, inOneLine), body].filter(Boolean).join('\n\n');
}

function withoutControls(text: string): string {
  return text.replace(/\r\n?/g, '\n').replace(/[^\P{Cc}\n\t]/gu, '');
}

function defaultMessage(job: Job, fields: Fields): string {
  const { item = '' } = fields;
  const template = taskSentence(job);
  const sentence = oneLine(fillText(template, fields), Infinity);
  const named = placeholdersIn(template).map(keyOf);
  const namesItem = Object.entries(fields).some(([name, value]) => value === item && named.includes(keyOf(name)));
  const whole = cutAtWord(sentence, MAX_SUBJECT_CHARS);
  // A short item such as `a` could be taken for a word that stands before it.
  const before = oneLine(fillText(template, { ...fields, item: '\u{10FFFF}' }), Infinity).indexOf('\u{10FFFF}');
  if (namesItem && whole.includes(item, before)) return whole;

  const label = labelOf(item);
  const room = MAX_SUBJECT_CHARS - label.length - ' ()'.length;
  const task = cutAtWord(sentence, before > 0 ? Math.min(room, before) : room);
  const subject = task && before !== 0 ? `${task} (${label})` : `Update ${label}`;
  return label === item ? subject : `${subject}\n\nItem: ${item}`;
}

/** The first sentence of the stage that does the work, as a template. */
function taskSentence(job: Job): string {
  const stages = stagesOf(job).each.map((stage) => ({ ...stage, sentence: firstSentence(stage.prompt) }));
  if (stages.length === 0) return 'Apply the codemod to {{item}}';
  const working = stages.filter(({ sentence }) => sentence && !ONLY_LOOKS.test(sentence));
  const stage = working.find(({ outputSchema }) => !outputSchema) ?? working[0] ?? stages[0];
  return stage?.sentence || 'Update {{item}}';
}

function firstSentence(prompt: string): string {
  const sentences = prompt
    // What an earlier stage said, or a list of findings, ends the sentence that quotes it.
    .replace(/(?<!\\)\{\{\W*(?:previous|findings)\W*?\}\}/gi, '\n\n')
    .replace(/^[ \t]*#+ .*\n(?=\s*\S)/gm, '')
    .split(SENTENCE_END)
    .map((sentence) => oneLine(sentence, Infinity).replace(/^(?:#+ |[-*] )?(?:please,? )?/i, ''));
  const sentence = sentences.find((one) => /\p{L}/u.test(one) && !SETS_THE_SCENE.test(one)) ?? '';
  return sentence
    .replace(/[\s,;:]+$/, '')
    .replace(/^\p{Ll}+(?= )/u, (word) => word.charAt(0).toUpperCase() + word.slice(1));
}

function cutAtWord(text: string, length: number): string {
  if (text.length <= length) return text;
  const space = text.lastIndexOf(' ', length);
  return head(text, space > 0 ? space : length).replace(DANGLING, '');
}

/** Paths differ at their end, and other texts at their start. */
function labelOf(item: string): string {
  if (item.length <= MAX_LABEL_CHARS) return item;
  if (!item.includes('/')) return clip(item, MAX_LABEL_CHARS);
  return `…${tail(item, MAX_LABEL_CHARS - 1).replace(/^[^/]*(?=\/.)/, '')}`;
}
