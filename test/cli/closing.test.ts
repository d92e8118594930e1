import { LonghaulClient } from '../../src/client/client';
import { temporalTarget } from '../../src/platform/configuration/temporal';
import { useRuntime } from '../support/runtime';

const runtime = useRuntime();

test('a call that is to be retried when its client closes fails, and does not bring the process down', async () => {
  const { rig } = runtime;
  const client = await LonghaulClient.connect(temporalTarget(rig.address, {}), rig.env);
  await rig.server.kill();
  const retried = client.describe('any').catch((error) => error.cause);
  await new Promise((resolve) => setImmediate(resolve));

  await client.close();

  expect(await retried).toMatchObject({ details: 'Channel has been shut down' });
  await expect(client.describe('any')).rejects.toThrow('Failed to describe');
});
