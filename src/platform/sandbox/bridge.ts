import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { type AddressInfo, Server } from 'node:net';
import type { Environment } from '../../core/environment';
import { type HostPort, type Domains, loopbackServers } from '../proxy/destinations';
import { NetworkProxy, proxyVariables } from '../proxy/proxy';
import type { Namespaces } from './namespaces';

const PROXY_PORT = 61_080;
const FIRST_UNPRIVILEGED_PORT = 1024;

// A port is taken if an earlier supervisor still serves it. The proxy then gets another.
const LISTEN = `const listen = (port, at) => new Promise((done) => {
  const server = require('net').createServer().listen(at, '127.0.0.1', () => process.send(port, server, done));
  server.on('error', () => done(at === ${PROXY_PORT} && listen(port, 0)));
});
Promise.all(process.argv.slice(1).map(Number).map((port) => listen(port, port))).then(() => process.send('done'));
process.on('disconnect', () => process.exit());`;

/**
 * Joins a network namespace to the proxy. A short program listens on the sandbox's own loopback, hands the listening
 * sockets to the supervisor, and exits before the command starts. No relay stays inside and no socket file leads out.
 */
export class ProxyBridge {
  readonly proxy: NetworkProxy;
  /** By port. The proxy's own has no destination. */
  private readonly unserved = new Map<number, HostPort | undefined>();
  private port: number | undefined;

  constructor(private readonly domains: Domains) {
    this.proxy = new NetworkProxy(domains);
    for (const server of loopbackServers(domains))
      if (server.port >= FIRST_UNPRIVILEGED_PORT) this.unserved.set(server.port, server);
    if (domains.allowedDomains.length > 0 || domains.registries?.length) this.unserved.set(PROXY_PORT, undefined);
  }

  /** Listens on the ports that it does not have yet. */
  async connect(namespaces: Namespaces): Promise<void> {
    if (this.unserved.size === 0) return;
    const [program, ...args] = namespaces.entering('network');
    const ports = [...this.unserved.keys()].map(String);
    const child = spawn(program, [...args, process.execPath, '-e', LISTEN, ...ports], {
      cwd: '/',
      env: {},
      stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
    });
    child.on('message', (port, listener) => {
      if (listener instanceof Server) this.serve(Number(port), listener.unref());
      else child.disconnect();
    });
    await once(child, 'exit');
    if (this.unserved.has(PROXY_PORT)) throw new Error('its proxy could not listen');
  }

  /** `env`, with what makes programs use the proxy. */
  withProxy(env: Environment): Environment {
    return this.port === undefined ? env : { ...env, ...proxyVariables(this.port, this.domains, env) };
  }

  private serve(port: number, listener: Server): void {
    const destination = this.unserved.get(port);
    this.unserved.delete(port);
    if (destination) return this.proxy.forward(listener, destination);
    this.proxy.serve(listener);
    this.port = (listener.address() as AddressInfo).port;
  }
}
