// What the user decides reaches the model as a call's result, but it is the user's word and must last like a message.
import type Anthropic from '@anthropic-ai/sdk';
import type { CallResult, Part, Round, TextPart } from '../state/entries';
import { callsIn, textIn } from './conversation';
import { escapedJson, withoutMiddle, withoutTags } from './plain-text';

/** Release 0.1.0 marked the user's denials only by these words, with which no rule, hook or tool could begin one. */
const USERS_DENIAL = 'Permission denied. The user said no.';
/** Enough to know the call again. A denied Write may hold a whole file. */
const MAX_CALL_CHARS = 1000;
const TOPIC = 'decision ';

/** The denials, answers and approved plans of a round, as parts that no layer touches. */
export function decisionsIn(round: Round): TextPart[] {
  return callsIn(round.content).flatMap((call, index) => {
    const result = round.results[index];
    const text = result && decisionOn(call, result, round);
    return text
      ? { kind: 'standing', topic: `${TOPIC}${round.id} ${index}`, turn: round.turn, text: withoutTags(text) }
      : [];
  });
}

export function isFromUser(part: Part): boolean {
  return part.kind === 'user' || (part.kind === 'standing' && part.topic?.startsWith(TOPIC) === true);
}

function decisionOn(
  { name, input }: Anthropic.ToolUseBlockParam,
  { status, text, isUsersDenial }: CallResult,
  { turn, content }: Round,
): string | undefined {
  if (status === 'denied' && (isUsersDenial ?? text.startsWith(USERS_DENIAL))) {
    const call = `${name} ${withoutMiddle(escapedJson(input), MAX_CALL_CHARS)}`;
    return `In turn ${turn} you asked for ${call}\n${text}`;
  }
  if (status !== 'ok') return undefined;
  if (name === 'AskUserQuestion')
    return `In turn ${turn} you asked the user ${escapedJson(input)}\nThe answer:\n${text}`;
  if (name !== 'ExitPlanMode') return undefined;
  const plan: unknown = Reflect.get(Object(input), 'plan');
  return `In turn ${turn} this plan was approved, and plan mode ended:\n${typeof plan === 'string' ? plan : textIn(content)}`;
}
