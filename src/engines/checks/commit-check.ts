// Whether a commit passes a check, and would also pass it with the check's own files as they were before any work.
import path from 'node:path';
import { LRUCache } from 'lru-cache';
import type { Check, Failure } from '../../core/item-record';
import { ABSENT, SUBMODULE, type TreeChange } from '../../platform/git/commits';
import { originalsOf, type ReadVersion, withScripts } from './check-files';
import type { CheckRunner, TreeRunOptions, TreeRun } from './check-runner';
import { changesDependencies } from './dependencies';
import { failureOf } from './verdict';

const MAX_CACHED_COMMITS = 8;
const WORD = /[\w-]+/g;

interface VerdictOptions extends TreeRunOptions {
  mayEdit(this: void, file: string): boolean;
}

interface CommitChanges {
  readonly byPath: Map<string, TreeChange>;
  /** By the first word of their names. */
  readonly byWord: Map<string, string[]>;
  readonly read: ReadVersion;
  /** Those that belong to any check. Others belong only to a check that names them. */
  readonly ofChecks: string[];
}

export class CommitChecker {
  /** The checks of thousands of items may be asked about one commit. */
  private readonly changes = new LRUCache<string, Promise<CommitChanges>>({ max: MAX_CACHED_COMMITS });

  constructor(
    readonly runner: CheckRunner,
    /** The commit from before any work. */
    private readonly base: string,
    /** Changes to check files that `base` has, though nobody allowed them. Their originals are the older versions. */
    private readonly inherited: readonly TreeChange[] = [],
  ) {}

  async verdictOn(commit: string, check: Check, options: VerdictOptions): Promise<{ failure?: Failure; log: string }> {
    const { runner, base } = this;
    const { mayEdit } = options;
    const { byPath, byWord, ofChecks, read } = await this.changesIn(commit);
    const named = ((await withScripts(check.text, read)).match(WORD) ?? []).flatMap((word) => byWord.get(word) ?? []);
    const files = [...new Set([...ofChecks, ...named])];
    const { originals, edited } = await originalsOf(files, read, { command: check.text, mayEdit });
    const run = async (on: string): Promise<TreeRun> => {
      const ran = await runner.run(check, on, options);
      return ran.isSetupAtFault ? { ...ran, failure: `was not run, because setup ${ran.failure}` } : ran;
    };
    const withOriginals = async (): Promise<TreeRun> => {
      const { repository } = runner;
      const versions = [];
      for (const { path: file, content } of originals) {
        const { before, after } = byPath.get(file) as TreeChange;
        versions.push({ path: file, ...(content ? { ...after, id: await repository.writeBlob(content) } : before) });
      }
      return run((await repository.amend({ base, commit }, versions)).commit);
    };

    const onWork = await run(commit);
    const objection = await failureOf({
      name: check.name,
      touched: originals.map((original) => original.path),
      edited,
      mayEdit,
      expectsTests: !check.hooks && (await runner.reportsTests(check)),
      onWork: async () => onWork,
      withOriginals,
      baseline: async () => (check.hooks ? undefined : this.baseline(check, options)),
    });
    return { failure: objection && { ...objection, reason: `${objection.reason}.` }, log: onWork.log };
  }

  baseline(check: Check, { checkout }: Pick<TreeRunOptions, 'checkout'>): Promise<TreeRun> {
    return this.runner.run(check, this.base, { checkout, key: 'baseline' });
  }

  /** The files of any check that differ from before any work. */
  async checkFilesChangedIn(commit: string): Promise<string[]> {
    return (await this.changesIn(commit)).ofChecks;
  }

  async changesUpTo(commit: string): Promise<TreeChange[]> {
    return [...(await this.changesIn(commit)).byPath.values()];
  }

  /** The files by which the dependencies differ from before any work. */
  async dependencyFilesChangedIn(commit: string): Promise<string[]> {
    const { byPath, read } = await this.changesIn(commit);
    const files: string[] = [];
    for (const file of byPath.keys()) if (await changesDependencies(file, (side) => read(side, file))) files.push(file);
    return files;
  }

  private changesIn(commit: string): Promise<CommitChanges> {
    const changes = this.changes.get(commit) ?? this.findChanges(commit);
    this.changes.set(commit, changes);
    return changes;
  }

  private async findChanges(commit: string): Promise<CommitChanges> {
    const { repository } = this.runner;
    const { base } = this;
    const byPath = new Map(this.inherited.map((change) => [change.path, change]));
    for (const change of await repository.changes({ base, commit }))
      byPath.set(change.path, { ...change, before: byPath.get(change.path)?.before ?? change.before });
    const byWord = new Map<string, string[]>();
    for (const file of byPath.keys()) {
      const [word = ''] = path.basename(file).match(WORD) ?? [];
      if (!byWord.get(word)?.push(file)) byWord.set(word, [file]);
    }

    async function contentOf(side: 'before' | 'after', file: string): Promise<Buffer | undefined> {
      const { mode = ABSENT, id = '' } = byPath.get(file)?.[side] ?? (await repository.list(base, file))[0] ?? {};
      return mode === ABSENT || mode === SUBMODULE ? undefined : repository.readBlob(id);
    }
    const contents = new Map<string, Promise<Buffer | undefined>>();
    const read: ReadVersion = (side, file) => {
      const content = contents.get(side + file) ?? contentOf(side, file);
      contents.set(side + file, content);
      return content;
    };
    const { originals } = await originalsOf([...byPath.keys()], read, { command: '', mayEdit: () => false });
    return { byPath, byWord, read, ofChecks: originals.map((original) => original.path) };
  }
}
