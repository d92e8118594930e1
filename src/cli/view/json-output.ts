import type { SessionResult } from '../core/session-api';
import { NO_SPEND } from '../core/spend';
import type { TerminalReason } from '../core/state';

const SUBTYPES: Partial<Record<TerminalReason, string>> = {
  completed: 'success',
  max_turns: 'error_max_turns',
  max_budget: 'error_max_budget_usd',
};
const OTHER_SUBTYPE = 'error_during_execution';

/** The line that `--output-format json` prints. */
export function resultLine(sessionId: string, result: SessionResult): string {
  return JSON.stringify({
    type: 'result',
    subtype: SUBTYPES[result.reason] ?? OTHER_SUBTYPE,
    is_error: result.reason !== 'completed',
    result: result.result,
    structured_output: result.structuredOutput,
    unanswered_messages: result.unansweredMessages,
    session_id: sessionId,
    num_turns: result.turns,
    total_cost_usd: result.costUsd,
    usage: result.usage,
    permission_denials: result.permissionDenials,
    terminal_reason: result.reason,
  });
}

/** The same line for an error that left no session to report on. */
export function errorLine(message: string): string {
  return JSON.stringify({
    type: 'result',
    subtype: OTHER_SUBTYPE,
    is_error: true,
    result: message,
    session_id: null,
    num_turns: 0,
    total_cost_usd: 0,
    usage: NO_SPEND.usage,
    permission_denials: [],
    terminal_reason: null,
  });
}
