import { explanationOf, type PermissionDenial } from '../../core/session-api';
import { clip } from '../../core/text';
import type { Conclusion } from '../state/child-specs';
import type { CallResult, Snapshot, ToolUse } from '../state/entries';

// Denials are part of the workflow's result, which must stay small.
const MAX_DENIALS = 100;
const MAX_FIELD_CHARS = 500;

type Denials = Pick<Snapshot, 'denials' | 'hasWorkedSinceDenial'>;

/** The denials before a round, and then the calls of that round that were denied. */
export function withDenials(before: Denials, calls: readonly ToolUse[], results: readonly CallResult[]): Denials {
  const denied = calls.flatMap(({ id, name, input }, index): PermissionDenial[] => {
    const result = results[index];
    if (result?.status !== 'denied') return [];
    return [{ tool_name: name, tool_use_id: id, tool_input: shortened(input), explanation: result.denial }];
  });
  const last = results.findLast(({ status }) => status === 'denied' || status === 'ok');
  return {
    denials: [...before.denials, ...denied].slice(-MAX_DENIALS),
    hasWorkedSinceDenial: last ? last.status === 'ok' : before.hasWorkedSinceDenial,
  };
}

export function lastDenial({ denials, hasWorkedSinceDenial }: Denials): Conclusion['denial'] {
  const last = denials.at(-1);
  return last && { text: explanationOf(last), wasLastCall: !hasWorkedSinceDenial };
}

function shortened(input: unknown): unknown {
  const shorten = (_: string, value: unknown): unknown =>
    typeof value === 'string' ? clip(value, MAX_FIELD_CHARS) : value;
  return JSON.parse(JSON.stringify(input, shorten));
}
