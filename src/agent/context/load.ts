import type Anthropic from '@anthropic-ai/sdk';
import type { ContextItem, ContextLoad } from '../../core/context-plan';
import { plural } from '../../core/text';
import type { CallResult, Part, Round } from '../state/entries';
import { callsIn, outdatedIn, textIn, type ContextView } from './conversation';
import { decisionsIn, isFromUser } from './decisions';
import { mediaOf } from './media';
import { estimateJson, tokensIn, tokensOf, UNCALIBRATED, workingWindow } from './size';

/** A shorter result is hardly longer than the pointer that would replace it. */
const MIN_CLEARABLE_CHARS = 500;
const POINTER_TOKENS = 40;
/** More text than this beside a call may hold a finding. */
const MAX_ASIDE_CHARS = 200;
const USUAL_REWRITE_FACTOR = 11.5;

/** A search is easily made again, and the briefing has the latest todo list and progress file. */
const FLEETING_TOOLS = new Set(['Glob', 'Grep', 'TodoWrite', 'Progress']);

/** The context, as the planner sees it. */
export function loadOf(view: ContextView): ContextLoad {
  const { parts, gauge, setup } = view;
  const { prices } = setup.model;
  const laterReads = new Set<string>();
  const lastEdits = new Map<string, number>();
  const outdated = outdatedIn(view);
  const items = parts.toReversed().map((part): ContextItem => {
    const size = { turn: part.turn, tokens: tokensOf(part, gauge), estimate: tokensOf(part, UNCALIBRATED) };
    if (part.kind !== 'round')
      return { kind: outdated.has(part) ? 'note' : kindOf(part), ...size, clearable: 0, isSpent: false };
    const clearable = part.results.some(isClearable) ? clearableIn(part, view) : 0;
    const round = { kind: 'round', ...size, usedAt: usedAt(part, lastEdits) } as const;
    const isDone = isSpent(part, laterReads);
    return decisionsIn(part).length > 0
      ? { ...round, clearable: 0, isSpent: false }
      : { ...round, clearable, isSpent: isDone };
  });
  return {
    items: items.reverse(),
    tokens: tokensIn(view),
    window: workingWindow(setup),
    rewriteFactor: prices?.cacheRead ? Math.max(0, prices.cacheWrite / prices.cacheRead - 1) : USUAL_REWRITE_FACTOR,
  };
}

export function isClearable(result: CallResult): boolean {
  return !result.tools && (result.text.length >= MIN_CLEARABLE_CHARS || mediaOf(result).length > 0);
}

/** The three largest things in the window. */
export function describeUsage(view: ContextView): string {
  const { setup, parts, gauge } = view;
  const sizes = new Map([
    ['the system prompt', estimateJson(setup.system) * gauge.density],
    ['tool definitions', estimateJson(setup.tools) * gauge.density],
  ]);
  const add = (name: string, tokens: number): unknown => sizes.set(name, (sizes.get(name) ?? 0) + tokens);
  for (const part of parts) {
    const own = part.kind === 'round' ? tokensOf({ ...part, results: [] }, gauge) : 0;
    add("the model's own text and calls", own);
    const filler = 'media' in part ? 'attached files' : FILLERS[isFromUser(part) ? 'user' : part.kind];
    add(filler, tokensOf(part, gauge) - own);
  }
  const largest = [...sizes].toSorted(([, a], [, b]) => b - a).slice(0, 3);
  const named = largest.map(([name, tokens]) => `${name} (${Math.round(tokens).toLocaleString('en-US')})`);
  return `The working window of ${plural(workingWindow(setup), 'token')} is filled most by ${named.join(', ')}.`;
}

const FILLERS: Record<Part['kind'], string> = {
  round: 'tool results',
  user: "the user's messages",
  standing: 'project instructions, memory and lists',
  skill: 'skills',
  summary: 'summaries',
  briefing: 'the todo list and the progress file',
  note: "Longhaul's notes",
  marker: "Longhaul's notes",
};

function kindOf({ kind }: Part): ContextItem['kind'] {
  if (kind === 'user' || kind === 'briefing' || kind === 'standing' || kind === 'skill') return 'pinned';
  return kind === 'marker' ? 'note' : kind;
}

const cleared = new WeakMap<Round, Round>();

function clearableIn(round: Round, { gauge }: ContextView): number {
  const rest = cleared.get(round) ?? { ...round, results: round.results.filter((result) => !isClearable(result)) };
  cleared.set(round, rest);
  const pointers = (round.results.length - rest.results.length) * POINTER_TOKENS;
  return round.isCleared ? 0 : tokensOf(round, gauge) - tokensOf(rest, gauge) - pointers;
}

/** The next edit of a file needs its text. Rounds must come newest first: each adds its edits to `lastEdits`. */
function usedAt({ turn, results }: Round, lastEdits: Map<string, number>): number | undefined {
  const effects = results.flatMap((result) => result.effects);
  const edits = effects.flatMap((effect) => (effect.kind === 'file_read' ? (lastEdits.get(effect.path) ?? []) : []));
  for (const effect of effects) {
    if (effect.kind === 'file_written' && !lastEdits.has(effect.path)) lastEdits.set(effect.path, turn);
  }
  return edits.length > 0 ? Math.max(...edits) : undefined;
}

/** Rounds must come newest first: each adds its reads to `laterReads`. */
function isSpent({ content, results, isCleared }: Round, laterReads: Set<string>): boolean {
  const calls = callsIn(content);
  const isFleeting = ({ name, input }: Anthropic.ToolUseBlockParam): boolean =>
    FLEETING_TOOLS.has(name) || (name === 'Read' && (isCleared || laterReads.has(JSON.stringify(input))));
  const verdict = calls.length > 0 && calls.every(isFleeting) && textIn(content).length <= MAX_ASIDE_CHARS;
  for (const [index, { name, input }] of calls.entries()) {
    if (name === 'Read' && results[index]?.status === 'ok') laterReads.add(JSON.stringify(input));
  }
  return verdict;
}
