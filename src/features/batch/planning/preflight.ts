// Tries a job's commands on a sample before anything is spent: in a dry run, and before the first request.
import { randomUUID } from 'node:crypto';
import fs from 'node:fs/promises';
import path from 'node:path';
import { ripgrep } from '../../../agent/tools/ripgrep';
import { succeeds, UserError } from '../../../core/errors';
import type { Check } from '../../../core/item-record';
import { type Job, stagesOf } from '../../../core/job';
import { oneLine } from '../../../core/text';
import { isCheckFile, putBack } from '../../../engines/checks/check-files';
import type { TreeRun } from '../../../engines/checks/check-runner';
import { startupFailureOf } from '../../../engines/checks/startup-failure';
import { fillText } from '../../../engines/templates/template';
import type { Repository } from '../../../platform/checkouts/repository';
import { copyWorkspace } from '../../../platform/checkouts/workspace-copy';
import { GitFailed } from '../../../platform/git/git';
import { abridged } from '../../../platform/store/failure-lines';
import { coveredBy, type JobChecks, setupOf, verifyOf } from '../checks/job-checks';
import type { JobCommandRunner } from '../checks/job-commands';
import type { PlannedItem } from '../job/order';

/** No language takes this for a program. */
const BROKEN = Buffer.from(') ] } Longhaul broke this copy, to see whether the check notices. " \'\n');
/** A check would notice these whether or not it looks at the code. */
const NOT_CODE = /(^|\/)(\.[^/]*|package\.json|[^/]*[.-]lock(\.\w+)?|[^/]*\.toml|go\.(mod|sum)|pom\.xml)$/;
const LOG_CHARS = 1500;
/** For trying a setup alone. */
const NO_CHECK: Check = { name: 'setup', text: '', command: { script: 'true' } };

/** A copy of the files as they are before any work. Paths are from the working directory. */
interface Sample {
  /** The user's folder. */
  readonly cwd: string;
  filesOf(name: string): Promise<string[]>;
  /** On the copy, with `broken` files broken. */
  run(check: Check, broken: readonly string[]): Promise<TreeRun & { readonly cwd?: string }>;
}

/** One item may be at fault by itself, so the job is refused only if its first, middle and last all are. Gives warnings. */
export async function tryJob(job: Job, items: readonly PlannedItem[], sample: Sample): Promise<string[]> {
  if (items.length === 0 || (job.setup === undefined && job.verify === undefined)) return [];
  const free = items.filter(({ dependsOn }) => dependsOn.length === 0);
  let refusal: UserError | undefined;
  for (const item of new Set([free[0], free[free.length >> 1], free.at(-1)].flatMap((one) => one ?? []))) {
    const { fields } = item;
    const verify = verifyOf(job, fields);
    const run = await sample.run(verify ?? { ...NO_CHECK, setup: setupOf(job, fields) }, []);
    const prompts = stagesOf(job).each.map(({ prompt }) => fillText(prompt, { findings: '', ...fields, previous: '' }));
    const task = [...prompts, fillText(job.codemod ?? '', fields)].join('\n');
    const mayEdit = coveredBy(sample.cwd, job.mayEditChecks, fields);
    const why = run.isSetupAtFault
      ? `setup ${run.failure}`
      : startupFailureOf(run, { script: verify?.text ?? '', task, cwd: run.cwd ?? sample.cwd, mayEdit })?.why;
    if (why === undefined) return verify && run.failure === undefined ? warningsAbout(item, verify, run, sample) : [];
    const what = run.isSetupAtFault ? why : `verify ${why}`;
    refusal ??= withLog(`${what}, tried for ${oneLine(item.item)}. Nothing was spent.`, run);
  }
  throw refusal;
}

const withLog = (message: string, { log }: TreeRun): UserError =>
  new UserError(`${message}\n${abridged(log, LOG_CHARS)}`.trimEnd());

