import { randomInt } from 'node:crypto';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { codeOf } from '../../../src/core/errors';

/** Below what the kernel hands out by itself, to a connection or to a listener that asks for any port. */
const PORTS = { from: 20_000, below: 32_000 };

/**
 * A loopback port for a program that starts later, or is restarted. This process keeps the UDP port of the same number,
 * so no other call gets it, here or in another process.
 */
export async function sparePort(): Promise<number> {
  const port = randomInt(PORTS.from, PORTS.below);
  const claim = createSocket('udp4').unref();
  try {
    await once(claim.bind(port, '127.0.0.1'), 'listening');
    const probe = createServer();
    await once(probe.listen(port, '127.0.0.1'), 'listening');
    await once(probe.close(), 'close');
    return port;
  } catch (error) {
    claim.close();
    if (codeOf(error) !== 'EADDRINUSE') throw error;
    return sparePort();
  }
}
