import type { ToolState } from '../../core/effects';
import type { Handoff } from '../../core/family';
import type { Job } from '../../core/job';
import type { Policy } from '../../engines/permissions/policy';
import { digest } from '../../platform/files/digest';
import { type Conversation, openCalls } from '../context/conversation';
import { assertRunsNoProgram, type WorkerHost, repositoryAt } from '../session/host';
import { SecretScope } from '../session/secret-scope';
import { type ChildSpec, type Conclusion, type InheritedConfig, inheritedConfigOf } from '../state/child-specs';
import type { ToolUse } from '../state/entries';
import { sessionKeys } from '../state/journal-keys';
import type { SessionStore } from '../state/session-store';
import { objectionToCall } from '../tools/availability';
import { givenTools } from '../tools/offer';
import type { AgentTask, Delegator } from '../tools/tool-context';
import { conclusionIn } from './child-life';
import { ResultCache } from './result-cache';
import { chooseAgent, subagentSpec } from './subagent-spec';

/** A batch's spec has its job too. */
export interface BatchSpec extends ChildSpec {
  readonly job: Job;
}

/** How a session's tools start children and hear back from them. */
export class Delegation implements Delegator {
  constructor(
    private readonly host: WorkerHost,
    private readonly store: SessionStore,
    private readonly conversation: Conversation,
    private readonly state: ToolState,
    private readonly toolUseId: string,
  ) {}

  childIdOf(taskId: string): string {
    return `${this.store.id}-${taskId}`;
  }

  /** The calls of one answer run together, so none of them finds another's name among the running tasks. */
  isNameTaken(name: string, toolUseId: string): boolean {
    const first = openCalls(this.conversation).find(
      (use) => use.name === 'Agent' && Reflect.get(Object(use.input), 'name') === name,
    );
    return (first !== undefined && first.id !== toolUseId) || this.state.tasks.some((task) => task.name === name);
  }

  /** Undefined if the cache has the answer. It is then where the child would have left it. */
  async prepareAgent(task: AgentTask): Promise<Handoff | undefined> {
    const { host, store, conversation, state } = this;
    const childId = this.childIdOf(task.taskId);
    const { journal } = store.of(childId);
    if (await journal.read(sessionKeys.conclusion)) return undefined;
    const choice = await chooseAgent(task, store, conversation, state);
    const inherited = await this.configFor(childId);
    const place = choice.isIsolated ? await this.isolate(childId) : undefined;
    const { variables, ...where } = place ?? {};
    const own = variables ? { ...inherited, variables: { ...inherited.variables, ...variables } } : inherited;
    const spec = { ...(await subagentSpec(task, choice, host, store, conversation, own)), ...where };

    const { cacheMs = 0, isBackground } = choice;
    const cache = new ResultCache(host, store);
    const cacheKey = cacheMs > 0 ? await cache.keyOf(spec) : undefined;
    const cached = cacheKey && (await cache.find(cacheKey, cacheMs));
    if (cached) {
      const text = `${cached.text}\n\n[It gave this answer at ${new Date(cached.at).toISOString()}, and was not run again.]`;
      await journal.write(sessionKeys.conclusion, { reason: 'completed', text });
      return undefined;
    }
    await journal.write(sessionKeys.childSpec, { ...spec, cacheKey });
    const { maxToolCalls } = conversation.setup.settings.agents;
    return { kind: 'start', workflow: 'agentSession', childId, isBackground, canAsk: this.canAsk, maxToolCalls };
  }

  /** Why a batch may not do, from the root and unasked, what this call does. */
  objectionTo(use: ToolUse, policy: Policy): Promise<string | undefined> {
    const { host, conversation, state } = this;
    const place = { cwd: conversation.setup.root, mode: state.mode };
    return objectionToCall(host.toolRegistry.parse(use), conversation.setup, policy, place);
  }

  async prepareBatch(taskId: string, job: Job, isBackground: boolean): Promise<Handoff> {
    const { setup } = this.conversation;
    const { root, options, model } = setup;
    const childId = this.childIdOf(taskId);
    const { effort, bare, fallbackModel, appendSystemPrompt } = options;
    const spec: BatchSpec = {
      heritage: await this.configFor(childId),
      root,
      job,
      options: { model: model.id, effort, bare, fallbackModel, appendSystemPrompt },
      tools: givenTools(setup).filter((name) => name !== 'Batch'),
    };
    await this.store.of(childId).journal.write(sessionKeys.childSpec, spec);
    return { kind: 'start', workflow: 'agentBatch', childId, isBackground, canAsk: this.canAsk };
  }

  conclusionOf(childId: string): Promise<Conclusion | undefined> {
    return conclusionIn(this.store.of(childId).journal);
  }

  private get canAsk(): boolean {
    return this.state.mode !== 'dontAsk';
  }

  /** The count is for the whole tree, so each child takes a numbered place in the journal of its root. */
  private async configFor(childId: string): Promise<InheritedConfig> {
    const { setup } = this.conversation;
    const { lineage, settings } = setup;
    const caller = { sessionId: this.store.id, runId: setup.runId, toolUseId: this.toolUseId };
    const { maxDepth, maxCount } = settings.agents;
    if (lineage.depth >= maxDepth) throw new Error(`Subagents may be nested ${maxDepth} deep. Do this yourself.`);
    const { journal } = this.store.of(lineage.rootId);
    for (let place = 0; place < maxCount; place += 1) {
      const key = sessionKeys.child(lineage.rootRunId, place);
      const holder = await journal.once(key, async () => childId);
      if (holder === childId)
        return { ...inheritedConfigOf(setup, this.state), lineage: { ...lineage, depth: lineage.depth + 1, caller } };
    }
    throw new Error(`This session has had all its ${maxCount} subagents. Do this yourself.`);
  }

  private async isolate(
    name: string,
  ): Promise<Pick<ChildSpec, 'root' | 'isolation'> & Pick<InheritedConfig, 'variables'>> {
    const repository = await repositoryAt(this.host, this.conversation.setup, name);
    if (!this.conversation.setup.policy.isTrusted) {
      await assertRunsNoProgram(repository).catch(async (error: unknown) => {
        await repository.pool.remove();
        throw error;
      });
    }
    const [checkout, base] = [repository.checkout(name), await repository.head()];
    const variables = await checkout.variables(
      await SecretScope.of(this.host.environments, this.conversation).environment(),
    );
    // A task id is unique only in its session, and sessions share the repository.
    const branch = `longhaul/agent-${digest(name).slice(0, 10)}`;
    return { root: checkout.cwd, isolation: { name, base, branch }, variables };
  }
}
