import fs from 'node:fs';
import { paying, postponable, Postponed } from '../../src/platform/commands/slots';
import { temporalTarget } from '../../src/platform/configuration/temporal';
import { heartbeatTimeoutFor } from '../../src/platform/configuration/worker';
import { KeepAwake, SLEEP_INHIBITOR } from '../../src/platform/processes/keep-awake';
import { identify } from '../../src/platform/processes/process-table';
import { WorkerLeases } from '../../src/platform/processes/worker-leases';
import { afterTest, scratch, until } from '../support/scratch';

test.each([
  ['127.0.0.1:7233', {}, undefined],
  ['localhost:7233', {}, undefined],
  ['localhost.example.com:7233', {}, 30_000],
  ['10.0.0.5:7233', {}, 30_000],
  ['127.0.0.1:7233', { TEMPORAL_API_KEY: 'key' }, 30_000],
  ['10.0.0.5:7233', { LONGHAUL_HEARTBEAT_TIMEOUT: '5s' }, 5000],
])('the heartbeat timeout for %s with %j is %s', (address, env, ms) => {
  expect(heartbeatTimeoutFor(temporalTarget(address, env), env)).toBe(ms);
});

test("Longhaul's own server is not remote for having TLS, and a timeout too short to keep is refused", () => {
  const own = { ...temporalTarget('127.0.0.1:7233', { TEMPORAL_TLS: 'true' }), own: { sealKeyFile: undefined } };

  expect(heartbeatTimeoutFor(own, {})).toBeUndefined();
  expect(() => heartbeatTimeoutFor(own, { LONGHAUL_HEARTBEAT_TIMEOUT: '1s' })).toThrow('from 3s to 10m');
});

test('an attempt that may have been replaced sends no request, and goes back to Temporal', async () => {
  const [controller, sent] = [new AbortController(), []];
  const ask = () => paying(async () => sent.push('request'));

  await expect(postponable(controller, ask, () => false)).rejects.toBeInstanceOf(Postponed);
  expect([sent, controller.signal.aborted]).toEqual([[], true]);
});

test('a lease keeps others out until its holder has been frozen for too long', async () => {
  const home = scratch();
  const leases = await WorkerLeases.open(home.dir);
  afterTest(() => leases[Symbol.dispose]());
  leases.take('request');
  const name = `workers/${fs.readdirSync(home.path('workers')).find((one) => one.startsWith('lease'))}`;
  leases.release('request');
  const other = `workers/${process.ppid}@${(await identify(process.ppid))?.startedAt}@host`;
  home.write(other, '');
  fs.linkSync(home.path(other), home.path(name));

  leases.release('request');
  expect(leases.take('request')).toBe(false);
  await expect(leases.untilFree('request', AbortSignal.abort())).rejects.toThrow('aborted');

  fs.utimesSync(home.path(name), 1, 1);
  await leases.untilFree('request', AbortSignal.abort());
  expect(leases.take('request')).toBe(true);
});

function inhibitor(code: string) {
  const folder = scratch();
  fs.writeFileSync(folder.path('inhibit'), `#!/bin/sh\ncd ${folder.dir}; ${code}\n`, { mode: 0o755 });
  const refusals: string[] = [];
  const env = { PATH: process.env.PATH, ANTHROPIC_API_KEY: 'secret' };
  const awake = new KeepAwake(folder.path('inhibit'), env, () => refusals.push('refused'), 700);
  afterTest(() => awake[Symbol.dispose]());
  return { folder, awake, refusals };
}

test('the machine is kept awake once for a spell of work, let go when idle, and kept again for the next', async () => {
  const { folder, awake, refusals } = inhibitor('echo "held$ANTHROPIC_API_KEY" >> log; cat; echo freed >> log');

  for (const lines of [2, 4]) {
    awake.extend();
    awake.extend();
    await until('the release', () => folder.lines('log').length === lines);
  }

  expect([folder.lines('log'), refusals]).toEqual([['held', 'freed', 'held', 'freed'], []]);
});

test('an inhibitor that is refused is tried in each way once', async () => {
  const { folder, awake, refusals } = inhibitor('echo "$1" >> log; exit 1');

  awake.extend(60_000);
  await until('the refusal', () => refusals.length > 0);

  expect(folder.lines('log')).toEqual(SLEEP_INHIBITOR.ways.map(([first]) => first));
});
