import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import path from 'node:path';
import { Worker } from 'node:worker_threads';
import { decodeBuffer } from 'encoding-sniffer';
import { messageOf } from '../../core/errors';
import { oneLine } from '../../core/text';
import { readBody } from './http';
import type { Conversion } from './markdown-thread';

const HTML = /^(text\/html|application\/xhtml\+xml)$/;
const BINARY = /^(image|audio|video|font)\/(?!.*\+xml$)|^application\/(pdf|zip|gzip|wasm)$/;
const SNIFFED_CHARS = 1024;
const CONVERSION_HEAP_MB = 512;

/** A response as text: markdown for HTML, and any other text as it is. */
export async function textOf(
  response: IncomingMessage,
  url: URL,
  maxBytes: number,
  signal: AbortSignal,
): Promise<string> {
  const header = response.headers['content-type']?.toLowerCase() ?? '';
  const type = header.replace(/;.*/, '').trim();
  if (BINARY.test(type)) {
    response.destroy();
    throw notText(type);
  }

  const body = await readBody(response, maxBytes);
  const text = decodeBuffer(body, {
    transportLayerEncodingLabel: /;\s*charset="?([^\s";]+)/.exec(header)?.[1],
    defaultEncoding: 'utf-8',
  });

  // Servers give source code all sorts of types, so the content decides for the rest.
  const start = text.slice(0, SNIFFED_CHARS);
  if (start.includes('\0')) throw notText(type);
  const isHtml = type ? HTML.test(type) : /^\s*<(!doctype html|html)/i.test(start);
  return (isHtml ? await toMarkdown({ html: text, url: url.href, maxChars: maxBytes }, signal) : text).toWellFormed();
}

function notText(type: string): Error {
  return new Error(`it is binary (${oneLine(type) || 'of no stated type'}), not text`);
}

/** A page can keep the converter busy for minutes. In a thread it delays no heartbeat, and can be ended. */
async function toMarkdown(conversion: Conversion, signal: AbortSignal): Promise<string> {
  const thread = new Worker(path.join(__dirname, 'markdown-thread.js'), {
    workerData: conversion,
    resourceLimits: { maxOldGenerationSizeMb: CONVERSION_HEAP_MB },
  });
  try {
    const [markdown] = (await once(thread, 'message', { signal })) as [string];
    return markdown;
  } catch (cause) {
    throw new Error(`its HTML could not be converted (${messageOf(cause)})`, { cause });
  } finally {
    // An error that nobody hears would end the whole process.
    void thread.on('error', () => undefined).terminate();
  }
}
