import type { Environment } from '../../../src/core/environment';
import { temporalTarget } from '../../../src/platform/configuration/temporal';
import { workerSettings } from '../../../src/platform/configuration/worker';
import { certificates } from '../../worker/tls-front';

const [CA, CERT, KEY] = ['SERVER_CA_CERT', 'CLIENT_CERT', 'CLIENT_KEY'].map((name) => `TEMPORAL_TLS_${name}_PATH`);

test('a file that is unreadable, of the wrong kind or of another pair is named before anything connects', () => {
  const pems = certificates();
  const pair = { [CERT]: pems.path('client.crt'), [KEY]: pems.path('client.key') };
  const target = (env: Environment) => () => temporalTarget('127.0.0.1:1', { ...pair, ...env }).connection;

  expect(target({ [KEY]: pems.path('gone.key') })).toThrow(/KEY_PATH cannot be read: ENOENT.*gone\.key/);
  expect(target({ [KEY]: pems.path('stranger.key') })).toThrow(/stranger\.key\) is not the key of .*client\.crt/);
  expect(target({ [KEY]: pems.path('client.crt') })).toThrow('is not a private key');
  expect(target({ [KEY]: '' })).toThrow(`is of no use without ${KEY}`);
  expect(target({ [KEY]: pems.read('client.key') })).toThrow(/^[^-]*takes a path[^-]*$/);
  expect(target({ [CA]: pems.path('ca.key') })).toThrow(/^TEMPORAL_TLS_SERVER_CA_CERT_PATH .* is not a certificate/);
  expect(target({ TEMPORAL_TLS_CLIENT_CERT_DATA: pems.read('client.crt') })).toThrow('Keep one');
  expect(target({ TEMPORAL_TLS: 'maybe' })).toThrow('TEMPORAL_TLS is "maybe"');
  expect(target({ TEMPORAL_TLS: 'false', TEMPORAL_API_KEY: 'key' })().tls).toBe(false);
});

test.each([
  ['TEMPORAL_TLS_CA', CA],
  ['TEMPORAL_TLS_CERT', CERT],
  ['TEMPORAL_TLS_KEY', KEY],
  ['TEMPORAL_TLS_CA_DATA', 'TEMPORAL_TLS_SERVER_CA_CERT_DATA'],
  ['TEMPORAL_TLS_CERT_DATA', 'TEMPORAL_TLS_CLIENT_CERT_DATA'],
  ['TEMPORAL_TLS_KEY_DATA', 'TEMPORAL_TLS_CLIENT_KEY_DATA'],
])('%s is refused, so that nobody connects without it, unless %s says the same', (older, current) => {
  const target = (env: Environment) => () => temporalTarget('127.0.0.1:1', { [older]: 'private', ...env });

  for (const env of [{}, { TEMPORAL_TLS: 'false' }, { [current]: 'other' }])
    expect(target(env)).toThrow(new RegExp(`^${older} is not read. Unset it, or rename it to one of .*${current}`));
  expect(target({ [current]: 'private', TEMPORAL_TLS: 'false' })).not.toThrow();
});

test.each([
  ['LONGHAUL_MODEL_SLOTS', '0'],
  ['LONGHAUL_COMMAND_SLOTS', '1.5'],
  ['LONGHAUL_DRAIN_GRACE', '30'],
  ['LONGHAUL_HEALTH_ADDRESS', '9464'],
])('%s=%s is refused by name', (name, value) => {
  expect(() => workerSettings({ [name]: value })).toThrow(`${name} is "${value}". It must be`);
});
