import { AccountRefused } from '../../core/errors';
import { withoutCommandOutput } from '../../core/session-input';
import { addSpend, NO_SPEND, type Spend } from '../../core/spend';
import { oneLine } from '../../core/text';
import { ask, type Asked } from '../../engines/model/ask';
import type { ModelProfile } from '../../engines/model/profiles';
import { untilStored } from '../../platform/store/blob-store';
import type { Journal } from '../../platform/store/journal';
import { textIn, usersMessages } from '../context/conversation';
import { asText, escapedJson } from '../context/plain-text';
import { CLASSIFIER_PROMPT } from '../context/prompts';
import { mayAnotherAnswer, secondChoice } from '../session/side-call';
import { type Classification, sessionKeys } from '../state/journal-keys';
import type { ToolCall } from '../tools/tool-registry';
import type { ToolCallScope } from './call-scope';

const MAX_TASK_CHARS = 20_000;
/** A longer call would have to be cut, and what it does could be in the part that was cut. */
const MAX_CALL_CHARS = 60_000;
const MAX_OUTPUT_TOKENS = 4000;
const STALL_SECONDS = 30;

const VERSIONS = ['original', 'rewritten'] as const;

/**
 * Whether the cheap model finds a call safe and in keeping with the task. It is shown the user's words and the call,
 * and nothing that a file or a web page could have written. Any failure withholds approval, but for the account's.
 */
export async function classify(
  scope: ToolCallScope,
  { tool, input }: ToolCall,
  version: (typeof VERSIONS)[number],
): Promise<Classification> {
  const { session, conversation, use, context } = scope;
  const { journal, attempts } = session.store;
  const id = requestIdOf(use.id, version);
  const stored = await journal.read(sessionKeys.classification(id));
  if (stored) return stored;

  const { cheapModel, settings, root } = conversation.setup;
  const call = escapedJson({ tool: tool.name, input, cwd: context.state.cwd, workspace: root });
  if (call.length > MAX_CALL_CHARS)
    return { isApproved: false, why: 'It is too long for the classifier.', spend: NO_SPEND };
  const messages = usersMessages(conversation).map((part) => ({
    ...part,
    text: withoutCommandOutput(part.usersWords ?? part.text),
  }));
  const task = asText(messages, MAX_TASK_CHARS);
  // A request that died with its worker was paid for too.
  const lost = (await journal.create(sessionKeys.classificationClaim(id), {})).created
    ? []
    : await attempts.under(`${id}.`);
  let number = Math.max(0, ...lost.map((attempt) => attempt.number));
  const askOf = (model: ModelProfile): Promise<Asked> =>
    ask(session.host.model, session.store, {
      id,
      number: (number += 1),
      signal: context.signal,
      purpose: 'classify',
      model,
      settings: {
        ...settings,
        outageMinutes: 0,
        streamStallSeconds: Math.min(STALL_SECONDS, settings.streamStallSeconds),
      },
      hasFallback: false,
      request: {
        model: model.id,
        max_tokens: Math.min(MAX_OUTPUT_TOKENS, model.maxOutputTokens),
        system: CLASSIFIER_PROMPT,
        messages: [{ role: 'user', content: `<task>\n${task}\n</task>\n\n<call>\n${call}\n</call>` }],
      },
    });

  const first = await askOf(cheapModel);
  const refuser = refuserOf(first);
  const second = refuser && secondChoice(cheapModel, refuser, conversation.setup);
  if (second && first.kind === 'answered')
    await untilStored(() => attempts.note(id, 'ended', first.last), context.signal);
  const asked = second ? await askOf(second) : first;
  if (asked.kind === 'failed' && asked.fault.kind === 'account') throw new AccountRefused(asked.fault.why);
  return untilStored(() => journal.write(sessionKeys.classification(id), classificationIn(asked)), context.signal);
}

export async function spendOnClassifying(journal: Journal, toolUseId: string): Promise<Spend> {
  const keys = VERSIONS.map((version) => sessionKeys.classification(requestIdOf(toolUseId, version)));
  const classifications = await Promise.all(keys.map((key) => journal.read(key)));
  return classifications.map((one) => one?.spend ?? NO_SPEND).reduce(addSpend);
}

function refuserOf(asked: Asked): 'account' | 'model' | undefined {
  if (asked.kind === 'answered') return mayAnotherAnswer(asked.answer) ? 'model' : undefined;
  return asked.fault.kind === 'account' ? 'account' : undefined;
}

function requestIdOf(toolUseId: string, version: string): string {
  return `${toolUseId}.classified-${version}`;
}

function classificationIn(asked: Asked): Classification {
  if (asked.kind === 'failed') return { isApproved: false, why: 'The classifier did not answer.', spend: asked.spend };
  const { content, stopReason, spend } = asked.answer;
  const [, verdict, reason = ''] = /^\W*(ALLOW|ASK)\b\W*([^]*)/.exec(textIn(content)) ?? [];
  const isApproved = verdict === 'ALLOW' && stopReason === 'end_turn';
  return {
    isApproved,
    why: oneLine(`The classifier ${isApproved ? 'approves' : 'does not approve'}. ${reason}`, 300),
    spend,
  };
}
