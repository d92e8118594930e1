import { condition } from '@temporalio/workflow';
import type { ApprovalReply, PendingApproval, UserDecision } from '../src/core/approvals';
import { oneLine, visible } from '../src/core/text';

/** The calls that wait for the user. A wait is a timer in the workflow, so it holds no worker and survives them all. */
export class Approvals {
  onChange: () => void = () => undefined;
  private readonly waiting = new Map<string, { approval: PendingApproval; decided?: UserDecision }>();

  get pending(): PendingApproval[] {
    return [...this.waiting.values()].filter(({ decided }) => !decided).map(({ approval }) => approval);
  }

  /** False if the call is not waiting. Nothing can be approved before it has been shown. */
  decide(decision: UserDecision): boolean {
    const entry = this.waiting.get(decision.toolUseId);
    if (!entry || entry.decided || (decision.sessionId ?? entry.approval.sessionId) !== entry.approval.sessionId)
      return false;
    entry.decided = decision;
    return true;
  }

  async ask(approval: PendingApproval, timeoutMs: number, isCalledOff: () => boolean): Promise<ApprovalReply> {
    const { toolUseId, summary, why } = approval;
    const decided = (): UserDecision | undefined => this.waiting.get(toolUseId)?.decided;
    this.waiting.set(toolUseId, { approval });
    this.onChange();
    await condition(() => decided() !== undefined || isCalledOff(), timeoutMs, {
      summary: oneLine(`Waiting for approval: ${visible(summary)}`),
    });
    const { decision = 'timeout', reason, answers } = decided() ?? {};
    this.waiting.delete(toolUseId);
    this.onChange();
    return { decision, reason, answers, why };
  }
}
