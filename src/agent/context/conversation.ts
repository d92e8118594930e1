import type Anthropic from '@anthropic-ai/sdk';
import { applyEffect, type ToolState } from '../../core/effects';
import { explanationOf, type PermissionDenial } from '../../core/session-api';
import { promptTokens } from '../../core/spend';
import type { Head } from '../../core/state';
import { clip } from '../../core/text';
import { withObjectInput } from '../../engines/model/blocks';
import { meaningOf } from '../../engines/model/model';
import type { Journal } from '../../platform/store/journal';
import type { Conclusion } from '../state/child-specs';
import type {
  AnswerEntry,
  CallResult,
  InputEntry,
  Part,
  TextPart,
  Round,
  ContextSnapshot,
  ToolUse,
} from '../state/entries';
import { sessionKeys } from '../state/journal-keys';
import type { Stored } from '../state/transcript';
import { lapsesAfter } from './prompt-cache';
import { calibrated, withinMediaBudget } from './size';

/** What the model is shown, and what tools know. */
export interface ContextView extends Omit<ContextSnapshot, 'toolState'> {
  readonly toolState: ToolState;
}

/** What the transcript up to `head` amounts to. */
export interface Conversation extends ContextView {
  readonly head: Head;
  /** The turns before the current epoch. */
  readonly epochTurns: number;
}

export function fold(before: Conversation | undefined, entry: Stored): Conversation {
  const head = entry.id;
  if (entry.kind === 'epoch') {
    const { toolState, ...snapshot } = entry.snapshot;
    const knownFiles = new Map(toolState.knownFiles);
    const parts = snapshot.parts.map((part) =>
      part.kind === 'round' ? { ...part, content: part.content.map(withObjectInput) } : part,
    );
    return { ...snapshot, parts, head, epochTurns: snapshot.turns, toolState: { ...toolState, knownFiles } };
  }
  if (!before) throw new Error(`The transcript entry ${head} does not descend from the start of a session.`);
  if (entry.kind === 'input') return { ...before, ...withInput(before, entry), head };
  return { ...before, ...withAnswer(before, entry), cacheLapses: lapsesAfter(before, entry.answer.usage), head };
}

/** The start of a new epoch. Thinking is signed together with all that came before it, so none can be kept. */
export function snapshotOf(view: ContextView): ContextSnapshot {
  const { setup, turns, parts, gauge, settledAt, toolState, denials, hasWorkedSinceDenial, cacheLapses } = view;
  const stored = {
    parts: parts.map(withoutThinking),
    toolState: { ...toolState, knownFiles: [...toolState.knownFiles] },
  };
  return { setup, turns, gauge, settledAt, denials, hasWorkedSinceDenial, cacheLapses, ...stored };
}

function withoutThinking(part: Part): Part {
  if (part.kind !== 'round' || !part.content.some(isThinking)) return part;
  return { ...part, content: part.content.filter((block) => !isThinking(block)) };
}

function withAnswer(before: ContextView, { id, answer }: Stored<AnswerEntry>): ContextView {
  const turn = before.turns + 1;
  const isWhole = meaningOf(answer.stopReason) === 'whole';
  // Even a complete call of an unfinished answer may rely on one that never came.
  const content = isWhole ? answer.content.map(withObjectInput) : answer.content.filter(isText);
  return {
    ...before,
    turns: isWhole ? turn : before.turns,
    parts: [...before.parts, { kind: 'round', id, turn, results: [], content }],
    gauge: calibrated(before, promptTokens(answer.usage)),
  };
}

export function withInput(before: ContextView, { results, prose, effects }: Omit<InputEntry, 'kind'>): ContextView {
  const round = lastRound(before);
  const bare = results.map((result) => (result.prose ? { ...result, prose: undefined } : result));
  const settled = round && results.length > 0 ? before.parts.with(-1, { ...round, results: bare }) : before.parts;
  const attached = prose.some(({ media }) => media) ? withinMediaBudget(prose, before.setup) : prose;
  const said = [...results.flatMap((result) => result.prose ?? []), ...attached];
  return {
    ...before,
    parts: [...settled, ...said.map((part) => ({ ...part, turn: before.turns }))],
    ...withDenials(before, openCalls(before), results),
    toolState: effects.reduce(applyEffect, afterResults(before.toolState, results)),
  };
}

