import fs from 'node:fs';
import path from 'node:path';
import { finished } from 'node:stream/promises';
import { openLogFile } from '../../../src/features/telemetry/log';
import { rounds } from '../../support/rig/script';
import { useRuntime } from '../../support/runtime';
import { scratch } from '../../support/scratch';

const runtime = useRuntime();

test('a worker writes the same JSON lines to stderr and to a private file', async () => {
  const { rig } = runtime;
  await rig.replaceWorker({ LONGHAUL_LOG_LEVEL: 'Debug' });
  const { id } = await runtime.run(rounds(), { prompt: 'PRIVATE prompt' });

  rig.worker.child.kill('SIGTERM');
  const { stderr } = await rig.worker.ended;

  const { pid } = rig.worker.child;
  const file = path.join(rig.home, 'logs', `worker-${pid}.jsonl`);
  expect(fs.readFileSync(file, 'utf8')).toBe(stderr);
  expect(fs.statSync(file).mode & 0o777).toBe(0o600);
  const lines = stderr.trimEnd().split('\n');
  expect(lines.map((line) => JSON.parse(line))).toContainEqual(
    expect.objectContaining({ level: 'debug', pid, workflowId: id, activityType: 'callModel' }),
  );
  expect(stderr).not.toContain('PRIVATE');
});

test('a level that does not exist is refused', async () => {
  const { code, stderr } = await runtime.rig.longhaul(['worker'], { env: { LONGHAUL_LOG_LEVEL: 'loud' } }).ended;

  expect([code, stderr]).toEqual([1, expect.stringContaining('LONGHAUL_LOG_LEVEL is loud')]);
});

test('a log keeps its newest lines in three files, and only ten files of ended workers stay', async () => {
  const noProcess = 2 ** 22 + 1;
  const home = scratch(
    Object.fromEntries(Array.from({ length: 12 }, (_, at) => [`logs/worker-${noProcess + at}.jsonl`, ''])),
  );

  const log = await openLogFile(home.dir);
  for (let line = 0; line < 22; line += 1) log.write(`${line} ${'x'.repeat(1024 * 1024)}\n`);
  await finished(log.end());

  const name = `worker-${process.pid}.jsonl`;
  const numbers = ['.2', '.1', ''].flatMap((end) => home.lines(`logs/${name}${end}`).map((line) => parseInt(line)));
  expect(numbers).toEqual(Array.from({ length: 12 }, (_, at) => at + 10));
  expect(fs.readdirSync(home.path('logs'))).toHaveLength(13);
});
