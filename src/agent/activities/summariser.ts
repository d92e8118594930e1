import type { Demand, Plan } from '../../core/context-plan';
import type { Conversation, View } from '../context/conversation';
import { type Compactor, nameOf } from '../context/layers';
import { estimateJson, tokensOf } from '../context/size';
import { summaryIn, summaryRequest } from '../context/summary-request';
import type { StepScope } from '../session/session';
import type { Part } from '../state/entries';
import { sessionKeys } from '../state/journal-keys';
import { askAside } from './side-call';

/** A summary that is longer than this share of its original is of no use. */
const MAX_SUMMARY_SHARE = 0.5;

/** Gets summaries from the model, or from the journal if they were staged. */
export class Summariser implements Compactor {
  failure: string | undefined;
  readonly outputs: Compactor['outputs'];

  constructor(
    private readonly scope: StepScope,
    private readonly demand: Demand,
  ) {
    this.outputs = scope.session.store.outputs;
  }

  async summarise(parts: readonly Part[], view: View, { layer }: Plan): Promise<string | undefined> {
    const { scope, demand } = this;
    const { journal } = scope.session.store;
    const name = nameOf(parts);
    const instructions = demand.kind === 'manual' ? demand.instructions : undefined;
    const key = sessionKeys.summary(instructions ? `${name}-${scope.key}` : name);
    const staged = await journal.read(key);
    if (staged !== undefined) return staged;

    // The model sees no turn numbers in its own context, so it can sum up only the whole of it.
    const cached: Conversation | undefined =
      layer === 'autocompact' && demand.kind === 'when_due' ? scope.conversation : undefined;
    const job = { parts, view, cached, instructions, failures: scope.step.summaryFailures };
    const answer = await askAside(scope, { name, purpose: 'summary', ...summaryRequest(job) });
    if ('failure' in answer) return this.fail(answer.failure);

    const summary = summaryIn(answer.text);
    const original = parts.reduce((total, part) => total + tokensOf(part, view.gauge), 0);
    if (summary === undefined) return this.fail('The answer held no summary.');
    const isTooLong =
      demand.kind !== 'manual' && estimateJson(summary) * view.gauge.density > original * MAX_SUMMARY_SHARE;
    return isTooLong ? this.fail('It was hardly shorter than what it summarised.') : journal.write(key, summary);
  }

  private fail(why: string): undefined {
    this.failure = `A summary failed. ${why}`;
    return undefined;
  }
}
