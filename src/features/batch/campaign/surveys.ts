// Runs the user's survey on commits. Like a check, it is a function of a tree, so a result that is lost is made again.
import fs from 'node:fs/promises';
import path from 'node:path';
import { LRUCache } from 'lru-cache';
import { UserError } from '../../../core/errors';
import type { Failure } from '../../../core/item-record';
import { type SurveyItems, surveyOf } from '../../../core/job';
import type { CheckRunner } from '../../../engines/checks/check-runner';
import { type Finding, readFindings, type SurveyReading } from '../../../engines/survey/findings';
import { fillShell } from '../../../engines/templates/template';
import { digest } from '../../../platform/files/digest';
import { inTurn } from '../../../platform/files/in-turn';
import type { Cipher } from '../../../platform/store/cipher';
import { abridged } from '../../../platform/store/failure-lines';
import { FileRecords } from '../../../platform/store/records';
import { checksOf, commonSetupOf } from '../checks/job-checks';
import { commandsOf, type JobCommandRunner } from '../checks/job-commands';
import type { BatchPlan } from '../state/batch-plan';
import type { IsolatedBatch } from '../state/batches';
import { checksName } from '../state/ledger';
import { grouped } from './groups';

const LOG_CHARS = 1500;
/** Enough for a branch's tip, a trial on it, and one more. */
const RECENT = new LRUCache<string, Survey>({ max: 3, ttl: 600_000, ttlAutopurge: true, updateAgeOnGet: true });

export interface Survey extends SurveyReading {
  readonly byItem: ReadonlyMap<string, readonly Finding[]>;
}

/** Undefined unless the batch is a campaign. */
export function surveysOf(batch: IsolatedBatch, signal: AbortSignal): Surveys | undefined {
  const { plan, ledger, host } = batch;
  const items = surveyOf(plan.job);
  if (!items) return undefined;
  const commands = commandsOf(batch, checksName(ledger.batchId), signal);
  return new Surveys(items, plan, checksOf(batch, signal).runner, commands, host.cipher);
}

export class Surveys {
  /** On this host only, and for few trees, since one may take megabytes. */
  private readonly kept: FileRecords;

  constructor(
    readonly items: SurveyItems,
    private readonly plan: Pick<BatchPlan, 'runId' | 'job' | 'rounds'>,
    private readonly runner: CheckRunner,
    private readonly commands: JobCommandRunner,
    cipher: Cipher | undefined,
  ) {
    this.kept = new FileRecords(path.join(commands.store.folder, 'surveys'), cipher);
  }

  /** For a commit that no item is to blame for. */
  async of(commit: string): Promise<Survey> {
    const survey = await this.attempt(commit);
    if ('findings' in survey) return survey;
    throw new UserError(`items.survey: ${survey.reason}\n${abridged(survey.log ?? '', LOG_CHARS)}`.trimEnd());
  }

  async attempt(commit: string): Promise<Survey | Failure> {
    const id = await this.idOf(commit);
    return inTurn(id, async () => (await this.read(id)) ?? this.run(id, commit));
  }

  /** Runs nothing. */
  async known(commit: string): Promise<Survey | undefined> {
    return this.read(await this.idOf(commit));
  }

  async keepOnly(commits: readonly string[]): Promise<void> {
    const wanted = await Promise.all(commits.map((commit) => this.idOf(commit)));
    for (const id of await this.kept.keys('')) if (!wanted.includes(id)) await this.kept.remove(id);
  }

  private async run(id: string, commit: string): Promise<Survey | Failure> {
    const { runner, commands, items } = this;
    const task = { command: fillShell(items.survey, {}), setup: commonSetupOf(this.plan.job), report: items.report };
    const { read, outputFile } = await runner.withCheckout(`survey-${id}`, (checkout) =>
      runner.observe(task, { checkout, commit, user: id }, async (ran, report) => {
        const { cwd } = checkout;
        const secrets = await commands.secrets.known([], cwd);
        const found = await readFindings({
          ...ran,
          report,
          cwd,
          secrets,
          command: items.survey,
          usualChatter: this.plan.rounds?.[0]?.chatter,
        });
        if ('error' in found) return { reason: `The survey ${found.error}.`, log: ran.log };
        return this.remember(id, (await this.kept.create(id, found)).value);
      }),
    );
    // Hundreds of these, of many megabytes each, would fill a disk in a night.
    if (outputFile && 'findings' in read) await fs.rm(outputFile, { force: true });
    return read;
  }

  private async read(id: string): Promise<Survey | undefined> {
    const recent = RECENT.get(id);
    const reading = recent ? undefined : await this.kept.read<SurveyReading>(id);
    return reading ? this.remember(id, reading) : recent;
  }

  private remember(id: string, reading: SurveyReading): Survey {
    const survey = { ...reading, byItem: grouped(reading.findings, this.items.groupBy) };
    RECENT.set(id, survey);
    return survey;
  }

  private async idOf(commit: string): Promise<string> {
    return digest([this.plan.runId, await this.runner.repository.treeOf(commit), this.items]);
  }
}
