import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { createBrokenRepository } from '../../test/support/rig/broken-repository';
import { until } from '../../test/support/rig/program';
import type { Rig } from '../../test/support/rig/rig';
import { bash, call, text } from '../../test/support/rig/script';
import { runBare } from './bare';
import { play, runBatch, seconds, usageOf } from './measure';

const TURNS = 10;
const FILE_LINES = 150;
const FAN_OUT = { sessions: 40, answerMs: 1000 };
const CROWD = { sessions: 100, answerMs: 10_000 };
const QUARTERS = 4;

/** A file for each turn to read. */
function writeSources(cwd: string): void {
  for (let turn = 0; turn < TURNS; turn += 1)
    fs.writeFileSync(path.join(cwd, `file-${turn}`), `export const value = compute(${turn});\n`.repeat(FILE_LINES));
}

/** A batch whose items all run at once, beside bare workflows whose activities only wait. */
export async function fanOut(rig: Rig): Promise<string> {
  const cwd = createBrokenRepository(rig.dir);
  writeSources(cwd);
  play(rig, async ({ round }) => {
    if (round === TURNS) return [text('Done.')];
    await sleep(FAN_OUT.answerMs);
    return [call('Read', { file_path: `file-${round}` })];
  });
  const items = Array.from({ length: FAN_OUT.sessions }, (_, at) => `item-${at}`);
  const job = { prompt: 'Read for {{item}}.', items, isolation: 'none', concurrency: FAN_OUT.sessions };
  const cpuMs = (of: 'server' | 'worker'): number => usageOf(rig[of].child.pid).cpuMs;
  async function bare(name: 'batch' | 'fanOut'): Promise<string> {
    const before = cpuMs('server');
    const { ms } = await runBare(rig, name, FAN_OUT.sessions, TURNS, FAN_OUT.answerMs);
    return `${seconds(ms)}; CPU of the server ${seconds(cpuMs('server') - before)}`;
  }

  const [startedAt, server, worker] = [performance.now(), cpuMs('server'), cpuMs('worker')];
  await runBatch(rig, cwd, job);
  const [ms, serverAfter, workerAfter] = [performance.now() - startedAt, cpuMs('server'), cpuMs('worker')];
  return [
    `${FAN_OUT.sessions} at once, each with ${TURNS} turns of ${seconds(FAN_OUT.answerMs)}`,
    `  a batch: ${seconds(ms)}; CPU of the server ${seconds(serverAfter - server)}, of the worker ${seconds(workerAfter - worker)}`,
    `  bare workflows in a batch's shape: ${await bare('batch')}`,
    `  bare workflows, one an item: ${await bare('fanOut')}`,
  ].join('\n');
}

/** Many sessions at once, at a real model's pace, reading and running commands by turns. What each one costs to carry. */
export async function crowd(rig: Rig): Promise<string> {
  const cwd = path.join(rig.dir, 'repository');
  fs.mkdirSync(cwd);
  writeSources(cwd);
  let peak = 0;
  let requests = 0;
  play(rig, async ({ round }) => {
    requests += 1;
    await sleep(CROWD.answerMs);
    peak = Math.max(peak, usageOf(rig.worker.child.pid).megabytes);
    if (round === TURNS - 1) return [text('Done.')];
    return [round % 2 ? bash('seq 100') : call('Read', { file_path: `file-${round}` })];
  });
  const [worker, server] = [usageOf(rig.worker.child.pid), usageOf(rig.server.child.pid)];

  const sessions = [];
  for (let count = 1; count <= CROWD.sessions; count += 1) {
    sessions.push(await rig.client.start({ prompt: 'Look around.', cwd, allowedTools: ['Bash'] }));
    await until('its first request', () => requests >= count);
  }
  const results = await Promise.all(sessions.map((session) => session.result()));
  if (results.some(({ reason }) => reason !== 'completed')) throw new Error('Not every session completed.');

  const aTurn = (total: number): string => (total / CROWD.sessions / TURNS).toFixed(0);
  const { historyLength } = await rig.temporal.workflow.getHandle(sessions[0]?.id ?? '').describe();
  const stored = fs
    .readdirSync(path.join(rig.home, 'sessions'), { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => fs.statSync(path.join(entry.parentPath, entry.name)).size);
  return [
    `${CROWD.sessions} sessions of ${TURNS} turns, with answers that take ${CROWD.answerMs / 1000} s`,
    `  worker CPU: ${aTurn(usageOf(rig.worker.child.pid).cpuMs - worker.cpuMs)} ms a turn`,
    `  server CPU: ${aTurn(usageOf(rig.server.child.pid).cpuMs - server.cpuMs)} ms a turn`,
    `  worker memory: ${worker.megabytes.toFixed(0)} MB at rest, and ${peak.toFixed(0)} MB at most`,
    `  history: ${aTurn(historyLength * CROWD.sessions)} events a turn`,
    `  store: ${aTurn(stored.length)} files and ${aTurn(stored.reduce((a, b) => a + b) / 1000)} kB a turn`,
  ].join('\n');
}

/**
 * One batch, by quarters of its items. An item answers at once, or in a worktree fills a file that `verify` looks at.
 * The files are there from the start, so that every item has as much to check out.
 */
export function batch(count: number, isolation: 'none' | 'worktree'): (rig: Rig) => Promise<string> {
  return async (rig) => {
    const samples: { ms: number; cpuMs: number; serverMs: number; megabytes: number }[] = [];
    play(rig, ({ round, shown }) => {
      if (isolation === 'worktree' && round === 0) return [bash(`echo done > ${/file-\d+/.exec(shown)?.[0]}`)];
      samples.push({
        ms: performance.now(),
        serverMs: usageOf(rig.server.child.pid).cpuMs,
        ...usageOf(rig.worker.child.pid),
      });
      return [text('Done.')];
    });
    const items = Array.from({ length: count }, (_, index) => `file-${index}`);
    const cwd = createBrokenRepository(rig.dir, isolation === 'worktree' ? items : []);
    const job = {
      prompt: 'Fill {{item}}.',
      items,
      isolation,
      concurrency: 16,
      ...(isolation === 'worktree' && { verify: 'test -s {{item}}', allowedTools: ['Bash'] }),
    };
    const startedAt = performance.now();
    const handle = await runBatch(rig, cwd, job);
    const ms = performance.now() - startedAt;

    const lengths: number[] = [];
    for await (const run of rig.temporal.workflow.list({ query: `WorkflowId="${handle.id}"` }))
      lengths.push(run.historyLength);
    const size = count / QUARTERS;
    const quarters = Array.from({ length: QUARTERS }, (_, quarter) =>
      samples.slice(quarter * size, (quarter + 1) * size),
    );
    const rates = (field: 'ms' | 'cpuMs' | 'serverMs'): string =>
      quarters
        .map((span) => (((span.at(-1)?.[field] ?? 0) - (span[0]?.[field] ?? 0)) / (size - 1)).toFixed(0))
        .join(', ');
    const peaks = quarters.map((span) => Math.max(...span.map(({ megabytes }) => megabytes)).toFixed(0));
    return [
      `${(ms / count).toFixed(0)} ms an item; ${lengths.length} runs of at most ${Math.max(...lengths)} events. By quarter:`,
      `  time: ${rates('ms')} ms an item`,
      `  worker CPU: ${rates('cpuMs')} ms an item`,
      `  server CPU: ${rates('serverMs')} ms an item`,
      `  worker memory: ${peaks.join(', ')} MB resident at most`,
    ].join('\n');
  };
}
