import path from 'node:path';
import { markerNamespace } from '../../src/cli/services/server';
import type { Environment } from '../../src/core/environment';
import { temporalTarget } from '../../src/platform/configuration/temporal';
import { bash, rounds } from '../support/rig/script';
import { useRuntime } from '../support/runtime';
import { afterTest, scratch } from '../support/scratch';
import { certificates, SERVER_NAME, tlsFront } from './tls-front';

const runtime = useRuntime();
const API_KEY = 'key-of-the-temporal-service';

/** Another namespace and another home, so that the rig's own worker can do none of the work. */
async function service(apiKey?: string) {
  const { rig } = runtime;
  const pems = certificates();
  const front = await tlsFront(rig.address, pems, apiKey);
  const base = {
    LONGHAUL_HOME: scratch().dir,
    TEMPORAL_ADDRESS: front.address,
    TEMPORAL_NAMESPACE: markerNamespace(path.join(rig.dir, 'temporal.db')),
    TEMPORAL_TLS_SERVER_NAME: SERVER_NAME,
    TEMPORAL_TLS_SERVER_CA_CERT_PATH: pems.path('ca.crt'),
    ...(apiKey
      ? { TEMPORAL_API_KEY: apiKey }
      : {
          TEMPORAL_TLS_CLIENT_CERT_PATH: pems.path('client.crt'),
          TEMPORAL_TLS_CLIENT_KEY_DATA: pems.read('client.key'),
        }),
  };
  const cwd = scratch().dir;
  function longhaul(args: string[], env: Environment = {}) {
    const program = rig.longhaul(args, { cwd, env: { ...base, ...env } });
    afterTest(() => program.kill());
    return program.ended;
  }
  return { pems, front, longhaul };
}

test('the client, the worker, doctor and gc work over mutual TLS, in a namespace of their own', async () => {
  const { longhaul } = await service();
  runtime.rig.model.play(rounds([bash('env')]));
  void longhaul(['worker']);

  expect(await longhaul(['run', 'Go.', '--allowedTools', 'Bash'])).toMatchObject({ code: 0, stdout: 'Done.\n' });
  expect(runtime.rig.model.resultOf(0).text).not.toMatch(/TEMPORAL_TLS|PRIVATE KEY/);
  const [doctor, gc] = await Promise.all([longhaul(['doctor']), longhaul(['gc', '--older-than', '0s'])]);
  expect(doctor.stdout).toMatch(/^ok +server.*^ok +worker/ms);
  expect(gc).toMatchObject({ code: 0, stdout: expect.stringContaining('1 session') });
});

test('an API key and other headers reach the service from the client and from the worker', async () => {
  const { longhaul, front } = await service(API_KEY);
  const env = { TEMPORAL_GRPC_META_X_TEAM: 'blue' };
  runtime.rig.model.play(rounds());
  void longhaul(['worker'], env);

  expect(await longhaul(['run', 'Go.'], env)).toMatchObject({ code: 0, stdout: 'Done.\n' });
  const sent = new Set(front.seen.map((headers) => [headers.authorization, headers['x-team']].join()));
  expect([...sent]).toEqual([`Bearer ${API_KEY},blue`]);
});

test.each([
  [{ TEMPORAL_API_KEY: 'not-the-right-key' }, 'Check TEMPORAL_API_KEY'],
  [{ TEMPORAL_TLS_SERVER_CA_CERT_PATH: '' }, 'Give its authority in TEMPORAL_TLS_SERVER_CA_CERT_PATH'],
  [{ TEMPORAL_TLS_SERVER_NAME: 'other.test' }, 'Give that in TEMPORAL_TLS_SERVER_NAME'],
  [{ TEMPORAL_NAMESPACE: 'misspelt' }, 'Check TEMPORAL_NAMESPACE'],
  [{ TEMPORAL_TLS_CLIENT_CERT_PATH: '', TEMPORAL_TLS_CLIENT_KEY_DATA: '' }, 'wants a client certificate'],
])('with %j the client and the worker end, and name the cure', async (env, cure) => {
  const { longhaul } = await service('TEMPORAL_TLS_CLIENT_CERT_PATH' in env ? undefined : API_KEY);

  for (const { code, stderr } of await Promise.all([longhaul(['ls'], env), longhaul(['worker'], env)])) {
    expect({ code, stderr }).toEqual({ code: 1, stderr: expect.stringContaining(cure) });
    expect(stderr).not.toContain('not-the-right-key');
  }
});

test('a file that is unreadable, of the wrong kind or of another pair is named before anything connects', () => {
  const pems = certificates();
  const [CERT, KEY] = ['TEMPORAL_TLS_CLIENT_CERT_PATH', 'TEMPORAL_TLS_CLIENT_KEY_PATH'];
  const pair = { [CERT]: pems.path('client.crt'), [KEY]: pems.path('client.key') };
  const target = (env: Environment) => () => temporalTarget('127.0.0.1:1', { ...pair, ...env }).connection;

  expect(target({ [KEY]: pems.path('gone.key') })).toThrow(/KEY_PATH cannot be read: ENOENT.*gone\.key/);
  expect(target({ [KEY]: pems.path('stranger.key') })).toThrow(/stranger\.key\) is not the key of .*client\.crt/);
  expect(target({ [KEY]: pems.path('client.crt') })).toThrow('is not a private key');
  expect(target({ [KEY]: '' })).toThrow(`is of no use without ${KEY}`);
  expect(target({ [KEY]: pems.read('client.key') })).toThrow(/^[^-]*takes a path[^-]*$/);
  expect(target({ TEMPORAL_TLS_CA: pems.path('ca.key') })).toThrow(/^TEMPORAL_TLS_CA .* is not a certificate/);
  expect(target({ TEMPORAL_TLS_CLIENT_CERT_DATA: pems.read('client.crt') })).toThrow('Keep one');
  expect(target({ TEMPORAL_TLS: 'maybe' })).toThrow('TEMPORAL_TLS is "maybe"');
  expect(target({ TEMPORAL_TLS: 'false', TEMPORAL_API_KEY: API_KEY })().tls).toBe(false);
});
