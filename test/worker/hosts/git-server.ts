import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { afterTest } from '../../support/scratch';

/** Serves the repositories in `folder` with `git daemon`, on loopback. */
export async function gitServer(folder: string) {
  const server = createServer({ pauseOnConnect: true }, (socket) => {
    const pushing = served.takesPushes ? ['--enable=receive-pack'] : [];
    const flags = ['--inetd', '--export-all', '--log-destination=none', `--base-path=${folder}`, ...pushing];
    const env = { PATH: process.env.PATH, HOME: folder, GIT_CONFIG_NOSYSTEM: '1' };
    if (served.isUp) spawn('git', ['daemon', ...flags], { env, stdio: [socket, socket, 'ignore'] });
    socket.destroy();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => server.close());
  const served = { url: `git://127.0.0.1:${(server.address() as AddressInfo).port}`, isUp: true, takesPushes: true };
  return served;
}
