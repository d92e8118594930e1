import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { prepareServer } from '../../../src/cli/services/readiness';
import { serverArguments } from '../../../src/cli/services/server';
import { succeeds } from '../../../src/core/errors';
import { sparePort } from '../../support/rig/spare-port';
import { afterTest, scratch, until } from '../../support/scratch';

test('a Temporal server on another database is not taken for ours', async () => {
  const folder = scratch();
  const port = await sparePort();
  const address = `127.0.0.1:${port}`;
  const database = folder.path('theirs.db');
  const server = spawn(process.env.TEMPORAL_CLI_PATH!, serverArguments({ port, database }), {
    env: { HOME: folder.dir },
    stdio: 'ignore',
  });
  afterTest(() => server.kill('SIGKILL') && once(server, 'exit'));
  await until('the server', () => succeeds(prepareServer(address, database)));

  await expect(prepareServer(address, folder.path('ours.db'))).rejects.toThrow('not found');
});
