// What tools need of the session, which lies above them.
import type { ActiveSkill } from '../../core/effects';
import type { Handoff } from '../../core/family';
import type { Job } from '../../core/job';
import type { StopCause } from '../../core/tool-calls';
import type { Skill } from '../../engines/extensions/definitions';
import type { Policy } from '../../engines/permissions/policy';
import type { Conclusion } from '../state/child-specs';
import type { ToolUse } from '../state/entries';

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