export function afterResults(state: ToolState, results: readonly CallResult[]): ToolState {
  return results.flatMap(({ effects }) => effects).reduce(applyEffect, state);
}

/** The state that those of `calls` which have finished have left. */
export async function stateAfter(journal: Journal, view: ContextView, calls: readonly ToolUse[]): Promise<ToolState> {
  const results = await Promise.all(calls.map(({ id }) => journal.read(sessionKeys.callResult(id))));
  const finished = results.filter((result) => result !== undefined);
  return afterResults(view.toolState, finished);
}

function lastRound({ parts }: ContextView): Round | undefined {
  const last = parts.at(-1);
  return last?.kind === 'round' ? last : undefined;
}

/** The calls of the last answer, until their results are in the transcript. */
export function openCalls(view: ContextView): Anthropic.ToolUseBlockParam[] {
  const round = lastRound(view);
  return round?.results.length === 0 ? callsIn(round.content) : [];
}

export function usersMessages({ parts }: Pick<ContextView, 'parts'>): TextPart[] {
  return parts.filter((part): part is TextPart => part.kind === 'user');
}

/** The text of the last answer, with the pieces of it that were cut off by the output limit. */
export function lastWords({ parts, turns }: ContextView): string {
  const pieces = parts.filter((part): part is Round => part.kind === 'round' && part.turn === turns);
  return pieces.map(({ content }) => textIn(content)).join('');
}

export function callsIn(content: readonly Anthropic.ContentBlockParam[]): Anthropic.ToolUseBlockParam[] {
  return content.filter((block) => block.type === 'tool_use');
}

export function textIn(content: readonly Anthropic.ContentBlockParam[]): string {
  return content
    .filter(isText)
    .map(({ text }) => text)
    .join('');
}

export function isThinking({ type }: Anthropic.ContentBlockParam): boolean {
  return type === 'thinking' || type === 'redacted_thinking';
}

function isText(block: Anthropic.ContentBlockParam): block is Anthropic.TextBlockParam {
  return block.type === 'text';
}

// Denials are part of the workflow's result, which must stay small.
const MAX_DENIALS = 100;
const MAX_FIELD_CHARS = 500;

type Denials = Pick<ContextSnapshot, 'denials' | 'hasWorkedSinceDenial'>;

/** The denials before a round, and then the calls of that round that were denied. */
function withDenials(before: Denials, calls: readonly ToolUse[], results: readonly CallResult[]): Denials {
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

/** What a later part on the same topic has replaced, and the skills of earlier user turns. */
export function outdatedIn({ parts, toolState }: ContextView): Set<Part> {
  const outdated = new Set<Part>();
  const laterTopics = new Set<string | undefined>();
  for (const part of parts.toReversed()) {
    if (part.kind !== 'standing' && part.kind !== 'skill') continue;
    const hasLapsed = part.kind === 'skill' && !toolState.skills.some(({ name }) => `/${name}` === part.topic);
    if (hasLapsed || laterTopics.has(part.topic)) outdated.add(part);
    laterTopics.add(part.topic);
  }
  return outdated;
}

/** Drops those that cost the cache nothing: the ones after the start that `view` still shares with `cached`. */
export function withoutOutdated(view: ContextView, cached: readonly Part[] = []): ContextView {
  const outdated = outdatedIn(view);
  const firstChange = view.parts.findIndex((part, index) => part !== cached[index]);
  if (firstChange < 0) return view;
  return { ...view, parts: view.parts.filter((part, index) => index < firstChange || !outdated.has(part)) };
}

/** By name. Unlike the tools' state, the parts are true of a conversation that was rewound to before a message. */
export function skillsOfLastUserTurn({ parts }: ContextView): string[] {
  const { turn } = parts.findLast(({ kind }) => kind === 'user') ?? {};
  const since = parts.slice(parts.findIndex((part) => part.kind === 'user' && part.turn === turn));
  return [...new Set(since.flatMap((part) => (part.kind === 'skill' ? (part.topic?.slice('/'.length) ?? []) : [])))];
}

/** What the model was last told on a topic. */
export function lastTextOn({ parts }: ContextView, topic: string): string | undefined {
  const part = parts.findLast((one) => one.kind !== 'round' && one.topic === topic);
  return part?.kind === 'round' ? undefined : part?.text;
}
