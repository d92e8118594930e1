// Every record of a session's journal, and what it holds. The names are stored, so none of them may change.
import type Anthropic from '@anthropic-ai/sdk';
import type { ApprovalReply } from '../../core/approvals';
import type { Checked } from '../../core/outcomes';
import type { Spend } from '../../core/spend';
import type { Head } from '../../core/state';
import type { ProtectedFiles } from '../../engines/checks/protect-patterns';
import type { CheckRun } from '../../engines/checks/verdict';
import type { Catalog } from '../../engines/extensions/catalog';
import type { InputNeeded } from '../../engines/mcp/elicitation';
import type { Capture } from '../../platform/checkouts/capture';
import type { Command } from '../../platform/commands/command-runner';
import { claimKey, resultKey } from '../../platform/store/journal';
import type { ChildSpec, Conclusion } from './child-specs';
import type { CallResult } from './entries';

export const sessionKeys = {
  // A tool call, by its toolUseId
  /** A command's and a file tool's own claims lie under the same name. */
  callClaim: (id: string) => claimKey<object>(id),
  /** The claim of a call that has gone to the workflow. */
  handOff: (id: string) => claimKey<{ tool: string; at?: number }>(id),
  /** For the one more run that a status check can allow. */
  secondCallClaim: (id: string) => claimKey<object>(`${id}.again`),
  /** What the hooks before the call made of it. */
  admitted: (id: string) => resultKey<{ input: unknown; notes?: readonly string[] }>(`${id}.admitted`),
  resultBeforeHooks: (id: string) => resultKey<CallResult & { readonly forHooks?: HookReport }>(`${id}.raw`),
  /** For the hooks after a call: its file as it was, with masks. */
  originalFile: (id: string) => resultKey<{ text: string | null }>(`${id}.original`),
  callResult: (id: string) => resultKey<CallResult>(id),
  /** These three are of an MCP call whose server asks questions. Its first leg has the call's own claim. */
  legClaim: (id: string, leg: number) => claimKey<object>(`${id}.leg-${leg}`),
  inputNeeded: (id: string, leg: number) => resultKey<InputNeeded>(`${id}.leg-${leg}`),
  reply: (id: string, nth: number) => resultKey<ApprovalReply>(`${id}.reply-${nth}`),
  compensationClaim: (id: string) => claimKey<object>(`${id}.compensation`),
  compensationOutcome: (id: string) => resultKey<string>(`${id}.compensation`),
  /** The keys of the inline commands of a skill that is being loaded. */
  skillCommands: (id: string) => claimKey<string[]>(`${id}.inline`),

  // A request to the model outside the conversation
  classificationClaim: (requestId: string) => claimKey<object>(requestId),
  classification: (requestId: string) => resultKey<Classification>(requestId),
  sideAnswer: (requestId: string) => resultKey<SideAnswer>(requestId),
  summary: (name: string) => resultKey<string>(`summary-${name}`),

  // The check
  checkBaseline: (runId: string) => resultKey<CheckRun>(`check-baseline-${runId}`),
  checkOriginals: (runId: string) => resultKey<WorkspaceSnapshot>(`check-originals-${runId}`),
  protectedFiles: (runId: string) => resultKey<ProtectedFiles>(`protected-${runId}`),
  /** The workspace as a step found it, before the check could write to it. */
  checkedWorkspace: (stepKey: string) => resultKey<WorkspaceSnapshot>(`${stepKey}-snapshot`),
  checkLocation: (commandKey: string) => resultKey<CheckLocation>(`${commandKey}.place`),
  checkRun: (commandKey: string) => resultKey<CheckRun>(`${commandKey}.run`),
  checkVerdict: (stepKey: string) => resultKey<Pick<Checked, 'objection'>>(stepKey),

  // The session
  catalog: (key: string) => resultKey<Catalog>(key),
  /** Where a run closed. A late message reopens it, so it can have several. */
  close: (runId: string, nth: number) => resultKey<{ step: number; head: Head }>(`${runId}.close-${nth}`),
  /** In the journal of a tree's root: the id of its child with this number. They count from 0, without gaps. */
  child: (rootRunId: string, place: number) => claimKey<string>(`${rootRunId}.child-${place}`),

  // A child's own journal
  childSpec: resultKey<ChildSpec>('child.brief'),
  childWork: resultKey<ChildWork>('child.commit'),
  conclusion: resultKey<Conclusion>('child.conclusion'),
  /** It got a message too late to read it. */
  unreadMessage: resultKey<object>('child.unread'),
};

/** What only the hooks after a call are told. */
export interface HookReport {
  readonly response?: object;
  readonly error?: string;
  readonly durationMs: number;
}

export interface Classification {
  readonly isApproved: boolean;
  readonly why: string;
  readonly spend: Spend;
}

export type SideAnswer =
  | { readonly text: string; readonly calls?: readonly Anthropic.ToolUseBlockParam[] }
  | { readonly failure: string };

export interface WorkspaceSnapshot {
  readonly tree: string;
  /** What was ignored or too large for the tree. Left out if that is not on record. */
  readonly leftOut?: string[];
}

export type CheckLocation = Pick<Command, 'cwd' | 'sandbox' | 'env'>;

/** What a child left in its checkout. */
export interface ChildWork extends Partial<Pick<Capture, 'inSubmodules' | 'unfiltered'>> {
  readonly commit?: string;
  readonly isLost?: boolean;
}
