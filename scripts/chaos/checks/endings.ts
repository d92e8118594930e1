import { SessionStore } from '../../../src/agent/state/session-store';
import type { BatchResult } from '../../../src/core/batch-api';
import type { SessionResult } from '../../../src/core/session-api';
import { git } from '../../../test/support/rig/broken-repository';
import { finalAnswerOf } from '../agent';
import { BRANCH, ITEM_FILES, type StartedRun } from '../workload';
import { type Evidence, sum, type CheckReport } from './evidence';

/** No fault lasts, so every session must complete, and every item must be merged. */
export async function checkEndings(evidence: Evidence, home: string): Promise<CheckReport> {
  const { sessions, batches, repairs } = evidence;
  const violations = [...sessions, ...batches].flatMap(({ id, result, failure }) =>
    result ? [] : `${id} reached no terminal reason. ${failure ?? 'It is still running.'}`,
  );
  for (const run of sessions) for await (const violation of sessionViolations(run, home)) violations.push(violation);
  for (const run of batches) violations.push(...batchViolations(run, evidence));

  const completed = sessions.filter(({ result }) => result?.reason === 'completed');
  const compactions = sum(sessions.map(({ result }) => result?.transitions.compacted ?? 0));
  const merged = sum(batches.map(({ result }) => result?.counts.merged ?? 0));
  const figures = [
    `${completed.length} of ${sessions.length} sessions completed, with ${compactions} compactions`,
    `${merged} of ${batches.length * ITEM_FILES.length} items merged, with ${repairs.size} repairs`,
  ];
  return { figures: figures.join('; '), violations };
}

async function* sessionViolations(
  { id, result }: StartedRun<SessionResult>,
  home: string,
): AsyncGenerator<string, void, void> {
  if (!result) return;
  if (result.reason !== 'completed' || result.result !== finalAnswerOf(id))
    return yield `${id} ended in ${result.reason}: ${result.result}`;
  const { latest, transcript } = new SessionStore({ home, bucket: undefined, cipher: undefined }, id);
  const resumedAt = JSON.stringify(await transcript.get((await latest.get()) ?? ''));
  if (!resumedAt.includes(result.result)) yield `${id} would be resumed from before its last answer.`;
}

function* batchViolations({ id, cwd, result }: StartedRun<BatchResult>, evidence: Evidence): Generator<string> {
  if (!result) return;
  if (result.problem) yield `${id} had a problem: ${result.problem}`;
  for (const warning of result.warnings ?? []) yield `${id} warned: ${warning}`;
  const subjects = git(cwd, 'log', '--format=%s', `main..${BRANCH}`).split('\n');
  for (const { item, status, reason } of result.items) {
    const commits = subjects.filter((subject) => subject === item).length;
    if (commits !== Number(status === 'merged')) yield `${item} ended as ${status}, and has ${commits} commits.`;
    if (status !== 'merged') yield `${item} ended as ${status}: ${reason}`;
    if (evidence.repairs.get(item) === 'check') yield `${item} was sent back for a check, though its work passes.`;
  }
  const changed = git(cwd, 'diff', '--name-only', 'main', BRANCH).split('\n').filter(Boolean);
  for (const file of changed) if (!ITEM_FILES.includes(file)) yield `${id} merged the stray file ${file}.`;
}
