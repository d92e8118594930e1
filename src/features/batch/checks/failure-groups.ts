// Tells which items fell short in the same way. The report groups them, and a run of them halts a batch.
import type { ItemStatus } from '../../../core/batch-api';
import { oneLine } from '../../../core/text';
import { plainText } from '../../../platform/commands/plain-output';
import { withoutWithheldNote } from '../../../platform/secrets/variables';

/** What is compared of an item. */
interface EndedItem {
  readonly item: string;
  readonly status: ItemStatus | 'pending';
  readonly reason: string;
  readonly log?: string;
}

/** In `reason` and `line`, an ellipsis stands for what differs from item to item. */
interface FailureSummary {
  status: EndedItem['status'];
  reason: string;
  /** The line of the log that names the cause, or empty. */
  line: string;
}

export type FailureGroup<Item> = FailureSummary & { readonly items: Item[] };

const REASON_CHARS = 1000;

const isFailure = ({ status }: Pick<EndedItem, 'status'>): boolean => status === 'failed' || status === 'conflict';

/** Failures, largest group first, and then likewise the items that were skipped or left unchanged. */
export function groupAlike<Item extends EndedItem>(items: readonly Item[]): FailureGroup<Item>[] {
  const cases = items
    .filter((item) => isFailure(item) || item.status === 'unchanged' || item.status === 'skipped')
    .map((item) => ({ item, ...summariesOf(item) }));
  const votes = new Map<string, number>();
  for (const { named, nameless } of cases)
    for (const key of new Set([keyOf(named), keyOf(nameless)])) votes.set(key, (votes.get(key) ?? 0) + 1);
  const support = (summary: FailureSummary): number => votes.get(keyOf(summary)) ?? 0;

  const groups = new Map<string, FailureGroup<Item>>();
  for (const { item, exact, named, nameless } of cases) {
    // An item called "check" is not what "The check failed" speaks of, and the other items show as much.
    const summary = support(named) > support(nameless) ? named : nameless;
    const group = groups.get(keyOf(summary)) ?? { ...exact, items: [] };
    group.reason = inCommon(group.reason, exact.reason) ?? summary.reason;
    group.line = inCommon(group.line, exact.line) ?? summary.line;
    group.items.push(item);
    groups.set(keyOf(summary), group);
  }
  return [...groups.values()].sort(
    (a, b) => Number(isFailure(b)) - Number(isFailure(a)) || b.items.length - a.items.length,
  );
}

/** Equal for items that fell short in the same way, whatever their names, paths and numbers. */
export function failureSignatureOf(item: EndedItem): string {
  return keyOf(summariesOf(item).nameless);
}

/** As it is, without its paths and numbers, and also without the item's own name. */
function summariesOf(item: EndedItem): Record<'exact' | 'named' | 'nameless', FailureSummary> {
  const { status, log = '' } = item;
  const reason = oneLine(item.reason, REASON_CHARS);
  const line = isFailure(item) ? (causeLine(withoutWithheldNote(log)) ?? '') : '';
  const whole = oneLine(item.item, REASON_CHARS);
  const lastPart = whole.split('/').findLast(Boolean) ?? whole;
  const through = (edit: (text: string) => string): FailureSummary => ({
    status,
    reason: edit(reason),
    line: edit(line),
  });
  return {
    exact: { status, reason, line },
    named: through(blurred),
    nameless: through((text) => blurred([whole, lastPart].reduce(withoutName, text))),
  };
}

function keyOf({ status, reason, line }: FailureSummary): string {
  return `${status}\n${reason}\n${line}`;
}

/** Keeps the paths and numbers that two texts share, if their words line up: `…/package.json` says more than `…`. */
function inCommon(one: string, other: string): string | undefined {
  const [ours = [], theirs = []] = [one, other].map((text) => text.split(/([\s'"`()[\]{}<>,;:/]+|\.$)/));
  if (ours.length !== theirs.length) return undefined;
  return ours.map((word, index) => (word === theirs[index] ? word : '…')).join('');
}

const LETTER = /[\p{L}\p{N}]/u;

function withoutName(text: string, name: string): string {
  if (name === '') return text;
  return text.replaceAll(name, (_, at: number) =>
    LETTER.test(text.charAt(at - 1) + text.charAt(at + name.length)) ? name : '…',
  );
}

const WORD = /[^\s'"`()[\]{}<>,;:]+/g;
/** Endings are listed, since `list.map` is no file, and tells one failure from another. */
const PATH = /[/\\]|\.([cm]?[jt]sx?|json|ya?ml|toml|lock|md|txt|csv|s?css|html|py|rb|go|rs|java|kt|cs|[ch](pp)?|sh)$/;
/** Digits that end a word stay: TS2304 is not TS2322. */
const NUMBER = /\b(?=[a-f]*\d)[\da-f]{7,}\b|\b\d+(\.\d+)*(ms|s|m|h)?/g;

function blurred(text: string): string {
  return text
    .replace(WORD, (word) => word.replace(/^.*[^.]/, (stem) => (PATH.test(stem) ? '…' : stem)))
    .replace(NUMBER, '…')
    .replace(/…(([,: ]| and )+…)+/g, '…');
}

const LINE_CHARS = 300;

/** Lines that say the same whatever went wrong, or that only quote source code. */
const NOISE = [
  /^(npm (ERR!|error|warn)|error Command failed|ELIFECYCLE|make(\[\d+\])?: \*\*\*|at .*:\d|>|\d+ \|)/,
  /^(✓|✔|√|ok\b|PASS\b|[#ℹ] |(Test Suites|Tests|Snapshots|Time):|Ran all test|● Console)/,
  /^\W*\d+ (tests? )?pass(ed|ing)\b|\b(0|no) (errors|failures)\b|^\P{L}*$/u,
];

/** From a line that names the cause, through one that hints at trouble, to any line. */
const SIGNS = [
  /(Error|Exception)( \[\w+\])?: |\b(error|fatal|panic)( ?\[?[A-Z]+\d+\]?)?: |^CONFLICT |\d:\d+ error /,
  /^(●|✕|✖|✗|not ok |--- FAIL|FAILED |E )/,
  /\b(cannot|could not|not found|no such|denied|timed out|expected)\b/i,
  /\b(error|fail(s|ed|ure)?)\b/i,
];

/** The line that says best why a check failed: the first of the clearest kind, or else the last. */
export function causeLine(log: string): string | undefined {
  const lines = plainText(log)
    .split('\n')
    .map((line) => oneLine(line, LINE_CHARS))
    .filter((line) => !NOISE.some((noise) => noise.test(line)));
  return SIGNS.map((sign) => lines.find((line) => sign.test(line))).find(Boolean) ?? lines.at(-1);
}
