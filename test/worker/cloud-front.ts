import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { crc32 } from 'node:zlib';
import { SCRIPTED_KEY } from '../support/rig/scripted-model';
import { afterTest } from '../support/scratch';

export const GOOGLE_TOKEN = 'access-token-from-the-loopback-exchange';

const BEDROCK = /^\/model\/(.+)\/(invoke-with-response-stream|count-tokens)$/;
const VERTEX =
  /^\/v1\/projects\/[^/]+\/locations\/[^/]+\/publishers\/anthropic\/models\/(.+):(?:streamRawP|rawP)redict$/;

export type Mishap = (request: IncomingMessage, response: ServerResponse) => void;

/** Bedrock's and Vertex AI's wire formats, and Google's token exchange, in front of the scripted model. */
export async function cloudFront(modelUrl: string) {
  const seen: { path: string; headers: IncomingMessage['headers'] }[] = [];
  /** Each answers one request in the model's place. */
  const mishaps: Mishap[] = [];

  async function serve(request: IncomingMessage, response: ServerResponse) {
    const [path, body] = [decodeURIComponent(request.url), await text(request)];
    if (path === '/token') return reply(response, 200, { access_token: GOOGLE_TOKEN, expires_in: 3600 });
    seen.push({ path, headers: request.headers });
    const [, model] = BEDROCK.exec(path) ?? VERTEX.exec(path) ?? [];
    if (!model) return reply(response, 404, { message: 'No such operation' });
    if (mishaps.length > 0) return mishaps.shift()(request, response);
    if (path.includes('count-tokens')) return reply(response, 200, { inputTokens: 1, input_tokens: 1 });

    const answer = await fetch(`${modelUrl}/v1/messages`, {
      method: 'POST',
      headers: { authorization: `Bearer ${SCRIPTED_KEY}`, 'x-longhaul-purpose': request.headers['x-longhaul-purpose'] },
      body: JSON.stringify({ ...JSON.parse(body), model }),
    });
    const events = await answer.text();
    if (!answer.ok || VERTEX.test(path))
      return response.writeHead(answer.status, { 'content-type': answer.headers.get('content-type') }).end(events);
    const chunks = [...events.matchAll(/^data: (.*)$/gm)].map(([, json]) =>
      frame({ ':message-type': 'event', ':event-type': 'chunk' }, { bytes: Buffer.from(json).toString('base64') }),
    );
    stream(response, chunks);
  }

  const server = createServer((request, response) => void serve(request, response));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, seen, mishaps };
}

export function reply(response: ServerResponse, status: number, body: object) {
  response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body));
}

/** A fault of Bedrock's that comes inside a stream. */
export function exception(type: string, message: string): Mishap {
  return (_, response) =>
    stream(response, [frame({ ':message-type': 'exception', ':exception-type': type }, { message })]);
}

function stream(response: ServerResponse, frames: Buffer[]) {
  response.writeHead(200, { 'content-type': 'application/vnd.amazon.eventstream' }).end(Buffer.concat(frames));
}

/** One message of an AWS event stream: two lengths and their checksum, the headers, the body, and a checksum. */
function frame(headers: Record<string, string>, body: object) {
  const STRING = 7;
  const uint32 = (value: number) => Buffer.from(value.toString(16).padStart(8, '0'), 'hex');
  const checked = (...parts: Buffer[]) => Buffer.concat([...parts, uint32(crc32(Buffer.concat(parts)))]);
  const head = Buffer.from(
    Object.entries(headers).flatMap(([name, value]) => [
      name.length,
      ...Buffer.from(name),
      STRING,
      0,
      value.length,
      ...Buffer.from(value),
    ]),
  );
  const payload = Buffer.from(JSON.stringify(body));
  return checked(checked(uint32(16 + head.length + payload.length), uint32(head.length)), head, payload);
}
