import type { Checked } from '../../core/outcomes';
import { oneLine } from '../../core/text';
import { redacted } from '../../platform/secrets/redaction';
import { usersMessages } from '../context/conversation';
import { asText, withoutMiddle } from '../context/plain-text';
import { JUDGE_PROMPT } from '../context/prompts';
import type { StepScope } from '../session/session';
import { askSideCall } from '../session/side-call';

const MAX_RECORD_CHARS = 150_000;
const MAX_OUTPUT_TOKENS = 8000;
const MAX_OBJECTION_CHARS = 4000;
const MAX_ASKINGS = 3;

// A model may think aloud first, and may quote a test runner's "PASS a.test.js" as it does.
const VERDICT_ON_A_LINE = /^[#* ]*(?:verdict[:* ]*)?(PASS|FAIL)[.:* ]*$/im;
const OPENING_VERDICT = /^\W*(?:[Vv]erdict\W*)?(PASS|FAIL)(?:ED)?\b/;

/** What a model finds missing by the user's criteria. A judge that gives no verdict passes nothing. */
export async function judge(scope: StepScope): Promise<Checked['objection']> {
  const { setup, parts } = scope.conversation;
  const { cheapModel: model, options } = setup;
  if (options.judge === undefined) return undefined;

  const chars = Math.min(MAX_RECORD_CHARS, model.contextWindow / 2, setup.model.contextWindow / 2);
  const task = asText(usersMessages({ parts }), chars / 4);
  const work = parts.filter(({ kind }) => kind !== 'user');
  const record = withoutMiddle(asText(work, chars), chars);
  const criteria = redacted(options.judge, await scope.session.secrets(scope.conversation));
  const content = `<criteria>\n${criteria}\n</criteria>\n\n<task>\n${task}\n</task>\n\n<record>\n${record}\n</record>`;
  const max_tokens = Math.min(MAX_OUTPUT_TOKENS, model.maxOutputTokens);
  const request = { model: model.id, max_tokens, system: JUDGE_PROMPT, messages: [{ role: 'user' as const, content }] };

  for (let nth = 1; ; nth += 1) {
    const name = nth > 1 ? `judge-${nth}` : 'judge';
    const answer = await askSideCall(scope, { name, purpose: 'judge', model, request });
    const words = 'text' in answer ? answer.text.trim() : '';
    const verdict = (VERDICT_ON_A_LINE.exec(words) ?? OPENING_VERDICT.exec(words))?.[1]?.toUpperCase();
    if (verdict === 'PASS') return undefined;
    if (verdict) return { by: 'judge', why: `A reviewer finds:\n${withoutMiddle(words, MAX_OBJECTION_CHARS)}` };
    if (nth < MAX_ASKINGS) continue;
    const cause = 'failure' in answer ? answer.failure : `It answered neither PASS nor FAIL, but "${words}"`;
    return { by: 'no_verdict', why: `The judge gave no verdict, so the work has not passed. ${oneLine(cause, 500)}` };
  }
}
