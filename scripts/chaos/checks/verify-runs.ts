import fs from 'node:fs';
import path from 'node:path';
import { git } from '../../../test/support/rig/broken-repository';
import { editsIn, type LogLine } from '../command-log';
import { isDelivered } from '../deliveries';
import { BRANCH, ITEM_FILES, NOTES } from '../workload';
import { type Evidence, grouped, type CheckReport } from './evidence';

/** How long after a command's end its supervisor may still have to record that, on a full disk and a busy machine. */
const RECORDING_MS = 10_000;

/** One command that Longhaul started, with the line that it wrote first. */
interface VerifyRun extends LogLine {
  readonly steps: readonly string[];
  /** When its supervisor was killed, if that can have cost its outcome. */
  readonly lostAt: number | undefined;
}

/** A check runs before anything is spent and on the final files. It meets the same files again only if its outcome was lost. */
export function checkVerifyRuns(evidence: Evidence): CheckReport {
  const runs = runsIn(evidence);
  const repeats = [...grouped(runs, ({ task, edits }) => `${task} ${edits}`).values()].flatMap((same) =>
    same.slice(1).map((run, at) => ({ run, lostAt: same[at]?.lostAt })),
  );
  const violations = [
    ...runs.flatMap((run) => [...violationsOf(run)].map((violation) => `The ${run.id} of ${run.task} ${violation}.`)),
    ...repeats
      .filter(({ run, lostAt = Infinity }) => run.at < lostAt)
      .map(({ run }) => `The ${run.id} of ${run.task} ran again on the same files, though no outcome was lost.`),
    ...missingRuns(runs, evidence),
  ];
  const figures = [
    `${runs.length} runs`,
    `${runs.filter(({ edits }) => !edits).length} on the files from before any work`,
    `${repeats.length} on files that an earlier run had met`,
  ];
  return { figures: figures.join('; '), violations };
}

function runsIn({ lines, calls, killedSupervisors }: Evidence): VerifyRun[] {
  const ofChecks = lines.filter(({ id }) => !calls.has(id));
  return [...grouped(ofChecks, ({ id }) => id).values()].flatMap((own) => {
    const [first, last] = [own[0], own.at(-1)];
    if (!first || !last) return [];
    const killedAt = killedSupervisors.get(first.supervisor) ?? Infinity;
    const lostAt = killedAt < last.at + RECORDING_MS ? killedAt : undefined;
    return { ...first, steps: own.map(({ step }) => step), lostAt };
  });
}

function* violationsOf({ steps, edits, lostAt }: VerifyRun): Generator<string> {
  const begun = steps.filter((step) => step === 'begun').length;
  if (begun > 1) yield `was repeated: it ran ${begun} times`;
  if (steps.includes('dirty')) yield 'met what an earlier run had written';
  if (lostAt !== undefined) return;
  if (steps.includes('failed')) {
    if (edits) yield 'did not find the work that it was to check';
  } else if (!steps.includes('ended')) yield 'was cut short, though its supervisor was not killed';
}

function* missingRuns(runs: readonly VerifyRun[], { sessions, batches, bills }: Evidence): Generator<string> {
  for (const [payer, [bill]] of grouped(bills, (one) => one.payer)) {
    if (isDelivered(payer)) continue;
    const first = runs.find(({ task }) => task.split('.')[0] === payer);
    if (bill && (!first || first.edits || first.at > bill.at)) yield `${payer} made a request before it ran its check.`;
  }
  const hasPassed = (task: string, contents: string): boolean =>
    runs.some((run) => run.task === task && run.edits === editsIn(contents) && run.steps.includes('ended'));
  for (const { id, cwd, result } of sessions) {
    if (result?.reason === 'completed' && !hasPassed(id, fs.readFileSync(path.join(cwd, NOTES), 'utf8')))
      yield `${id} completed, though its check never passed on its final files.`;
  }
  const onBranch = [...new Set(ITEM_FILES)].toSorted().map((file) => `${BRANCH}:${file}`);
  for (const { cwd, result } of batches) {
    for (const { item, status } of result?.items ?? []) {
      if (status === 'merged' && !hasPassed(item, git(cwd, 'show', ...onBranch)))
        yield `${item} was merged, though its check never passed on the final tree.`;
    }
  }
}
