import type { ApprovalReply, PendingApproval, UserDecision } from '../../core/approvals';
import type { ActiveSkill, ToolState } from '../../core/effects';
import type { HandedBack, Handoff } from '../../core/family';
import type { Job } from '../../core/job';
import type { Mode } from '../../core/session-api';
import type { StopCause } from '../../core/tool-calls';
import type { Skill } from '../../engines/extensions/definitions';
import type { McpServers } from '../../engines/mcp/servers';
import type { Policy } from '../../engines/permissions/policy';
import type { CommandRunner } from '../../platform/commands/command-runner';
import type { Sandbox } from '../../platform/sandbox/sandbox';
import type { Secrets } from '../../platform/secrets/redaction';
import type { Journal } from '../../platform/store/journal';
import type { Outputs } from '../../platform/store/outputs';
import type { Conclusion } from '../state/child-specs';
import type { ToolUse } from '../state/entries';
import type { SideAnswer } from '../state/journal-keys';

/** What every tool is given. */
export interface ToolContext {
  /** The same on every attempt at this call. */
  readonly toolUseId: string;
  readonly sessionId: string;
  /** The folder in which the session started. */
  readonly root: string;
  readonly state: ToolState;
  /** The user's, if the tool has `questions`. */
  readonly answers?: UserDecision['answers'];
  /** Fires when nobody waits for this attempt any more. A later attempt may still want the result. */
  readonly signal: AbortSignal;
  /** Shows text to whoever follows the session. The model does not see it. */
  readonly progress: (text: string) => void;
}

/** What a built-in tool may use besides. Its type names the ones that it does. */
export interface ToolServices {
  /** The user's own folder, even where the session works in a worktree. */
  readonly projectRoot: string;
  readonly policy: Policy;
  readonly sandbox?: Sandbox;
  readonly modeAfterPlan: Mode;
  /** What came of the tool's `handoff`. */
  readonly handedBack?: HandedBack;
  /** Undefined if nobody can be asked. Until the user has replied it throws `AwaitingUser`, and the call is run again. */
  readonly askUser: (question: ServerQuestion) => Promise<ApprovalReply | undefined>;
  readonly delegation: Delegator;
  readonly skills: SkillLoader;
  readonly mcp: McpServers;
  readonly searchWeb: (query: WebQuery) => Promise<SideAnswer>;
  /** What is masked, as of now. That includes the secrets in those of `files` that are `.env` files or the like. */
  readonly knownSecrets: (files?: readonly string[]) => Promise<Secrets>;
  readonly journal: Journal;
  readonly outputs: Outputs;
  readonly commands: CommandRunner;
  /** Encrypts the variables that commands export. */
  readonly sealingKey: () => Promise<string>;
  /** Shows whoever follows the session what the call has changed, as a unified diff. */
  readonly showDiff: (diff: string) => void;
}

export type ServiceName = keyof ToolServices;
export type ContextWith<Used extends ServiceName> = ToolContext & Pick<ToolServices, Used>;
export type CallContext = ContextWith<ServiceName>;

export interface ServerQuestion extends Required<Pick<PendingApproval, 'askedBy' | 'detail' | 'questions'>> {
  /** What was wrong with the last reply. */
  readonly problem?: string;
}

export interface WebQuery {
  readonly query: string;
  readonly allowed_domains?: readonly string[];
  readonly blocked_domains?: readonly string[];
}

export interface AgentTask {
  readonly taskId: string;
  readonly type: string;
  readonly prompt: string;
  readonly model?: string;
  readonly schema?: Record<string, unknown>;
  /** The skill that the task is. */
  readonly skill?: ActiveSkill;
  readonly isIsolated?: boolean;
  readonly isBackground?: boolean;
}

export interface LoadedSkill {
  readonly text: string;
  readonly active: ActiveSkill;
}

/** Starts children, and hears back from them. */
export interface Delegator {
  childIdOf(taskId: string): string;
  isNameTaken(name: string, toolUseId: string): boolean;
  prepareAgent(task: AgentTask): Promise<Handoff | undefined>;
  prepareBatch(taskId: string, job: Job, isBackground: boolean): Promise<Handoff>;
  objectionTo(use: ToolUse, policy: Policy): Promise<string | undefined>;
  conclusionOf(childId: string): Promise<Conclusion | undefined>;
}

export interface SkillLoader {
  find(name: string): Promise<Skill | undefined>;
  load(skill: Skill, args: string, key: string): Promise<LoadedSkill>;
  stop(key: string, cause: StopCause): Promise<boolean>;
}
