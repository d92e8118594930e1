import path from 'node:path';
import { Program } from '../../support/rig/program';
import { text } from '../../support/rig/script';
import { latch, useRuntime } from '../../support/runtime';
import { afterTest, scratch } from '../../support/scratch';
import { cast, requestsOf } from './cast';

const runtime = useRuntime();

const WORKER = `
  const { NativeConnection, Worker } = require('@temporalio/worker');
  NativeConnection.connect({ address: process.env.TEMPORAL_ADDRESS })
    .then((connection) => Worker.create({ connection, taskQueue: 'own', workflowsPath: process.argv[1] }))
    .then((worker) => worker.run());`;

test("a workflow on the user's own worker pipes items through agents, and no item waits for another", async () => {
  const { model, temporal, env } = runtime.rig;
  const overtaken = latch();
  model.play(
    cast({
      'draft slow': () => overtaken.opened.then(() => [text('A late draft.')]),
      'draft rejected': () => ({ status: 400, message: 'not this one' }),
      'review quick': () => {
        overtaken.open();
        return [text('Reviewed first.')];
      },
    }),
  );
  const worker = new Program(process.execPath, ['-e', WORKER, path.join(__dirname, 'own-workflow.ts')], {
    cwd: __dirname,
    env,
  });
  afterTest(() => worker.kill());

  const result = await Promise.race([
    temporal.workflow.execute('survey', { workflowId: 'survey', taskQueue: 'own', args: [scratch().dir] }),
    worker.ended,
  ]);

  expect(result).toEqual({
    piped: ['review slow is done.', 'Error: model_error', 'Reviewed first.'],
    doubled: [2, 4, 6, 8, 10],
    most: 2,
    refusal: expect.stringContaining('concurrency must be at least 1'),
  });
  expect(requestsOf(model, 'review slow')[0].shown).toContain('A late draft.');
  expect(requestsOf(model, 'review rejected')).toEqual([]);
});
