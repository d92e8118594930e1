import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { endProcesses, identify, TAG_VARIABLE } from '../../../src/platform/processes/process-table';
import { afterTest } from '../../support/scratch';

const tag = `test-${process.pid}/`;

function started(script: string, env: object = {}) {
  const child = spawn('sh', ['-c', script], { env: { PATH: process.env.PATH, ...env }, detached: true });
  afterTest(() => void child.kill('SIGKILL'));
  return child;
}

test('ends the processes that have a tag, and no others', async () => {
  const [ours, theirs] = ['one', 'two'].map((name) => started('echo; read _', { [TAG_VARIABLE]: tag + name }));
  await Promise.all([once(ours.stdout, 'data'), once(theirs.stdout, 'data')]);

  await endProcesses(`${tag}one`);

  expect([await identify(ours.pid), await identify(theirs.pid)]).toEqual([undefined, expect.anything()]);
});

test('finds a process that got its tag after it was first listed', async () => {
  const child = started(`echo; read _; exec env ${TAG_VARIABLE}=${tag}late sh -c 'echo; read _'`);
  await once(child.stdout, 'data');
  await endProcesses(`${tag}late`);
  child.stdin.write('\n');
  await once(child.stdout, 'data');

  await endProcesses(`${tag}late`);

  expect(await identify(child.pid)).toBeUndefined();
});
