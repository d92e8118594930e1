// Turns the trouble that an item had into a lesson for the others. No batch fails or waits long for want of one.
import type { Conversation } from '../../../agent/context/conversation';
import { latestConversation } from '../../../agent/context/conversations';
import { asText, withoutMiddle } from '../../../agent/context/plain-text';
import type { Attempt } from '../../../agent/session/session';
import { askOnce } from '../../../agent/session/side-call';
import { SessionStore } from '../../../agent/state/session-store';
import type { LessonRequest } from '../../../core/batch-ports';
import type { ItemRef } from '../../../core/batch-state';
import { AccountRefused } from '../../../core/errors';
import type { ItemRecord } from '../../../core/item-record';
import { addSpend, NO_SPEND, type Spend } from '../../../core/spend';
import { oneLine, paragraphs } from '../../../core/text';
import type { Model } from '../../../engines/model/model';
import { redacted } from '../../../platform/secrets/redaction';
import type { Storage } from '../../../platform/store/storage';
import type { Batch } from '../state/batches';
import { playbookOf, textOfPlaybook } from './playbook';
import { LESSON_PROMPT, mergingPrompt, NO_LESSON, tagged, textOfTry } from './prompts';

const MAX_LESSONS = 16;
/** So that merging is not needed again at once. */
const LESSONS_AFTER_MERGING = 10;
const MAX_LESSON_CHARS = 400;
/** A longer answer is not a lesson that ran over, but something else. */
const MAX_ANSWER_CHARS = 1500;
const MAX_RECORD_CHARS = 16_000;
const MAX_OUTPUT_TOKENS = 4000;
const PATIENCE = { outageMinutes: 1, streamStallSeconds: 60 };

export async function learnFrom(
  host: Storage & { readonly model: Model },
  batch: Batch,
  { items, budgetLeftUsd }: LessonRequest,
  attempt: Attempt,
): Promise<Spend> {
  const { ledger } = batch;
  const playbook = playbookOf(batch);
  const idOf = ({ index, seq }: ItemRef): string => `lesson-${index}-${seq}`;
  let spend: Spend = NO_SPEND;

  async function ask(id: string, { setup }: Conversation, system: string, content: string): Promise<string> {
    const { cheapModel: model } = setup;
    const max_tokens = Math.min(MAX_OUTPUT_TOKENS, model.maxOutputTokens);
    const request = { model: model.id, max_tokens, system, messages: [{ role: 'user' as const, content }] };
    const left = budgetLeftUsd && budgetLeftUsd - spend.costUsd;
    const call = { id, purpose: 'lesson', model, request, settings: PATIENCE, budgetLeftUsd: left, hasFallback: false };
    const answer = await askOnce(host.model, ledger.store, { ...attempt, ...call }).catch((error: unknown) => {
      if (error instanceof AccountRefused) return { failure: error.message };
      throw error;
    });
    spend = addSpend(spend, await ledger.store.attempts.spendUnder(`${id}.`));
    return 'text' in answer ? redacted(answer.text, []).trim() : '';
  }

  for (const ref of items) {
    const record = await ledger.read(ref);
    const conversation = record?.sessionId && (await latestConversation(new SessionStore(host, record.sessionId)));
    if (!record || !conversation) continue;
    const known = textOfPlaybook(await playbook.current());
    const content = paragraphs(tagged('lessons', known), tagged('record', recordOf(record, conversation)));
    const lesson = lessonIn(await ask(`${idOf(ref)}-write`, conversation, LESSON_PROMPT, content));
    if (!lesson) continue;
    const { lessons } = await playbook.change((current) =>
      textOfPlaybook(current).includes(lesson) ? undefined : { lessons: [...current.lessons, lesson] },
    );
    // A retry that finds the lessons merged has still to count what that cost.
    const mergeId = `${idOf(ref)}-merge`;
    if (lessons.length <= MAX_LESSONS) {
      spend = addSpend(spend, await ledger.store.attempts.spendUnder(`${mergeId}.`));
      continue;
    }
    const list = tagged('lessons', textOfPlaybook({ kept: '', lessons }));
    const merged = lessonsIn(await ask(mergeId, conversation, mergingPrompt(LESSONS_AFTER_MERGING), list));
    await playbook.change((current) => {
      // If the user has edited them meanwhile, that stands.
      if (!lessons.every((one) => current.lessons.includes(one))) return undefined;
      const newer = current.lessons.filter((one) => !lessons.includes(one));
      return { lessons: [...(merged.length > 0 ? merged : lessons), ...newer].slice(-MAX_LESSONS) };
    });
  }
  return spend;
}

function recordOf({ standing, reason, tries = [] }: ItemRecord, { parts, setup }: Conversation): string {
  const chars = Math.min(MAX_RECORD_CHARS, setup.cheapModel.contextWindow / 2);
  const work = parts.filter(({ kind }) => kind === 'user' || kind === 'round' || kind === 'note');
  const earlier = withoutMiddle(tries.map(textOfTry).join('\n\n'), chars / 4);
  const ending = `It ended as ${standing}. ${reason}`;
  return paragraphs(earlier, withoutMiddle(asText(work, chars), chars), ending);
}

function lessonIn(answer: string): string | undefined {
  if (answer.length > MAX_ANSWER_CHARS || new RegExp(`^\\W*${NO_LESSON}\\b`).test(answer)) return undefined;
  return oneLine(answer.replace(/^(?:[-*] +|\**lesson:?\**:? *)/i, ''), MAX_LESSON_CHARS) || undefined;
}

function lessonsIn(answer: string): string[] {
  return (answer.match(/^[-*] .+/gm) ?? []).flatMap((line) => lessonIn(line) ?? []);
}
