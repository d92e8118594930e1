// A survey's findings as items.
import path from 'node:path';
import type { Grouping } from '../../../core/job';
import { oneLine, plural } from '../../../core/text';
import type { Finding } from '../../../engines/survey/findings';
import { digest } from '../../../platform/files/digest';
import { identityOfItem } from '../job/order';

const MAX_NAME_CHARS = 1000;
const MAX_LINE_CHARS = 2000;
/** Of the findings in a prompt. */
const MAX_LISTED_CHARS = 40_000;

/** The item that a finding belongs to. One that names no file, as a failed test may not, goes by its kind. */
export function groupOf({ file, kind }: Finding, groupBy: Grouping = 'file'): string {
  const name = groupBy === 'rule' || !file ? kind : groupBy === 'folder' ? path.posix.dirname(file) : file;
  const item = identityOfItem(file && groupBy !== 'rule' ? name : oneLine(name, MAX_NAME_CHARS)) || 'other';
  // A command would take `-x` for an option.
  return item.startsWith('-') && groupBy !== 'rule' ? `./${item}` : item;
}

/** In the order of the items' names. */
export function grouped(findings: readonly Finding[], groupBy: Grouping | undefined): Map<string, Finding[]> {
  const groups = new Map<string, Finding[]>();
  for (const finding of findings) {
    const item = groupOf(finding, groupBy);
    if (!groups.get(item)?.push(finding)) groups.set(item, [finding]);
  }
  return new Map([...groups].sort(([a], [b]) => (a < b ? -1 : 1)));
}

/** Whatever their order. Without `andLines`, it is the same for findings that have only shifted. */
export function digestOfFindings(findings: readonly Finding[], { andLines = false } = {}): string {
  return digest(
    findings.map(({ file, line, kind, message }) => [file, andLines && line, kind, message].join('\0')).sort(),
  );
}

export function findingLine({ file, line, column, message, rule }: Finding): string {
  const place = [file, line, line && (column ?? 1)].filter(Boolean).join(':');
  const named = rule && !message.includes(rule) ? `${message} [${rule}]` : message;
  return oneLine(place ? `${place}: ${named}` : named, MAX_LINE_CHARS);
}

/** A line for each, as far as they fit. */
export function findingLines(findings: readonly Finding[], maxChars = MAX_LISTED_CHARS): string {
  const lines: string[] = [];
  let room = maxChars;
  for (const finding of findings) {
    const line = findingLine(finding);
    if ((room -= line.length + 1) < 0 && lines.length > 0) break;
    lines.push(line);
  }
  const others = findings.length - lines.length;
  return [...lines, ...(others > 0 ? [`(and ${plural(others, 'more finding')})`] : [])].join('\n');
}
