// Seals and opens payloads for the owner's programs that have no codec, such as Temporal's CLI. A codec server would
// need a profile in the user's own configuration, and is not told which workflow a payload is for.
import http2, { type IncomingHttpHeaders, type ServerHttp2Stream } from 'node:http2';
import { buffer } from 'node:stream/consumers';
import { gunzipSync } from 'node:zlib';
import { temporal } from '@temporalio/proto';
import { messageOf } from '../../../core/errors';
import { SHARED_TASK_QUEUE } from '../../../core/session-api';
import type { OwnerSeal } from '../../../platform/store/codecs';
import { LOOPBACK } from './credentials';
import { openPayloads, sealPayloads } from './payloads';

const WORKFLOW_METHOD = /^\/temporal\.api\.workflowservice\.v1\.WorkflowService\/(\w+)$/;
/** A byte that says whether the message is compressed, and its length. */
const PREFIX_BYTES = 5;
const [FAILED_PRECONDITION, UNAVAILABLE] = [9, 14];

interface MessageType {
  decode(bytes: Uint8Array): { taskQueue?: { name?: string } | null };
  encode(message: object): { finish(): Uint8Array };
}

const TYPES = temporal.api.workflowservice.v1 as unknown as Record<string, MessageType | undefined>;

export function sealingProxy(port: number, seal: OwnerSeal): http2.Http2Server {
  return http2.createServer().on('session', (session) => {
    const server = http2.connect(`http://${LOOPBACK}:${port}`);
    server.on('error', () => undefined).once('close', () => session.destroy());
    session.on('error', () => undefined).once('close', () => server.destroy());
    session.on('stream', (call, headers) => {
      call.on('error', () => undefined);
      forward(call, headers, server, seal).catch((error: unknown) => fail(call, UNAVAILABLE, messageOf(error)));
    });
  });
}

/** Each of Temporal's calls is one message each way. */
async function forward(
  call: ServerHttp2Stream,
  headers: IncomingHttpHeaders,
  server: http2.ClientHttp2Session,
  seal: OwnerSeal,
): Promise<void> {
  const [, method = ''] = WORKFLOW_METHOD.exec(headers[':path'] ?? '') ?? [];
  const [requestType, responseType] = method ? [TYPES[`${method}Request`], TYPES[`${method}Response`]] : [];
  const isPoll = /^Poll\w+TaskQueue$/.test(method);
  let body = await bodyOf(call);
  if (requestType) {
    const request = requestType.decode(messageIn(body));
    if (isPoll && request.taskQueue?.name?.startsWith(SHARED_TASK_QUEUE))
      return fail(call, FAILED_PRECONDITION, "This worker started before Longhaul's own server did. Start it again.");
    sealPayloads(request, '', seal);
    body = framed(requestType.encode(request).finish());
  }

  const onward = server.request(requestType ? { ...headers, 'grpc-encoding': 'identity' } : headers);
  call.once('close', () => onward.close(http2.constants.NGHTTP2_CANCEL));
  let head: IncomingHttpHeaders | undefined;
  let trailers: IncomingHttpHeaders | undefined;
  onward.once('response', (fields) => (head = fields)).once('trailers', (fields: typeof head) => (trailers = fields));
  let answer: Buffer = await buffer(onward.end(body));
  if (responseType && answer.length > 0) {
    const response = responseType.decode(messageIn(answer));
    openPayloads(response, seal, isPoll);
    answer = framed(responseType.encode(response).finish());
  }

  if (!head) throw new Error('The server gave no answer.');
  if (!trailers) return call.respond(head, { endStream: true });
  call.respond(head, { waitForTrailers: true });
  call.once('wantTrailers', () => call.sendTrailers(trailers ?? {})).end(answer);
}

/** Reading a stream as an iterator would close it for writing too. */
function bodyOf(call: ServerHttp2Stream): Promise<Buffer> {
  const chunks: Buffer[] = [];
  return new Promise((resolve) => {
    call.on('data', (chunk: Buffer) => chunks.push(chunk)).once('end', () => resolve(Buffer.concat(chunks)));
  });
}

function messageIn(frame: Buffer): Buffer {
  return frame[0] ? gunzipSync(frame.subarray(PREFIX_BYTES)) : frame.subarray(PREFIX_BYTES);
}

function framed(message: Uint8Array): Buffer {
  const prefix = Buffer.alloc(PREFIX_BYTES);
  prefix.writeUInt32BE(message.length, 1);
  return Buffer.concat([prefix, message]);
}

function fail(call: ServerHttp2Stream, status: number, message: string): void {
  if (call.closed || call.destroyed || call.headersSent) return;
  const fields = { 'grpc-status': status, 'grpc-message': encodeURIComponent(message) };
  call.respond({ ':status': 200, 'content-type': 'application/grpc', ...fields }, { endStream: true });
}
