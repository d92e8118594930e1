import type { ToolState } from '../../core/effects';
import type { Handoff } from '../../core/family';
import type { Job } from '../../core/job';
import type { Policy } from '../../engines/permissions/policy';
import { digest } from '../../platform/files/digest';
import { type Conversation, openCalls } from '../context/conversation';
import { assertRunsNoProgram, repositoryAt } from '../session/host-git';
import type { Session } from '../session/session';
import { objectionTo } from '../session/unasked';
import {
  BRIEF_KEY,
  type ChildSpec,
  childKey,
  CONCLUSION_KEY,
  type Conclusion,
  type InheritedConfig,
  inheritedConfigOf,
} from '../state/child-specs';
import type { ToolUse } from '../state/entries';
import { SessionStore } from '../state/session-store';
import type { AgentTask, Delegator } from '../tools/ports';
import { UNREAD_KEY } from './child-life';
import { ResultCache } from './result-cache';
import { castFor, subagentBrief } from './subagent-brief';

/** A batch's brief has its job too. */
export interface BatchSpec extends ChildSpec {
  readonly job: Job;
}

/** How a session's tools start children and hear back from them. */
export class Delegation implements Delegator {
  constructor(
    private readonly parent: Session,
    private readonly conversation: Conversation,
    private readonly state: ToolState,
    private readonly toolUseId?: string,
  ) {}

  childIdOf(taskId: string): string {
    return `${this.parent.id}-${taskId}`;
  }

  /** The calls of one answer run together, so none of them finds another's name among the running tasks. */
  isNameTaken(name: string, toolUseId: string): boolean {
    const first = openCalls(this.conversation).find(
      (use) => use.name === 'Agent' && Reflect.get(Object(use.input), 'name') === name,
    );
    return (first !== undefined && first.id !== toolUseId) || this.state.tasks.some((task) => task.name === name);
  }

  /** Undefined if the cache has the answer. It is then where the child would have left it. */
  async briefAgent(task: AgentTask): Promise<Handoff | undefined> {
    const { parent, conversation, state } = this;
    const childId = this.childIdOf(task.taskId);
    const { journal } = new SessionStore(parent.host, childId);
    if (await journal.resultOf(CONCLUSION_KEY)) return undefined;
    const cast = await castFor(task, parent, conversation, state);
    const heritage = await this.heritageFor(childId);
    const place = cast.isIsolated ? await this.isolate(childId) : undefined;
    const { variables, ...where } = place ?? {};
    const own = variables ? { ...heritage, variables: { ...heritage.variables, ...variables } } : heritage;
    const brief = { ...(await subagentBrief(task, cast, parent, conversation, own)), ...where };

    const { cacheMs = 0 } = cast;
    const cache = new ResultCache(parent);
    const cacheKey = cacheMs > 0 ? await cache.keyOf(brief) : undefined;
    const cached = cacheKey && (await cache.find(cacheKey, cacheMs));
    if (cached) {
      const text = `${cached.text}\n\n[It gave this answer at ${new Date(cached.at).toISOString()}, and was not run again.]`;
      await journal.finish<Conclusion>(CONCLUSION_KEY, { reason: 'completed', text });
      return undefined;
    }
    await this.store<ChildSpec>(childId, { ...brief, cacheKey });
    return {
      ...this.startOf(childId, cast.isBackground),
      workflow: 'agentSession',
      maxToolCalls: conversation.setup.settings.agents.maxToolCalls,
    };
  }

  /** Why a batch may not do, from the root and unasked, what this call does. */
  objectionTo(use: ToolUse, policy: Policy): Promise<string | undefined> {
    const { parent, conversation, state } = this;
    const place = { cwd: conversation.setup.root, mode: state.mode };
    return objectionTo(parent.host.toolRegistry.parse(use), conversation, policy, place);
  }

  async briefBatch(taskId: string, job: Job, isBackground: boolean): Promise<Handoff> {
    const { root, options, model, tools } = this.conversation.setup;
    const childId = this.childIdOf(taskId);
    const { effort, bare, fallbackModel, appendSystemPrompt } = options;
    await this.store<BatchSpec>(childId, {
      heritage: await this.heritageFor(childId),
      root,
      job,
      options: { model: model.id, effort, bare, fallbackModel, appendSystemPrompt },
      tools: tools.map(({ name }) => name).filter((name) => name !== 'Batch'),
    });
    return { ...this.startOf(childId, isBackground), workflow: 'agentBatch' };
  }

  /** Undefined if the child never started, or was terminated. */
  async conclusionOf(childId: string): Promise<Conclusion | undefined> {
    const { journal } = new SessionStore(this.parent.host, childId);
    const conclusion = await journal.resultOf<Conclusion>(CONCLUSION_KEY);
    if (!conclusion || !(await journal.has(UNREAD_KEY))) return conclusion;
    return { ...conclusion, text: `${conclusion.text}\n\nIt ended before it had read the last message to it.` };
  }

  private startOf(
    childId: string,
    isBackground: boolean,
  ): { kind: 'start'; childId: string; isBackground: boolean; canAsk: boolean } {
    return { kind: 'start', childId, isBackground, canAsk: this.state.mode !== 'dontAsk' };
  }

  /** The count is for the whole tree, so each child takes a numbered place in the journal of its root. */
  private async heritageFor(childId: string): Promise<InheritedConfig> {
    const { setup } = this.conversation;
    const { lineage, settings } = setup;
    const caller = { sessionId: this.parent.id, runId: setup.runId, toolUseId: this.toolUseId };
    const { maxDepth, maxCount } = settings.agents;
    if (lineage.depth >= maxDepth) throw new Error(`Subagents may be nested ${maxDepth} deep. Do this yourself.`);
    const { journal } = new SessionStore(this.parent.host, lineage.rootId);
    for (let place = 0; place < maxCount; place += 1) {
      const key = childKey(lineage.rootRunId, place);
      const holder = (await journal.claimOf<string>(key)) ?? (await journal.claim(key, childId)).value;
      if (holder === childId)
        return { ...inheritedConfigOf(setup, this.state), lineage: { ...lineage, depth: lineage.depth + 1, caller } };
    }
    throw new Error(`This session has had all its ${maxCount} subagents. Do this yourself.`);
  }

  private async isolate(
    name: string,
  ): Promise<Pick<ChildSpec, 'root' | 'isolation'> & Pick<InheritedConfig, 'variables'>> {
    const repository = await repositoryAt(this.parent.host, this.conversation.setup, name);
    if (!this.conversation.setup.policy.isTrusted) {
      await assertRunsNoProgram(repository).catch(async (error: unknown) => {
        await repository.pool.remove();
        throw error;
      });
    }
    const [checkout, base] = [repository.checkout(name), await repository.head()];
    const variables = await checkout.variables(await this.parent.environment(this.conversation));
    // A task id is unique only in its session, and sessions share the repository.
    const branch = `longhaul/agent-${digest(name).slice(0, 10)}`;
    return { root: checkout.cwd, isolation: { name, base, branch }, variables };
  }

  private async store<B extends ChildSpec>(childId: string, brief: B): Promise<void> {
    await new SessionStore(this.parent.host, childId).journal.finish(BRIEF_KEY, brief);
  }
}
