// Whether items have fixed their findings and added none. One survey answers for a whole group, as far as it can.
import type { Failure } from '../../../core/item-record';
import { allowedSilencingsOf } from '../../../core/job';
import { oneLine, plural, some } from '../../../core/text';
import type { Finding } from '../../../engines/survey/findings';
import type { CommitRange } from '../../../platform/git/commits';
import { checksOf } from '../checks/job-checks';
import { silencingFailure } from '../checks/silencing';
import { roundOf } from '../state/batch-plan';
import { type IsolatedBatch, tipOf } from '../state/batches';
import { findingLine, findingLines, groupOf } from './groups';
import { LineOrigins } from './line-origins';
import { type Survey, type Surveys, surveysOf } from './surveys';

const LOG_CHARS = 12_000;
/** No tool is known to stop after fewer. */
const LEAST_CAP = 10;

export interface SurveyedWork {
  readonly index: number;
  readonly work: CommitRange;
}

export interface SurveyRejection<Member> {
  readonly failure: Failure;
  /** The items that would fail by themselves too. If there are none, only a smaller group can tell who is at fault. */
  readonly culprits: [Member, Failure][];
}

/** `trial` has the work of `members` on a commit without it. Undefined if they all pass. */
export async function surveyVerdict<Member extends SurveyedWork>(
  batch: IsolatedBatch,
  surveys: Surveys,
  trial: CommitRange,
  members: readonly Member[],
): Promise<SurveyRejection<Member> | undefined> {
  const before = await surveys.of(trial.base);
  const after = await surveys.attempt(trial.commit);
  if (!('findings' in after)) return { failure: after, culprits: [] };
  return new SurveyComparison(batch, surveys, trial, { before, after }).verdictOn(members);
}

/**
 * For a part of a finished campaign on another base, which need not be free of findings. It must not silence the survey, or
 * write a line with a finding that neither that base nor the campaign's branch has.
 */
export async function surveyObjection(
  batch: IsolatedBatch,
  work: CommitRange,
  signal: AbortSignal,
): Promise<Failure | undefined> {
  const { repository, plan } = batch;
  const surveys = surveysOf(batch, signal);
  if (!surveys) return undefined;
  const checks = checksOf(batch, signal);
  const changes = await repository.changes(work);
  const silencing = await silencingFailure(repository, plan, {
    ...work,
    changes,
    mayEdit: (file) => checks.mayAnyEdit(file),
  });
  if (silencing) return silencing;
  const after = await surveys.attempt(work.commit);
  if (!('findings' in after)) return after;
  const origins = await LineOrigins.of(repository, work);
  let added = after.findings.filter(({ file }) => origins.hasChanged(file));
  const known = [work.base, (await tipOf(batch)) ?? work.base];
  for (const commit of known) if (added.length > 0) added = grown((await surveys.of(commit)).findings, added);
  await surveys.keepOnly(known);
  const written: Finding[] = [];
  for (const one of added)
    if (one.isFatal ?? (await origins.before(one.file, one.line)) === undefined) written.push(one);
  return written.length > 0 ? failureOver(`It adds ${plural(written.length, 'finding')}`, written) : undefined;
}

const placeOf = ({ file, kind }: Finding): string => `${file}\0${kind}`;

/** Those of `after` whose file has more of their kind than it had. */
function grown(before: readonly Finding[], after: readonly Finding[]): Finding[] {
  const surplus = new Map<string, number>();
  for (const one of after) surplus.set(placeOf(one), (surplus.get(placeOf(one)) ?? 0) + 1);
  for (const one of before) surplus.set(placeOf(one), (surplus.get(placeOf(one)) ?? 0) - 1);
  return after.filter((one) => (surplus.get(placeOf(one)) ?? 0) > 0);
}

function failureOver(what: string, findings: readonly Finding[]): Failure {
  const first = findings.slice(0, 1).map(findingLine).join('');
  return { reason: `${what}, such as ${oneLine(first, 300)}`, log: findingLines(findings, LOG_CHARS) };
}

class SurveyComparison {
  private readonly origins = new Map<string, Promise<LineOrigins>>();

  constructor(
    private readonly batch: IsolatedBatch,
    private readonly surveys: Surveys,
    private readonly trial: CommitRange,
    private readonly found: { readonly before: Survey; readonly after: Survey },
  ) {}

  private get mayLoseTests(): boolean {
    const { job } = this.batch.plan;
    return Boolean(job.mayEditChecks?.length) || allowedSilencingsOf(job).some((kind) => kind !== 'casts');
  }

  /** It reports only so many, and these come after all that it had reported before. */
  private isCapped(added: readonly Finding[]): boolean {
    const [before, after] = [this.found.before.findings, this.found.after.findings];
    if (before.length < LEAST_CAP || before.length !== after.length) return false;
    const known = new Set(before.map(placeOf));
    const tail = after.slice(after.findLastIndex((one) => known.has(placeOf(one)) && !added.includes(one)) + 1);
    return added.every((one) => tail.includes(one));
  }

