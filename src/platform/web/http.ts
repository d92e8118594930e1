import http, { type IncomingMessage, type RequestOptions } from 'node:http';
import https from 'node:https';
import { pipeline, type Readable, type Transform } from 'node:stream';
import zlib from 'node:zlib';
import { codeOf, messageOf } from '../../core/errors';
import { oneLine, plural } from '../../core/text';
import { bytesUpTo } from '../files/regular-file';
import { proxyAgent } from '../proxy/agents';

const DECOMPRESSORS = new Map<string, () => Transform>([
  ['gzip', zlib.createUnzip],
  ['x-gzip', zlib.createUnzip],
  ['deflate', zlib.createUnzip],
  ['br', zlib.createBrotliDecompress],
]);

/** Sends one request and follows no redirect. The caller reads or destroys the response. */
export function send(url: URL, options: RequestOptions, body?: string): Promise<IncomingMessage> {
  return new Promise((resolve, reject) => {
    // A pooled connection would skip `options.lookup`.
    const agent = proxyAgent(url.protocol, process.env) ?? false;
    (url.protocol === 'https:' ? https : http)
      .request(url, { ...options, agent }, resolve)
      .on('error', reject)
      .end(body);
  });
}

/** The limit applies after decompression. */
export async function readBody(response: IncomingMessage, maxBytes: number): Promise<Buffer> {
  try {
    const body = await bytesUpTo(decompressed(response), maxBytes);
    if (!body) throw new Error(`the response is over the limit of ${plural(maxBytes, 'byte')}`);
    return body;
  } finally {
    response.destroy();
  }
}

/** Node's own words for these are "aborted", or none at all when a name has several addresses. */
export function causeOf(error: unknown): string {
  const code = codeOf(error);
  if (code === 'ECONNRESET') return 'the server closed the connection early';
  if (code === 'ECONNREFUSED') return 'the connection was refused';
  if (code?.startsWith('Z_')) return `the response could not be decompressed (${messageOf(error)})`;
  return messageOf(error) || (code ?? 'the connection failed');
}

function decompressed(response: IncomingMessage): Readable {
  const encoding = response.headers['content-encoding']?.toLowerCase() || 'identity';
  if (encoding === 'identity') return response;
  const decompressor = DECOMPRESSORS.get(encoding);
  if (!decompressor) throw new Error(`the response has the unknown encoding ${oneLine(encoding)}`);
  return pipeline(response, decompressor(), () => undefined);
}
