// `longhaul plan`: from a sentence to a job file that has passed the preflight.
import fs from 'node:fs/promises';
import path from 'node:path';
import type { SessionHandle } from '../../client/run-handle';
import { messageOf, succeeds, UserError } from '../../core/errors';
import type { Job } from '../../core/job';
import type { Budget } from '../../core/limits';
import { parseOrExplain } from '../../core/parse';
import type { SessionResult } from '../../core/session-api';
import { textSchema } from '../../core/session-input';
import { dollars, plural, shellWord } from '../../core/text';
import { type Draft, draftIn, schemaModeline } from '../../features/batch/drafting/draft';
import { correctionPrompt, draftingPrompt, revisionPrompt } from '../../features/batch/drafting/prompts';
import type { AcceptedJob } from '../../features/batch/planning/acceptance';
import { findCommit } from '../../platform/git/commits';
import { findLayout } from '../../platform/git/layout';
import { eventsWithPrompts } from '../follow/follow';
import { exitIfHeld } from '../follow/held';
import { confirms, hasTerminal } from '../view/prompt';
import { Renderer } from '../view/render';
import { StderrScreen } from '../view/screen';
import { print, printJson, say } from '../view/terminal';
import { runBatch } from './batch';
import { connect } from './connect';
import { assertSandboxWorks, describeJob, DryRunStopped, tryOut } from './dry-run';
import { renewTrust } from './trust';

const MAX_DRAFTS = 4;
/** Plan mode denies whatever would change something, whichever rules allow it. Without the tool, there is no way out. */
const READ_ONLY = {
  permissionMode: 'plan',
  disallowedTools: 'ExitPlanMode,Batch',
  sandbox: true,
  approvalTimeout: '0s',
} as const;

interface PlanFlags {
  outputFormat: 'text' | 'json';
  out: string;
  force?: boolean;
  rehearse?: number;
  resume?: string;
  model?: string;
  maxBudgetUsd?: Budget;
}

interface AcceptedDraft extends Draft {
  readonly accepted: AcceptedJob;
  readonly sessionId: string;
  readonly costUsd: number;
}

export async function plan(sentence: string, flags: PlanFlags): Promise<void> {
  const { outputFormat, out, rehearse } = flags;
  parseOrExplain(textSchema, sentence, 'The sentence');
  if (rehearse === 0) throw new UserError('--rehearse takes at least 1 item.');
  const root = await fs.realpath(process.cwd());
  const overwrites = await mayOverwrite(out, flags);
  const { git, common } = await findLayout(root, process.env);
  if (!(await findCommit(git, 'HEAD')))
    throw new UserError('The repository has no commit to start from. Make one first.');
  const base = (await git.ask(['symbolic-ref', '--quiet', '--short', 'HEAD'])) ?? 'HEAD^0';
  await renewTrust({});
  await assertSandboxWorks();

  const { text, job, accepted, sessionId, costUsd } = await draftJob(sentence, { root, base }, flags);
  // The job has been paid for, so it is written even where the git folder cannot be.
  const modeline = await schemaModeline(out, common).catch(() => '');
  await fs.writeFile(out, modeline + text, { flag: overwrites ? 'w' : 'wx' }).catch((error: unknown) => {
    throw new UserError(`${text}\nThat job could not be written to ${out}: ${messageOf(error)}`);
  });
  for (const warning of accepted.warnings) say(warning);
  if (outputFormat === 'text') for (const line of describeJob(job, accepted)) say(line);
  say(`Wrote ${out}, for ${dollars(costUsd)}. Read it, and then: longhaul batch ${shellWord(out)}`);
  const planned = { file: path.resolve(out), session_id: sessionId, items: accepted.items.length, cost_usd: costUsd };
  if (rehearse && accepted.items.length > 0)
    return runBatch(out, awayFromFolder(job, base), { outputFormat, rehearse, fresh: true }, { plan: planned });
  if (outputFormat === 'text') return print(planned.file);
  await printJson({
    type: 'result',
    is_error: false,
    plan: planned,
    total_cost_usd: costUsd,
    warnings: accepted.warnings,
  });
}

