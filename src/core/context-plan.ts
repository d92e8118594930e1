import { z } from 'zod';

const share = z.number().positive().max(1);

export const contextSettingsSchema = z
  .strictObject({
    maxTokens: z
      .int()
      .min(1000)
      .default(200_000)
      .describe('The size of the working window, of which each `…At` is a share.'),
    outputReserve: z.int().min(1000).default(20_000).describe('Tokens kept free for an answer.'),
    roundChars: z.int().min(1000).default(150_000).describe("The most characters in one turn's tool results."),
    keepRounds: z.int().positive().default(9).describe('How many recent turns stay whole.'),
    segmentMessages: z.int().min(2).default(20).describe('The minimum size of a segment that is summarised.'),
    snipMessages: z.int().positive().default(500).describe('Old searches are also dropped above this many messages.'),
    snipAt: share.default(0.7).describe('When old searches are dropped.'),
    microcompactAt: share.default(0.8).describe('When old tool results move to files.'),
    microcompactEarly: z.boolean().default(false).describe('Whether they move sooner if that saves money.'),
    stageAt: share.default(0.85).describe('When summaries of old segments are written ahead.'),
    collapseMessages: z
      .int()
      .positive()
      .default(800)
      .describe('Summaries also replace segments above this many messages.'),
    collapseAt: share.default(0.9).describe('When summaries replace old segments.'),
    autocompactAt: share.default(0.93).describe('When one summary replaces all but the newest turns.'),
    stopAt: share.default(0.95).describe('A request that stays this large is not sent.'),
  })
  .refine(({ autocompactAt, stopAt }) => autocompactAt <= stopAt, 'autocompactAt must not be above stopAt');
type ContextSettings = z.infer<typeof contextSettingsSchema>;

// Any compaction costs the cache, so a layer is applied only if it takes on at least this share of the window.
const WORTH_DROPPING = 0.1;
const WORTH_SUMMARISING = 0.2;
const WORTH_A_SUMMARY = 0.05;
const WORTH_A_MARKER = 0.01;
// The most that recent rounds may take and still be kept whole.
const RECENT_SHARE = 0.3;
// The results in use that a microcompact leaves. With fewer, files are read again, and with more, it comes too often.
const IN_USE_SHARE = 0.2;
const TAIL_SHARE = 0.1;
const LAST_ROUND_SHARE = 0.5;

/** One part of the context. A round is an answer with its results, so no plan can part the two. */
export interface ContextItem {
  /** No layer touches what is `pinned`. */
  readonly kind: 'pinned' | 'round' | 'note' | 'summary';
  readonly turn: number;
  readonly tokens: number;
  /** Its size before the API's counts correct it, which stays the same from turn to turn. */
  readonly estimate: number;
  /** What clearing its results would free. */
  readonly clearable: number;
  /** The last turn that changed a file which it read, if a later one did. */
  readonly usedAt?: number;
  /** It holds nothing that lasts. */
  readonly isSpent: boolean;
}

export interface ContextLoad {
  readonly items: readonly ContextItem[];
  /** Of the whole request. */
  readonly tokens: number;
  readonly window: number;
  /** Writing a token to the cache again costs as much as reading it this many times. */
  readonly rewriteFactor: number;
}

export type CompactionLayer = 'snip' | 'microcompact' | 'collapse' | 'autocompact';

/** Each group holds indexes of items. A layer that summarises writes one summary for each group. */
export interface CompactionPlan {
  readonly layer: CompactionLayer;
  readonly groups: readonly (readonly number[])[];
}

export type CompactionTrigger =
  | { readonly kind: 'when_due' }
  /** After an overflow: the cheapest layer that frees a lot, whatever the thresholds say. */
  | { readonly kind: 'drain' }
  | { readonly kind: 'reactive' }
  | { readonly kind: 'manual'; readonly from?: number; readonly to?: number; readonly instructions?: string };

type Indexed = ContextItem & { readonly index: number };

/** The cheapest of `layers` that is due and would free a lot. */
export function planContext(
  load: ContextLoad,
  settings: ContextSettings,
  layers: readonly CompactionLayer[],
  trigger: CompactionTrigger = { kind: 'when_due' },
): CompactionPlan | undefined {
  const items = load.items.map((item, index) => ({ ...item, index }));
  const isOver = (threshold: number): boolean => trigger.kind !== 'when_due' || load.tokens >= threshold * load.window;
  const room = trigger.kind === 'when_due' ? IN_USE_SHARE * load.window : 0;
  const clearing = toClear(items, load, settings, isOver(settings.microcompactAt), room);
  const groupsFor: Record<CompactionLayer, () => Indexed[][]> = {
    snip: () => [toSnip(items, load, settings, { isFull: isOver(settings.snipAt), isFree: clearing.length > 0 })],
    microcompact: () => [clearing],
    collapse: () =>
      isOver(settings.collapseAt) || messagesIn(items) > settings.collapseMessages
        ? toCollapse(items, load, settings)
        : [],
    autocompact: () => (isOver(settings.autocompactAt) ? [toSummarise(items, load, settings, trigger)] : []),
  };
  for (const layer of layers) {
    const groups = groupsFor[layer]().filter((group) => group.length > 0);
    if (groups.length > 0) return { layer, groups: groups.map((group) => group.map(({ index }) => index)) };
  }
  return undefined;
}

