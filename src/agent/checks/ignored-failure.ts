// Whether a model that says that it has finished has walked past a failed call. The reminder costs a request, so it is
// kept for the cases in which the user would otherwise not hear of the failure.
import { callsIn, lastWords, type ContextView } from '../context/conversation';
import type { Round, ToolUse } from '../state/entries';
import type { ToolRegistry } from '../tools/tool-registry';

/** Not "failing" or "error", which is how a claim of success names what it has fixed. */
const ADMISSIONS = [
  /(?<!no longer |nothing |none |\b0 )\bfail(s|ed)?\b/,
  /\b(still|is|are) failing\b/,
  /\b(could ?n[o'’]t|can ?not|can['’]t|unable to)\b/,
  /\b(did|does|do) ?n[o'’]t (work|exist|pass|succeed|compile|build)\b/,
  /\b(not found|not installed|timed out|exited with|exit code [1-9])/,
];

/** Any later call counts as dealing with a failure, and so does a message from the user, or an answer that admits it. */
export function hasIgnoredFailure(view: ContextView, tools: ToolRegistry): boolean {
  const round = lastRoundOfCalls(view);
  if (!round) return false;
  // A denial and an interruption are somebody's decision, which the model is not to work around.
  const failed = callsIn(round.content).filter((_, index) => round.results[index]?.status === 'error');
  if (failed.every((use) => onlyLooks(use, tools))) return false;
  const answer = lastWords(view).toLowerCase();
  return !ADMISSIONS.some((admission) => admission.test(answer));
}

/** Since the user last spoke. */
function lastRoundOfCalls({ parts }: ContextView): Round | undefined {
  const last = parts.findLast((part) => (part.kind === 'round' ? part.results.length > 0 : part.kind === 'user'));
  return last?.kind === 'round' ? last : undefined;
}

/** A look that finds nothing leaves nothing undone. A command that only reads may well be a test. */
function onlyLooks(use: ToolUse, tools: ToolRegistry): boolean {
  const call = tools.parse(use);
  if ('refusal' in call) return false;
  const { tool, input } = call;
  return tool.isReadOnly(input) && !tool.isCommand;
}
