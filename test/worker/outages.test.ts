import { once } from 'node:events';
import { createServer } from 'node:http2';
import type { AddressInfo } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { LonghaulClient } from '../../src/client/client';
import { temporalTarget } from '../../src/platform/configuration/temporal';
import { afterTest, scratch } from '../support/scratch';

const [OK, CANCELLED, DEADLINE_EXCEEDED, PERMISSION_DENIED, INTERNAL, UNAVAILABLE] = [0, 1, 4, 7, 13, 14];

/** A real server cannot be made to fail in a chosen way. This one gives each call the next status, and an empty message. */
async function clientOf(nextStatus: () => number) {
  const requests: string[] = [];
  const server = createServer((request, response) => {
    void buffer(request).then((body) => {
      const isGreeting = request.url.endsWith('/GetSystemInfo');
      if (!isGreeting) requests.push(body.toString('hex'));
      response.addTrailers({ 'grpc-status': isGreeting ? OK : nextStatus() });
      response.writeHead(200, { 'content-type': 'application/grpc' }).end(Buffer.alloc(5));
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => server.close());
  const said: string[] = [];
  const target = temporalTarget(`127.0.0.1:${(server.address() as AddressInfo).port}`, {});
  const client = await LonghaulClient.connect(target, { LONGHAUL_HOME: scratch().dir }, (line) => said.push(line));
  afterTest(() => client.close());
  return { client, requests, said };
}

test('the wait for a result outlasts every failure of a server but a refusal', async () => {
  const statuses = [DEADLINE_EXCEEDED, CANCELLED, INTERNAL, PERMISSION_DENIED];
  const { client } = await clientOf(() => statuses.shift());

  await expect(client.attach('any').result()).rejects.toMatchObject({ cause: { code: PERMISSION_DENIED } });
});

test('it ends when the client is closed', async () => {
  const { client } = await clientOf(() => CANCELLED);
  const result = client.attach('any').result().catch(String);

  await client.close();

  expect(await result).toContain('The client was closed');
});

test('a signal that meets an outage says so once, and is sent again as the same request', async () => {
  const { client, requests, said } = await clientOf(() => (said.length === 0 ? UNAVAILABLE : OK));

  await client.attach('any').signal('resume', undefined);

  expect(said).toEqual([expect.stringMatching(/^Temporal does not answer at .* Waiting for it\.$/)]);
  expect([requests.length > 1, new Set(requests).size]).toEqual([true, 1]);
});
