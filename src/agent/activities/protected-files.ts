import * as protect from '../../engines/checks/protect-patterns';
import { type Journal, type JournalKey, resultKey } from '../../platform/store/journal';
import type { Setup } from '../state/entries';

type Baseline = protect.ProtectedFiles;
type HasJournal = { readonly store: { readonly journal: Journal } };

const keyOf = ({ runId }: Setup): JournalKey<Baseline> => resultKey(`protected-${runId}`);

export function takeBaseline(
  session: { notify(text: string): void },
  setup: Setup,
  signal: AbortSignal,
): Promise<Baseline> {
  return protect.recordProtectedFiles(setup.root, setup.options.protect ?? [], (text) => session.notify(text), signal);
}

export async function keepBaseline({ store }: HasJournal, setup: Setup, baseline: Baseline): Promise<void> {
  if (setup.options.protect) await store.journal.write(keyOf(setup), baseline);
}

export function baselineOf({ store }: HasJournal, setup: Setup): Promise<Baseline | undefined> {
  return store.journal.read(keyOf(setup));
}

export function alteredFiles(baseline: Baseline, { root }: Setup, signal: AbortSignal): Promise<string[]> {
  return protect.alteredFiles(baseline, root, signal);
}

export function addedFiles(baseline: Baseline, { root }: Setup, signal: AbortSignal): Promise<string[]> {
  return protect.addedFiles(baseline, root, signal);
}
