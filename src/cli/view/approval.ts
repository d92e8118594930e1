import { type PendingApproval, warningsAbout } from '../../core/approvals';
import { plural, visible } from '../../core/text';
import { paintDiffLine, painterFor } from './terminal';

/** Only Longhaul's own lines begin at the edge, so a command cannot imitate them. */
const INDENT = '    ';
const TAB_COLUMNS = 8;
/** The question, and what it may have to say first. */
const PROMPT_ROWS = 2;

/** A waiting call, for stderr. Warnings come last, where they cannot have scrolled away. */
export function describeApproval(approval: PendingApproval, followedId: string): string {
  const { sessionId, summary, detail, why, rules } = approval;
  const paint = painterFor(process.stderr);
  const title = `? ${inline(summary)}`;
  const lines = summary === `${approval.tool} ${detail}` ? [] : visible(detail).replace(/\n$/, '').split('\n');
  const isDiff = detail.startsWith('--- ');
  const notes = [...(sessionId === followedId ? [] : [`Asked by ${inline(sessionId)}.`]), inline(why)];
  if (rules) notes.push(`"Always allow" would save, for this project: ${ruleList(rules)}`);
  const warnings = warningsAbout(approval).map(({ text, subject }) => (subject ? `${text} ${inline(subject)}` : text));
  if (!fitsOnScreen([title, ...lines.map((line) => INDENT + line), ...notes, ...warnings]))
    warnings.unshift(`TOO LONG FOR THIS SCREEN: it has ${plural(lines.length, 'line')}. Scroll up to read its start.`);
  return [
    '',
    paint('bold', title),
    ...lines.map((line) => INDENT + (isDiff ? paintDiffLine(line, paint) : line)),
    ...notes,
    ...warnings.map((warning) => paint(['bold', 'red'], `!! ${warning}`)),
  ].join('\n');
}

export function ruleList(rules: readonly string[]): string {
  return inline(rules.join(' and '));
}

function inline(text: string): string {
  return visible(text).replace(/[\n\t]+/g, ' ');
}

/** It errs towards no: a tab counts in full, and a character from the scripts that have wide ones counts twice. */
function fitsOnScreen(lines: readonly string[]): boolean {
  if (!process.stderr.isTTY) return true;
  const [columns, rows] = [process.stderr.columns || 80, process.stderr.rows || 24];
  const widthOf = (line: string): number =>
    line.replaceAll('\t', ' '.repeat(TAB_COLUMNS)).replace(/[\u1100-\u{10FFFF}]/gu, '  ').length;
  return lines.reduce((used, line) => used + Math.max(1, Math.ceil(widthOf(line) / columns)), PROMPT_ROWS) <= rows;
}