  async verdictOn<Member extends SurveyedWork>(
    members: readonly Member[],
  ): Promise<SurveyRejection<Member> | undefined> {
    const { before, after } = this.found;
    const increase = grown(before.findings, after.findings);
    // A file that does not parse has no other findings, and to some tools then neither has any other file.
    const unparsed = increase.filter(({ isFatal }) => isFatal);
    const origins = unparsed.length > 0 ? await this.since(this.trial.base) : undefined;
    const broken = unparsed.filter(
      ({ file }) => origins?.hasChanged(file) && !before.findings.some((one) => one.isFatal && one.file === file),
    );
    if (broken.length > 0) return { failure: failureOver('The survey cannot parse the work', broken), culprits: [] };

    const passed = new Set(after.passed);
    const lost = this.mayLoseTests ? [] : before.passed.filter((name) => !passed.has(name));
    if (lost.length > 0) {
      const reason = `${plural(lost.length, 'test')} that passed before no longer ${lost.length === 1 ? 'does' : 'do'}: ${some(lost)}`;
      return { failure: { reason, log: findingLines(increase, LOG_CHARS) }, culprits: [] };
    }

    const culprits: [Member, Failure][] = [];
    let failure: Failure | undefined;
    for (const member of members) {
      const own = await this.batch.ledger.findingsOf(member.index);
      const { left, isCertain } = await this.leftBy(member.index, own);
      // A test that no longer runs has not been fixed.
      const isGone = ({ isTest, isFatal, kind }: Finding): boolean => Boolean(isTest) && !isFatal && !passed.has(kind);
      const gone = left.length > 0 || this.mayLoseTests ? [] : own.filter(isGone);
      if (gone.length > 0)
        failure ??= failureOver(`The survey no longer runs ${plural(gone.length, 'test')} of the item`, gone);
      const added = await this.addedBy(member, own, increase, members.length === 1);
      const verdict =
        left.length > 0
          ? failureOver(`The survey still has ${plural(left.length, 'finding')} of the item`, [...left, ...added])
          : added.length > 0 && failureOver(`It adds ${plural(added.length, 'finding')} elsewhere`, added);
      if (verdict && isCertain) culprits.push([member, verdict]);
      failure ??= verdict || undefined;
    }
    return failure && { failure, culprits };
  }

  /**
   * A finding of the item's kinds is left if it is on a line that had it when the round began, or on one that has been
   * written since. On any other line it has only been uncovered. The first is certain to be nobody else's doing.
   */
  private async leftBy(index: number, own: readonly Finding[]): Promise<{ left: Finding[]; isCertain: boolean }> {
    const { plan } = this.batch;
    const kinds = new Set(own.map(({ kind }) => kind));
    const present = this.found.after.byItem.get(plan.items[index]?.item ?? '')?.filter(({ kind }) => kinds.has(kind));
    const left: Finding[] = [];
    let isCertain = false;
    if (!present?.length) return { left, isCertain };
    const origins = await this.since(roundOf(plan, index)?.commit ?? plan.base);
    const known = new Set(own.map((one) => `${placeOf(one)}\0${one.line ?? 0}`));
    const said = new Set(own.map((one) => `${placeOf(one)}\0${one.message}`));
    for (const finding of present) {
      const line = await origins.before(finding.file, finding.line);
      const isKnown = known.has(`${placeOf(finding)}\0${line}`);
      if (isKnown || line === undefined) left.push(finding);
      isCertain ||= isKnown && said.has(`${placeOf(finding)}\0${finding.message}`);
    }
    return { left, isCertain };
  }

  /**
   * Findings of the item's kinds that are new outside it. One on a line that nobody wrote may be a broken caller, or may
   * have been hidden by the findings that are now gone, as when a compiler stops at the first package that fails.
   */
  private async addedBy(
    { index, work }: SurveyedWork,
    own: readonly Finding[],
    increase: readonly Finding[],
    isAlone: boolean,
  ): Promise<Finding[]> {
    const { plan, repository } = this.batch;
    const kinds = new Set(own.map(({ kind }) => kind));
    const isOwn = (finding: Finding): boolean =>
      groupOf(finding, this.surveys.items.groupBy) === plan.items[index]?.item;
    const added = increase.filter((finding) => kinds.has(finding.kind) && !isOwn(finding));
    const round = roundOf(plan, index);
    if (added.length === 0 || !round) return added;
    const origins = await this.since(this.trial.base);
    for (const { file, line } of added) if ((await origins.before(file, line)) === undefined) return added;
    if (this.isCapped(added)) return [];
    if (!isAlone) return added;
    if (own.length === round.findings)
      return added.length <= own.length || own.some(({ isFatal }) => isFatal) ? [] : added;

    // With the other items' findings still there, what they hide stays hidden.
    const landing = await repository.land(work, round.commit, 'Survey');
    const alone = 'commit' in landing ? await this.surveys.attempt(landing.commit) : undefined;
    if (!alone || !('findings' in alone)) return added;
    const caused = new Set(grown((await this.surveys.of(round.commit)).findings, alone.findings).map(placeOf));
    return added.filter((finding) => caused.has(placeOf(finding)));
  }

  private since(base: string): Promise<LineOrigins> {
    const origins = this.origins.get(base) ?? LineOrigins.of(this.batch.repository, { ...this.trial, base });
    this.origins.set(base, origins);
    return origins;
  }
}
