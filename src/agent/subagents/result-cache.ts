import path from 'node:path';
import type { AgentFile } from '../../engines/extensions/definitions';
import { findInstructions } from '../../engines/extensions/instructions';
import { Memory } from '../../engines/memory/memory';
import { digest } from '../../platform/files/digest';
import { Git } from '../../platform/git/git';
import { FileRecords } from '../../platform/store/records';
import { instructionOptions } from '../extensions/pinned-context';
import { checkpointsOf, type WorkerHost } from '../session/host';
import type { ChildSpec } from '../state/child-specs';
import type { SessionStore } from '../state/session-store';

const ONLY_READING = new Set(['Read', 'Glob', 'Grep', 'WebFetch', 'MemoryRead', 'TodoWrite', 'Progress']);

interface Cached {
  readonly text: string;
  readonly at: number;
}

/** To skip a run of any other agent would skip its effects. */
export function isReadOnly({ permissionMode, tools }: AgentFile): boolean {
  return permissionMode === 'plan' || (tools?.every((name) => ONLY_READING.has(name)) ?? false);
}

/** The answers of read-only agents, shared by the sessions of one host. */
export class ResultCache {
  private readonly records: FileRecords;

  constructor(
    private readonly host: Pick<WorkerHost, 'home' | 'cipher' | 'environments'>,
    private readonly store: Pick<SessionStore, 'folder'>,
  ) {
    this.records = new FileRecords(path.join(host.home, 'answers'), host.cipher);
  }

  /** Changes with all that the answer may depend on. Undefined if the workspace is too large to tell. */
  async keyOf({ agent, prompt, options, tools, root, heritage }: ChildSpec): Promise<string | undefined> {
    const { host, store } = this;
    const checkpoints = await checkpointsOf(host, store.folder, root);
    const env = await host.environments.forCommands(undefined);
    const memory = new Memory(host.home, heritage.lineage.projectRoot);
    const [tree, commit, remembered, instructions] = await Promise.all([
      checkpoints.take().catch(() => undefined),
      Git.withUserConfig(env, root)
        .run(['rev-parse', 'HEAD'])
        .then(String, () => ''),
      memory
        .list()
        .then((files) => Promise.all(files.map((file) => memory.read(file, Date.now()))))
        .catch(() => []),
      findInstructions(heritage.places, instructionOptions(heritage)),
    ]);
    const rights = [heritage.policy.rules, heritage.policy.extraRoots, heritage.skills, heritage.allowlists];
    const knowledge = [heritage.catalog?.key, remembered, instructions.found];
    return tree && digest([agent, prompt, options, tools, rights, knowledge, root, tree, commit]);
  }

  async find(key: string, lifetimeMs: number): Promise<Cached | undefined> {
    const cached = await this.records.read<Cached>(key);
    return cached && Date.now() - cached.at < lifetimeMs ? cached : undefined;
  }

  /** An answer about a workspace that changed meanwhile is true of neither state. */
  async keep(spec: ChildSpec, text: string): Promise<void> {
    if (spec.cacheKey === undefined || spec.cacheKey !== (await this.keyOf(spec))) return;
    await this.records.remove(spec.cacheKey);
    await this.records.create<Cached>(spec.cacheKey, { text, at: Date.now() });
  }
}
