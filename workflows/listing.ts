// What a list of workflows shows of this one: its memo and its search attributes.
import { defineSearchAttributeKey, type SearchAttributeKey, type SearchAttributePair } from '@temporalio/common';
import { upsertMemo, upsertSearchAttributes, workflowInfo } from '@temporalio/workflow';
import type { Spend } from '../src/core/spend';
import { clip } from '../src/core/text';
import { type ListedPhase, type Listing, type Memo, SEARCH_ATTRIBUTES } from '../src/core/visibility';

/** The SQL stores refuse a keyword of more than 255 bytes. */
const KEYWORD_BYTES = 255;

type Field = keyof typeof SEARCH_ATTRIBUTES;

const keyOf = (field: Field): SearchAttributeKey<'KEYWORD'> =>
  defineSearchAttributeKey(SEARCH_ATTRIBUTES[field], 'KEYWORD');
const valueOf = (field: Field): string | undefined => workflowInfo().typedSearchAttributes.get(keyOf(field));

/** A child that was listed by its parent needs none of this. */
export function listStart(
  { memo, isIndexed }: Listing,
  { isChild, batch }: { isChild: boolean; batch?: string },
): void {
  if (!isChild) upsertMemo({ ...memo });
  if (isIndexed && (!isChild || batch))
    upsertSearchAttributes(pairsOf({ repository: memo.cwd, phase: 'running', batch }));
}

export function listPhase(phase: ListedPhase, reason?: string): void {
  const listed = valueOf('phase');
  if (listed !== undefined && listed !== phase) upsertSearchAttributes(pairsOf({ phase, reason }));
}

export function listEnd(reason: NonNullable<Memo['reason']>, { costUsd, isEstimate }: Spend): void {
  if (workflowInfo().memo?.cwd !== undefined) upsertMemo({ reason, costUsd, ...(isEstimate && { isEstimate }) });
  listPhase('closed', reason);
}

/** The search attributes with which a child starts. */
export function inheritedAttributes(): SearchAttributePair[] {
  return valueOf('phase')
    ? pairsOf({ repository: valueOf('repository'), batch: valueOf('batch'), phase: 'running' })
    : [];
}

function pairsOf(values: Partial<Record<Field, string>>): SearchAttributePair[] {
  return Object.entries(values).flatMap(([field, value]: [string, string | undefined]) =>
    value === undefined ? [] : { key: keyOf(field as Field), value: asKeyword(value) },
  );
}

function asKeyword(text: string): string {
  return new TextEncoder().encode(text).length <= KEYWORD_BYTES ? text : clip(text, KEYWORD_BYTES / 3);
}
