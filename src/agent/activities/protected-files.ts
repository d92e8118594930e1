import path from 'node:path';
import { codeOf, UserError } from '../../core/errors';
import { filesMatching, type IgnoreFiles, IgnoreRules, patternsOf } from '../../engines/checks/protect-patterns';
import { chunksOf, startHash, withRegularFile } from '../../platform/files/regular-file';
import type { Session } from '../session/session';
import type { Setup } from '../state/entries';

const MAX_FILES = 50_000;

/** What is protected, as it was when the session started. */
export interface Baseline {
  readonly patterns: string[];
  readonly exceptions: string[];
  readonly ignoreFiles: IgnoreFiles;
  readonly files: [file: string, fingerprint: string][];
}

const keyOf = ({ runId }: Setup): string => `protected-${runId}`;

export async function takeBaseline(session: Session, { root, options }: Setup, signal: AbortSignal): Promise<Baseline> {
  const { patterns, exceptions } = patternsOf(root, options.protect ?? []);
  const ignores = new IgnoreRules();
  const files = new Map<string, string>();
  for (const pattern of patterns) {
    const found = new Set<string>();
    for await (const file of filesMatching(pattern, { root, exceptions, ignores, signal })) {
      if (found.add(file).size > MAX_FILES) throw new UserError(`protect: ${pattern} matches over ${MAX_FILES} files.`);
    }
    if (found.size === 0) session.notify(`--protect ${pattern} matches no file. Adding one will fail the check.`);
    for (const file of found) files.set(file, files.get(file) ?? (await fingerprintOf(file, signal)));
  }
  return { patterns, exceptions, ignoreFiles: ignores.files, files: [...files] };
}

export async function keepBaseline({ store }: Pick<Session, 'store'>, setup: Setup, baseline: Baseline): Promise<void> {
  if (setup.options.protect) await store.journal.finish(keyOf(setup), baseline);
}

export function baselineOf({ store }: Pick<Session, 'store'>, setup: Setup): Promise<Baseline | undefined> {
  return store.journal.resultOf<Baseline>(keyOf(setup));
}

export async function alteredFiles({ files }: Baseline, { root }: Setup, signal: AbortSignal): Promise<string[]> {
  const altered: string[] = [];
  for (const [file, before] of files) {
    const now = await fingerprintOf(file, signal);
    if (now !== before) altered.push(`${path.relative(root, file)} (${now === 'ENOENT' ? 'deleted' : 'changed'})`);
  }
  return altered;
}

/** A new file among the tests can switch them off, as a conftest.py does. */
export async function addedFiles(baseline: Baseline, { root }: Setup, signal: AbortSignal): Promise<string[]> {
  const known = new Map(baseline.files);
  const search = { root, exceptions: baseline.exceptions, ignores: new IgnoreRules(baseline.ignoreFiles), signal };
  const added = new Set<string>();
  for (const pattern of baseline.patterns) {
    for await (const file of filesMatching(pattern, search)) {
      if (!known.has(file) && added.add(file).size > MAX_FILES) break;
    }
  }
  return [...added].map((file) => `${path.relative(root, file)} (added)`);
}

async function fingerprintOf(file: string, signal: AbortSignal): Promise<string> {
  try {
    return await withRegularFile(file, async (handle, { mode }) => {
      const hash = startHash().update(mode & 0o100 ? 'x' : '-');
      for await (const chunk of chunksOf(handle, signal)) hash.update(chunk);
      return hash.digest('hex');
    });
  } catch (error) {
    signal.throwIfAborted();
    return codeOf(error) ?? 'not a file';
  }
}
