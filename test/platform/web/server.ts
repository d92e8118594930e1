import { once } from 'node:events';
import http from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { afterTest } from '../../support/scratch';

/** A loopback server that keeps the requests it gets, and closes after the test. */
export async function serve(answer: (response: http.ServerResponse, url: string) => unknown) {
  const requests: { url: string; headers: http.IncomingHttpHeaders; body: string }[] = [];
  const server = http.createServer((request, response) => {
    const { url = '', headers } = request;
    void text(request).then((body) => {
      requests.push({ url, headers, body });
      return answer(response, url);
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => server.close().closeAllConnections());
  const { port } = server.address() as AddressInfo;
  return { url: `http://127.0.0.1:${port}`, port, requests };
}
