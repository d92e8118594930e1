import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import net from 'node:net';
import { openSocketTables, peerUserFrom } from '../../../src/platform/network/caller';
import { afterTest } from '../../support/scratch';

const NOBODY = 65_534;
const hasLsof = !spawnSync('lsof', ['-v']).error;
const describeAsRoot = process.getuid?.() === 0 ? describe : describe.skip;

async function connection(host: string, uid?: number) {
  const server = net.createServer({ allowHalfOpen: true });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address() as net.AddressInfo;
  const client = spawn(process.execPath, ['-e', `net.connect(${port}, '${host}')`], { uid, cwd: '/' });
  const [socket] = await once(server, 'connection');
  afterTest(() => [client.kill(), socket.destroy(), server.close()]);
  return { client, socket };
}

describe.each([
  ...(process.platform === 'linux' ? [["the kernel's tables", openSocketTables()] as const] : []),
  ...(hasLsof ? [['lsof', []] as const] : []),
])('by %s', (_, tables) => {
  const peerUser = peerUserFrom(tables);

  test.each(['127.0.0.1', '::ffff:127.0.0.1'])('a connection of this user to %s is known as such', async (host) => {
    const { socket } = await connection(host);

    expect(await Promise.all([peerUser(socket), peerUser(socket)])).toEqual([process.getuid?.(), process.getuid?.()]);
  });

  describeAsRoot('as root', () => {
    test("another user's is never taken for root's, also once its process has gone", async () => {
      const { client, socket } = await connection('127.0.0.1', NOBODY);
      expect(await peerUser(socket)).toBe(tables.length > 0 ? NOBODY : undefined);

      client.kill();
      await once(client, 'exit');

      expect(await peerUser(socket)).toBeUndefined();
    });
  });
});
