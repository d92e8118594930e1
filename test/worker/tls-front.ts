import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import http2 from 'node:http2';
import type { AddressInfo, Socket } from 'node:net';
import { afterTest, scratch } from '../support/scratch';

export const SERVER_NAME = 'temporal.test';
const UNAUTHENTICATED = 16;

/** `server` and `client` are signed by `ca`, and `stranger` by itself. Each has a .crt and a .key. */
export function certificates() {
  const folder = scratch({ 'openssl.cnf': '[req]\ndistinguished_name = name\n[name]\n' });
  const make = (name: string, more: string) => {
    const request = 'req -config openssl.cnf -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256';
    const args = `${request} -subj /CN=${name} -keyout ${name}.key -out ${name}.crt ${more}`;
    execFileSync('openssl', args.split(' '), { cwd: folder.dir, stdio: 'pipe' });
  };
  const [leaf, signed] = ['-addext basicConstraints=CA:FALSE', '-CA ca.crt -CAkey ca.key'];
  make('ca', '-addext basicConstraints=critical,CA:TRUE');
  make('server', `${leaf} ${signed} -addext subjectAltName=DNS:${SERVER_NAME}`);
  make('client', `${leaf} ${signed}`);
  make('stranger', leaf);
  return folder;
}

/** Ends TLS in front of a server, as a hosted service does. It demands the API key if given one, or else a certificate. */
export async function tlsFront(upstream: string, pems: ReturnType<typeof certificates>, apiKey?: string) {
  const seen: http2.IncomingHttpHeaders[] = [];
  const backend = http2.connect(`http://${upstream}`).on('error', () => undefined);
  const sockets = new Set<Socket>();
  const [ca, cert, key] = ['ca.crt', 'server.crt', 'server.key'].map(pems.read);
  const server = http2.createSecureServer({ ca, cert, key, requestCert: !apiKey, rejectUnauthorized: true });
  server.on('connection', (socket: Socket) => sockets.add(socket));
  server.on('stream', (stream: http2.ServerHttp2Stream, headers) => {
    stream.on('error', () => undefined);
    seen.push(headers);
    if (apiKey && headers.authorization !== `Bearer ${apiKey}`) {
      const refusal = { 'grpc-status': UNAUTHENTICATED, 'grpc-message': `Unknown: ${headers.authorization}` };
      return stream.respond({ 'content-type': 'application/grpc', ...refusal }, { endStream: true });
    }
    const call = backend.request({ ...headers, ':scheme': 'http' }).on('error', () => stream.close());
    let trailers = {};
    stream.on('close', () => call.close(http2.constants.NGHTTP2_CANCEL));
    stream.on('wantTrailers', () => stream.sendTrailers(trailers)).pipe(call);
    call.on('trailers', (last) => (trailers = last));
    call.on('response', (first) => {
      if (stream.closed) return;
      if ('grpc-status' in first) return stream.respond(first, { endStream: true });
      stream.respond(first, { waitForTrailers: true });
      call.pipe(stream);
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => {
    for (const socket of sockets) socket.destroy();
    server.close();
    backend.destroy();
  });
  return { address: `127.0.0.1:${(server.address() as AddressInfo).port}`, seen };
}