/** It `isFree` along with a microcompact, which costs the cache anyway. */
function toSnip(
  items: Indexed[],
  { window }: ContextLoad,
  settings: ContextSettings,
  { isFull, isFree }: { isFull: boolean; isFree: boolean },
): Indexed[] {
  const spent = olderRounds(items, window, settings).filter(({ isSpent }) => isSpent);
  const isLong = messagesIn(items) > settings.snipMessages && messagesIn(spent) >= settings.snipMessages / 5;
  const worth = isFree ? WORTH_A_MARKER : isFull ? WORTH_DROPPING : Infinity;
  return isLong || sum(spent, 'tokens') >= worth * window ? spent : [];
}

/**
 * Old results are read from the cache on every turn, and clearing them means writing what follows them again. So
 * `microcompactEarly` clears once the first has cost as much as the second, whatever must then be read again.
 */
function toClear(
  items: Indexed[],
  load: ContextLoad,
  settings: ContextSettings,
  isFull: boolean,
  room: number,
): Indexed[] {
  if (!isFull && !settings.microcompactEarly) return [];
  const older = olderRounds(items, load.window, settings);
  const kept = lastUsed(items, room);
  const bulky = older.filter((round) => round.clearable > 0 && !kept.has(round));
  const freed = sum(bulky, 'clearable');
  if (freed < WORTH_DROPPING * load.window) return [];
  const carried = bulky.reduce((total, round) => total + round.clearable * (older.length - older.indexOf(round)), 0);
  const rewritten = sum(items.slice(bulky[0]?.index, -1), 'tokens') - freed;
  return isFull || carried >= rewritten * load.rewriteFactor ? bulky : [];
}

/** The rounds whose results were used last, as far as those fit in `tokens`. */
function lastUsed(items: Indexed[], tokens: number): Set<Indexed> {
  let room = tokens;
  const byUse = items
    .filter(({ clearable, isSpent }) => clearable > 0 && !isSpent)
    .toSorted((a, b) => (b.usedAt ?? b.turn) - (a.usedAt ?? a.turn) || b.index - a.index);
  return new Set(byUse.filter(({ clearable }) => (room -= clearable) >= 0));
}

/** Segments are cut from the oldest end, so they stay the same as the context grows and can be summarised early. */
function toCollapse(items: Indexed[], { window }: ContextLoad, { segmentMessages }: ContextSettings): Indexed[][] {
  const segments: Indexed[][] = [];
  let open: Indexed[] = [];
  for (const item of items.slice(items.findLastIndex(({ kind }) => kind === 'summary') + 1)) {
    if (item.kind !== 'pinned') open.push(item);
    const isWhole = messagesIn(open) >= segmentMessages && sum(open, 'estimate') >= WORTH_A_SUMMARY * window;
    if (isWhole && item.kind === 'round') {
      segments.push(open);
      open = [];
    }
  }
  const old = segments.slice(0, -2);
  return sum(old.flat(), 'tokens') >= WORTH_SUMMARISING * window ? old : [];
}

function toSummarise(
  items: Indexed[],
  { tokens, window }: ContextLoad,
  settings: ContextSettings,
  trigger: CompactionTrigger,
): Indexed[] {
  const loose = items.filter(({ kind }) => kind !== 'pinned');
  if (trigger.kind === 'manual') {
    const { from = 0, to = Infinity } = trigger;
    return loose.filter(({ turn }) => turn >= from && turn <= to);
  }
  const tail = newest(
    loose.filter(({ kind }) => kind === 'round'),
    TAIL_SHARE * window,
  );
  const [first, last] = [tail[0], tail.at(-1)];
  if (!first || !last) return [];

  // The model has not seen the last round's results yet, so they go only if keeping them would end the session.
  const isHuge = last.tokens > LAST_ROUND_SHARE * window;
  const cuts = [
    ...(isHuge ? [] : [first.index, last.index]),
    ...(isHuge || tokens >= settings.stopAt * window ? [last.index + 1] : []),
  ];
  const choices = cuts
    .map((cut) => loose.filter(({ index }) => index < cut))
    .filter((old) => sum(old, 'tokens') >= WORTH_A_SUMMARY * window);
  return choices.find((old) => tokens - sum(old, 'tokens') < settings.autocompactAt * window) ?? choices[0] ?? [];
}

function olderRounds(items: Indexed[], window: number, { keepRounds }: ContextSettings): Indexed[] {
  const rounds = items.filter(({ kind }) => kind === 'round');
  return rounds.slice(0, rounds.length - newest(rounds.slice(-keepRounds), RECENT_SHARE * window).length);
}

/** The last item, and as many before it as fit in `tokens`. */
function newest(items: Indexed[], tokens: number): Indexed[] {
  let room = tokens;
  const lastUnfit = items.findLastIndex((item) => (room -= item.tokens) < 0);
  return items.slice(Math.min(lastUnfit + 1, items.length - 1));
}

function messagesIn(items: readonly ContextItem[]): number {
  return items.length + items.filter(({ kind }) => kind === 'round').length;
}

function sum(items: readonly ContextItem[], field: 'tokens' | 'estimate' | 'clearable'): number {
  return items.reduce((total, item) => total + item[field], 0);
}