/** Asked before anything is spent. */
async function mayOverwrite(file: string, { force }: PlanFlags): Promise<boolean> {
  const stats = await fs.lstat(file).catch(() => undefined);
  if (stats?.isDirectory()) throw new UserError(`--out: ${file} is a folder. Name a file.`);
  if (!(await succeeds(fs.access(path.dirname(file), fs.constants.W_OK))))
    throw new UserError(`--out: ${path.dirname(file)} is not a folder that you can write in.`);
  if (!stats) return false;
  if (force || (hasTerminal() && (await confirms(`Overwrite ${file}?`)))) return true;
  throw new UserError(`${file} exists. Name another with --out, or pass --force.`);
}

async function draftJob(
  goal: string,
  { root, base }: { root: string; base: string },
  flags: PlanFlags,
): Promise<AcceptedDraft> {
  const { out: file, model, maxBudgetUsd } = flags;
  await using client = await connect({ startsWork: true });
  let { resume } = flags;
  let prompt = resume === undefined ? draftingPrompt(goal) : revisionPrompt(goal);
  let costUsd = 0;
  for (let drafts = 1; ; drafts += 1) {
    const budget = typeof maxBudgetUsd === 'number' ? maxBudgetUsd - costUsd : maxBudgetUsd;
    const input = { ...READ_ONLY, prompt, title: `Plan: ${goal}`, cwd: root, resume, model, maxBudgetUsd: budget };
    const session = await client.start(input);
    if (drafts === 1) say(`Planning in session ${session.id}`);
    const { reason, result, costUsd: spent } = await answerOf(session, flags);
    resume = session.id;
    costUsd += spent;
    const goOn = `To go on: longhaul plan --resume ${shellWord(resume)} "what to do"`;
    if (reason !== 'completed') throw new UserError(`The planning stopped: ${result}\n${goOn}`);
    try {
      const draft = await draftIn(result, goal, { file, root });
      say('Trying the job in the sandbox.');
      return { ...draft, accepted: await tryOut(awayFromFolder(draft.job, base)), sessionId: resume, costUsd };
    } catch (error) {
      if (!(error instanceof UserError) || error instanceof DryRunStopped) throw error;
      if (drafts === MAX_DRAFTS || (typeof maxBudgetUsd === 'number' && costUsd >= maxBudgetUsd))
        throw new UserError(
          `No job was written. After ${plural(drafts, 'draft')}, it is still refused:\n${error.message}\n${goOn}`,
        );
      say(`That draft was refused, and goes back to the agent:\n${error.message}`);
      prompt = correctionPrompt(error.message);
    }
  }
}

/** Unless its base has another name than `HEAD`, `items.command` runs in the user's folder, where the sandbox lets it write. */
function awayFromFolder(job: Job, base: string): Job {
  return 'command' in job.items && (job.base ?? 'HEAD') === 'HEAD' ? { ...job, base } : job;
}

async function answerOf(session: SessionHandle, { outputFormat }: PlanFlags): Promise<SessionResult> {
  const screen = new StderrScreen();
  const renderer = new Renderer(screen);
  // They are Longhaul's instructions, not the user's words.
  renderer.showsPrompts = false;
  function leave(): void {
    renderer.stop();
    const id = shellWord(session.id);
    say(
      `\nThe agent is still at work.\n  To end it:   longhaul cancel ${id}\n  Or when it has finished: longhaul plan --resume ${id} "Go on"`,
    );
    process.exit(130);
  }
  process.once('SIGINT', leave);
  for await (const event of eventsWithPrompts(session, screen)) {
    if (event.type === 'result') break;
    if (outputFormat === 'text') renderer.show(event);
    if (event.type === 'waiting' && event.phase === 'paused') void exitIfHeld(session);
  }
  process.off('SIGINT', leave);
  renderer.stop();
  return session.result();
}
