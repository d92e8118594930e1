import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import type { WorkflowHandle } from '@temporalio/client';
import type { LonghaulClient } from '../../src/client/client';
import type { BatchHandle, SessionHandle } from '../../src/client/run-handle';
import type { PendingApproval } from '../../src/core/approvals';
import type { SessionInput } from '../../src/core/session-input';
import type { TerminalReason } from '../../src/core/state';
import { createRepository, git } from '../../test/support/rig/broken-repository';
import { until } from '../../test/support/rig/program';
import type { Rig } from '../../test/support/rig/rig';
import type { Script } from '../../test/support/rig/script';
import type { Execution } from './histories';

export type Scenario = (context: ScenarioContext) => Promise<unknown>;

type BatchJob = Exclude<Parameters<LonghaulClient['batch']>[0], { retry: string }>;
type SessionOptions = Partial<SessionInput> & { readonly settings?: object; readonly id?: string };

/** Temporal asks for a new run once a history is large, which takes far fewer events than a long one. */
export const PADDING = 'x'.repeat(400_000);

/** One scenario's part of the rig: a git repository, and the workflows that it has started. */
export class ScenarioContext {
  readonly cwd: string;
  readonly roots: Execution[] = [];

  constructor(
    readonly rig: Rig,
    readonly name: string,
  ) {
    this.cwd = createRepository(path.join(rig.dir, name), { 'notes.txt': 'first\n' }, 'Add notes');
    git(this.cwd, 'config', 'user.name', 'User');
    git(this.cwd, 'config', 'user.email', 'user@example.com');
  }

  async start(
    script: Script,
    { settings = {}, id = this.name, ...input }: SessionOptions = {},
  ): Promise<SessionHandle> {
    this.rig.model.play(script);
    this.rig.configure(settings);
    const defaults = { prompt: 'Do the work.', cwd: this.cwd, allowedTools: ['Bash', 'Edit', 'Write'], sandbox: false };
    const session = await this.rig.client.start({ ...defaults, ...input }, id);
    await this.record(id);
    return session;
  }

  async run(reason: TerminalReason, script: Script, given?: SessionOptions): Promise<void> {
    await ends(await this.start(script, given), reason);
  }

  async batch(script: Script, job: BatchJob, id = this.name): Promise<BatchHandle> {
    this.rig.model.play(script);
    this.rig.configure({});
    const defaults = { prompt: '{{item}}', cwd: this.cwd, allowedTools: ['Bash'], sandbox: false };
    const batch = await this.rig.client.batch({ ...defaults, ...job }, id);
    await this.record(id);
    return batch;
  }

  /** Has the workflow's history recorded, with all that comes of it. */
  async record(workflowId: string): Promise<void> {
    const { raw, runId } = await this.workflow(workflowId).describe();
    this.roots.push({ workflowId, runId: raw.workflowExecutionInfo?.firstRunId ?? runId });
  }

  /** Of a workflow that Longhaul names itself. */
  idOf(type: string): Promise<string> {
    return until(type, async () => {
      for await (const { workflowId } of this.rig.temporal.workflow.list({ query: `WorkflowType = "${type}"` }))
        return workflowId;
      return undefined;
    });
  }

  workflow(id = this.name): WorkflowHandle {
    return this.rig.temporal.workflow.getHandle(id);
  }

  /** The workflow continues as new at its next chance. */
  async fillHistory(id = this.name, signal = 'resume'): Promise<void> {
    const { runId } = await this.workflow(id).describe();
    for (;;) {
      const now = await this.workflow(id).describe();
      if (now.runId !== runId || (now.historySize ?? 0) > 4 * 2 ** 20) return;
      await this.workflow(id).signal(signal, PADDING);
    }
  }

  write(name: string, content: string): void {
    fs.mkdirSync(path.dirname(path.join(this.cwd, name)), { recursive: true });
    fs.writeFileSync(path.join(this.cwd, name), content);
  }

  async untilExists(name: string): Promise<void> {
    await until(name, () => fs.existsSync(path.join(this.cwd, name)));
  }

  async untilAsked(requests: number): Promise<void> {
    await until(`request ${requests}`, () => this.rig.model.requests.length >= requests);
  }
}

export async function ends(session: SessionHandle, reason: TerminalReason): Promise<void> {
  const result = await session.result();
  assert.equal(result.reason, reason, `${session.id} ended as ${result.reason}: ${result.result}`);
}

export async function inPhase(run: SessionHandle | BatchHandle, phase: string): Promise<void> {
  await until(`${run.id} to be ${phase}`, async () => (await run.status()).phase === phase);
}

/** The next call that waits for approval, and has `words` in its summary. */
export function pendingApproval(run: SessionHandle | BatchHandle, words: string): Promise<PendingApproval> {
  return until(words, async () => (await run.status()).pendingApprovals.find(({ summary }) => summary.includes(words)));
}