/** For a check that passes before any work. */
async function warningsAbout(planned: PlannedItem, check: Check, run: TreeRun, sample: Sample): Promise<string[]> {
  const { item, fields } = planned;
  const warnings: string[] = [];
  if (check.report !== undefined && !run.tests)
    warnings.push(
      `verify left no JUnit XML or TAP at ${oneLine(check.report)}, so its tests cannot be compared one by one.`,
    );
  const names = [item, ...Object.values(fields)].filter((name) => name && !/^\/|^\.\.|\n/.test(name));
  let files: string[] = [];
  for (const name of new Set(names)) if (files.length === 0) files = await sample.filesOf(name);
  const broken = files.filter((file) => !NOT_CODE.test(file) && !isCheckFile(file, check.text));
  if (broken.length > 0 && (await sample.run(check, broken)).failure === undefined)
    warnings.push(
      `verify still passes when a copy of the files of ${oneLine(item)} is broken, so it proves nothing about the work.`,
    );
  return warnings;
}

/** A message that the user's hook refuses would fail every item, and no agent could mend it. */
export async function tryHooks(
  checks: JobChecks,
  base: string,
  message: string,
  { fields }: PlannedItem,
  sample: Sample,
): Promise<string[]> {
  const onMessage = await checks.hooksOn(base, message, fields, 'commit-msg');
  const refused = onMessage && (await sample.run(onMessage, []));
  if (refused?.failure !== undefined && !refused.isSetupAtFault) {
    const subject = oneLine(message.split('\n', 1)[0] ?? '');
    throw withLog(`Your commit-msg hook refuses "${subject}". Give the job a commitMessage that it accepts.`, refused);
  }
  const onFiles = await checks.hooksOn(base, message, fields, 'pre-commit');
  const run = onFiles && (await sample.run(onFiles, []));
  if (run?.failure === undefined) return [];
  const why = startupFailureOf(run, { script: '', task: '', cwd: checks.cwd, mayEdit: () => false })?.why;
  if (why) throw withLog(`Your pre-commit hook ${why}. Nothing was spent.`, run);
  return [`Your pre-commit hook ${run.failure} before any work. An item is merged only if it passes.`];
}

export function sampleOfCommit(repository: Repository, { runner, checker, cwd }: JobChecks, base: string): Sample {
  return {
    cwd,
    async filesOf(name) {
      const entries = await repository.list(base, name).catch(() => []);
      return entries.filter(({ mode }) => mode.startsWith('100')).map((file) => file.path);
    },
    run: (check, broken) =>
      runner.withCheckout('sample', async (checkout) => {
        if (broken.length === 0) return { ...(await checker.baseline(check, { checkout })), cwd: checkout.cwd };
        const id = await repository.writeBlob(BROKEN);
        const versions = broken.map((file) => ({ path: file, mode: '100644', id }));
        const { commit } = await repository.amend({ base, commit: base }, versions);
        // A filter may refuse the broken file.
        return runner.run(check, commit, { checkout, key: 'broken' }).catch(ifGitFailed);
      }),
  };
}

/** For a job without isolation, whose setup must not meet what a trial has left in the user's folder. */
export function sampleOfFolder(root: string, folder: string, commands: JobCommandRunner): Sample {
  return {
    cwd: root,
    async filesOf(name) {
      const files: string[] = [];
      const within = path.join(root, name);
      const search = { flags: ['--files'], within, separator: '\0' as const, signal: commands.signal };
      if (await succeeds(fs.lstat(within))) await ripgrep(search, (file) => files.push(path.relative(root, file)) > 0);
      return files;
    },
    async run(check, broken) {
      const key = `sample-${randomUUID()}`;
      await commands.end('sample-');
      const { cwd, env: variables } = await copyWorkspace(root, folder, await commands.environment(), check.text);
      for (const file of broken) await putBack(cwd, file, { content: BROKEN, mode: '100644' });
      const ran = check.setup && (await commands.runUntilKnown({ cwd, variables }, `${key}-setup`, check.setup));
      if (ran?.failure !== undefined) return { ...ran, isSetupAtFault: true };
      return { ...(await commands.runCheck({ cwd, variables }, key, check)), cwd };
    },
  };
}

function ifGitFailed(error: unknown): TreeRun {
  if (error instanceof GitFailed) return { failure: 'could not be checked out', log: '' };
  throw error;
}
