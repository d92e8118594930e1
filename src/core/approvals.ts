import { z } from 'zod';
import { head, plural, tail, visible } from './text';

export const MAX_DETAIL_CHARS = 8000;
/** An ancestor may hold a hundred waiting calls, and their list has to fit in one payload. */
const MAX_LIST_CHARS = 100_000;
const OVERFLOW_DETAIL_CHARS = 1000;

export const questionSchema = z.object({
  question: z.string().min(1).max(1000),
  header: z.string().max(100).optional().describe('A label of a word or two'),
  options: z
    .array(z.object({ label: z.string().min(1).max(200), description: z.string().max(500).optional() }))
    .min(2)
    .max(4),
  multiSelect: z.boolean().optional(),
});
/** That of an MCP server may have any number of options, and need no answer. */
export type Question = z.infer<typeof questionSchema> & { readonly isOptional?: boolean };

/** A call that waits for the user. */
export interface PendingApproval {
  /** The session that made the call, which may be a descendant of the one that shows it. */
  readonly sessionId: string;
  readonly toolUseId: string;
  readonly tool: string;
  readonly summary: string;
  /** Why it has to be approved. */
  readonly why: string;
  /** What it would do: the whole command, an edit's diff, a tool's dry run. */
  readonly detail: string;
  /** Set if `detail` lacks its middle. The file, on the session's host, has all of it. */
  readonly cut?: { readonly totalChars: number; readonly file?: string };
  readonly questions?: readonly Question[];
  /** The allow rules that an answer of "always" saves. Unset if that cannot be answered. */
  readonly rules?: readonly string[];
  /** The MCP server that asks, in the middle of a call that was already allowed. */
  readonly askedBy?: string;
  /** The call may destroy something that cannot be had back. */
  readonly isDestructive?: boolean;
}

/** Takes a call that has begun out of its activity, so that the workflow can wait for the user. */
export class AwaitingUser extends Error {
  constructor(readonly approval: PendingApproval) {
    super('The call waits for the user.');
  }
}

export const decisionSchema = z.strictObject({
  toolUseId: z.string(),
  /** Needed only if two sessions of one tree wait with the same toolUseId. */
  sessionId: z.string().optional(),
  decision: z.enum(['allow', 'deny']),
  reason: z.string().max(10_000).optional(),
  /** With `allow`: also saves the call's `rules` for its project. */
  always: z.boolean().optional(),
  /** By the text of each question. */
  answers: z.record(z.string().max(1000), z.string().max(10_000)).optional(),
});
export type UserDecision = z.infer<typeof decisionSchema>;

export function isDecisionOn(decision: UserDecision, { toolUseId, sessionId }: PendingApproval): boolean {
  return decision.toolUseId === toolUseId && (decision.sessionId ?? sessionId) === sessionId;
}

/** What came of asking. It holds only while the call needs approval for the same reason, `why`. */
export interface ApprovalReply extends Pick<UserDecision, 'reason' | 'answers'> {
  readonly decision: UserDecision['decision'] | 'timeout';
  /** The rules that the user was shown, and wants saved. */
  readonly rules?: readonly string[];
  readonly why: string;
}

/** Keeps `maxChars` of the detail, from its two ends, and says between them what is missing. */
export function cutDetail(approval: PendingApproval, maxChars: number, file = approval.cut?.file): PendingApproval {
  const { detail, cut: { totalChars } = { totalChars: detail.length } } = approval;
  if (detail.length <= maxChars) return approval;
  const where = file === undefined ? '' : ` Read ${file} for all of it.`;
  const gap = `[CUT HERE: ${plural(totalChars - maxChars, 'character')} not shown.${where}]`;
  const ends = [head(detail, maxChars / 2), gap, tail(detail, maxChars / 2)];
  return { ...approval, detail: ends.join('\n\n'), cut: { totalChars, file } };
}

/** A function to map one list of calls with. It leaves the first whole, and cuts those for which there is no room. */
export function listFitter(): (approval: PendingApproval) => PendingApproval {
  let room = MAX_LIST_CHARS;
  return (approval) => ((room -= approval.detail.length) >= 0 ? approval : cutDetail(approval, OVERFLOW_DETAIL_CHARS));
}

export interface Warning {
  /** Longhaul's own words, which need no escaping. */
  readonly text: string;
  /** A path or an id that completes them. */
  readonly subject?: string;
}

/** What could go wrong with a call, and where what is shown of it is not simply the call. */
export function warningsAbout({ sessionId, detail, cut, isDestructive }: PendingApproval): Warning[] {
  const warnings: Warning[] = [];
  if (isDestructive) warnings.push({ text: 'DESTRUCTIVE: it may delete or overwrite what cannot be had back.' });
  if (visible(detail) !== detail)
    warnings.push({ text: 'HIDDEN CHARACTERS: each is shown as its code point, U+ and a number, in angle brackets.' });
  if (cut) {
    const size = plural(cut.totalChars, 'character');
    const where = cut.file === undefined ? 'by attaching to the session' : 'in the file';
    warnings.push({
      text: `TOO LONG TO SHOW: it has ${size}, and its middle is cut. Before you allow it, read all of it ${where}`,
      subject: cut.file ?? sessionId,
    });
  }
  return warnings;
}
