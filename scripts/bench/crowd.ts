import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../../test/support/rig/program';
import type { Rig } from '../../test/support/rig/rig';
import { bash, call, text } from '../../test/support/rig/script';
import { usageOf } from './measure';

const SESSIONS = 100;
const TURNS = 10;
const ANSWER_MS = 10_000;
const FILE_LINES = 150;

/** Many sessions at once, at a real model's pace, reading and running commands by turns. What each one costs to carry. */
export async function crowd(rig: Rig): Promise<string> {
  const cwd = path.join(rig.dir, 'repository');
  fs.mkdirSync(cwd);
  for (let turn = 0; turn < TURNS; turn += 1)
    fs.writeFileSync(path.join(cwd, `file-${turn}`), `export const value = compute(${turn});\n`.repeat(FILE_LINES));
  let peak = 0;
  let requests = 0;
  rig.model.play(
    async ({ round }) => {
      requests += 1;
      await sleep(ANSWER_MS);
      peak = Math.max(peak, usageOf(rig.worker.child.pid).megabytes);
      if (round === TURNS - 1) return [text('Done.')];
      return [round % 2 ? bash('seq 100') : call('Read', { file_path: `file-${round}` })];
    },
    { isLean: true },
  );
  const [worker, server] = [usageOf(rig.worker.child.pid), usageOf(rig.server.child.pid)];

  const sessions = [];
  for (let count = 1; count <= SESSIONS; count += 1) {
    sessions.push(await rig.client.start({ prompt: 'Look around.', cwd, allowedTools: ['Bash'] }));
    await until('its first request', () => requests >= count);
  }
  const results = await Promise.all(sessions.map((session) => session.result()));
  if (results.some(({ reason }) => reason !== 'completed')) throw new Error('Not every session completed.');

  const aTurn = (total: number): string => (total / SESSIONS / TURNS).toFixed(0);
  const { historyLength } = await rig.temporal.workflow.getHandle(sessions[0]?.id ?? '').describe();
  const stored = fs
    .readdirSync(path.join(rig.home, 'sessions'), { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => fs.statSync(path.join(entry.parentPath, entry.name)).size);
  return [
    `${SESSIONS} sessions of ${TURNS} turns, with answers that take ${ANSWER_MS / 1000} s`,
    `  worker CPU: ${aTurn(usageOf(rig.worker.child.pid).cpuMs - worker.cpuMs)} ms a turn`,
    `  server CPU: ${aTurn(usageOf(rig.server.child.pid).cpuMs - server.cpuMs)} ms a turn`,
    `  worker memory: ${worker.megabytes.toFixed(0)} MB at rest, and ${peak.toFixed(0)} MB at most`,
    `  history: ${aTurn(historyLength * SESSIONS)} events a turn`,
    `  store: ${aTurn(stored.length)} files and ${aTurn(stored.reduce((a, b) => a + b) / 1000)} kB a turn`,
  ].join('\n');
}
