// In a campaign, work that only hides a finding from the survey fails, unless the job allows that way of hiding it.
import type { Failure } from '../../../core/item-record';
import { allowedSilencingsOf, surveyOf } from '../../../core/job';
import { oneLine } from '../../../core/text';
import type { ReadVersion } from '../../../engines/checks/check-files';
import { silencingIn } from '../../../engines/survey/silencing';
import type { Repository } from '../../../platform/checkouts/repository';
import { ABSENT, SUBMODULE, SYMLINK, type TreeChange } from '../../../platform/git/commits';
import type { BatchPlan } from '../state/batch-plan';

const MAX_LISTED = 20;

interface ItemChanges {
  readonly base: string;
  readonly changes: readonly TreeChange[];
  /** By `mayEditChecks`, which lets an item change the survey's settings as it does a check's. */
  readonly mayEdit: (file: string) => boolean;
}

export async function silencingFailure(
  repository: Repository,
  { job, items, rounds = [] }: Pick<BatchPlan, 'job' | 'items' | 'rounds'>,
  { base, changes, mayEdit }: ItemChanges,
): Promise<Failure | undefined> {
  const command = surveyOf(job)?.survey;
  if (command === undefined) return undefined;
  const byPath = new Map(changes.map((change) => [change.path, change]));
  const read: ReadVersion = async (side, file) => {
    const listed = async (): Promise<TreeChange['before'] | undefined> =>
      (await repository.list(base, file)).find((entry) => entry.path === file);
    const { mode = ABSENT, id = '' } = byPath.get(file)?.[side] ?? (await listed()) ?? {};
    // A file that has become a link is as good as deleted.
    const isGone =
      mode === ABSENT || (mode === SYMLINK && side === 'after' && byPath.get(file)?.before.mode !== SYMLINK);
    return isGone || mode === SUBMODULE ? undefined : repository.readBlob(id);
  };
  const allowed = allowedSilencingsOf(job);
  const isOfTests = rounds.some((round) => round.isOfTests);
  const hasFindings = (file: string): boolean => items.some(({ item }) => item === file);
  const found = (await silencingIn({ files: [...byPath.keys()], read, command, isOfTests, hasFindings })).filter(
    ({ kind, file }) => !allowed.includes(kind) && !(kind === 'settings' && mayEdit(file)),
  );
  const [first] = found;
  if (!first) return undefined;
  const lines = found.slice(0, MAX_LISTED).map(({ file, what }) => oneLine(`${file} ${what}`, 300));
  return {
    reason: `It silences the survey: ${lines[0]}. A job allows that with allowSilencing: [${first.kind}].`,
    log: `${lines.join('\n')}\nUndo that, and fix the findings in the code. If one cannot be fixed there, leave it and say why.`,
  };
}
