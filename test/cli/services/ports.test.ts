import { once } from 'node:events';
import net from 'node:net';
import { holdPorts, sparePorts } from '../../../src/cli/services/ports';
import { afterTest } from '../../support/scratch';
import { hasIpv6 } from './visitors';

test.each(hasIpv6 ? ['127.0.0.1', '::1'] : ['127.0.0.1'])(
  'a port that is taken on %s gives way to the next choice',
  async (host) => {
    const [first, second] = await Promise.all([sparePorts(), sparePorts()]);
    const other = net.createServer((socket) => socket.destroy());
    afterTest(() => other.close());
    await once(other.listen(first.port, host), 'listening');

    const held = await holdPorts(first, second);
    afterTest(() => held[Symbol.asyncDispose]());

    expect(held.ports).toEqual({ port: second.port, uiPort: first.uiPort });
  },
);
