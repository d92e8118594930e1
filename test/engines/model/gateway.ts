import type { ServerResponse } from 'node:http';
import { ask, RetryLater } from '../../../src/engines/model/ask';
import { ModelRouter } from '../../../src/engines/model/model-router';
import { profileOf } from '../../../src/engines/model/profiles';
import { RequestLog } from '../../../src/engines/model/request-log';
import { serve } from '../../platform/web/server';

export const MODEL = 'claude-opus-5-6';
/** More than a test's outage takes, so that asking without end fails the test. */
const MAX_ATTEMPTS = 20;

export const start = (usage: unknown = { input_tokens: 90_000, output_tokens: 1 }) => ({
  type: 'message_start',
  message: { usage },
});
export const block = (index: number, content_block: object, ...deltas: object[]) => [
  { type: 'content_block_start', index, content_block },
  ...deltas.map((delta) => ({ type: 'content_block_delta', index, delta })),
  { type: 'content_block_stop', index },
];
export const textBlock = (index: number, text: string) =>
  block(index, { type: 'text', text: '' }, { type: 'text_delta', text });
export const callBlock = (index: number, partial_json: string, fields: object = {}) =>
  block(
    index,
    { type: 'tool_use', id: `call_${index}`, name: 'Bash', input: {}, ...fields },
    { type: 'input_json_delta', partial_json },
  );
export const end = (stop_reason: unknown = 'end_turn', usage: unknown = { output_tokens: 20 }) => [
  { type: 'message_delta', delta: { stop_reason }, usage },
  { type: 'message_stop' },
];

export const sse = (events: readonly { type?: string }[]) =>
  events.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join('');

export interface Wire {
  readonly body: string;
  readonly status?: number;
  readonly contentType?: string;
  readonly isReset?: boolean;
}

function send(response: ServerResponse, { body, status = 200, contentType = 'text/event-stream', isReset }: Wire) {
  response.writeHead(status, { 'content-type': contentType });
  if (isReset) response.write(`${body}:\n`, () => response.destroy());
  else response.end(body);
}

/** A server that sends whatever it is given, and a caller that retries as Temporal would, without the waits. */
export async function gateway(model = MODEL) {
  let wires: readonly Wire[] = [];
  let sent: Wire[] = [];
  const { url, requests } = await serve((response) => {
    sent.push(wires[sent.length % wires.length]);
    send(response, sent.at(-1));
  });
  const api = new ModelRouter({ ANTHROPIC_API_KEY: 'key', ANTHROPIC_BASE_URL: url, OPENAI_BASE_URL: url });
  const go = { model, max_tokens: 100, messages: [{ role: 'user', content: 'Go.' }] };

  /** The replies come in turn, and then over again. */
  return async (replies: readonly Wire[], more: object = {}) => {
    [wires, sent] = [replies, []];
    const records = new Map<string, unknown>();
    const attempts = new RequestLog({
      create: async (key, value) => records.set(key, value),
      keys: async () => [...records.keys()],
      read: async (key) => records.get(key),
    });
    const delays: number[] = [];
    const call = {
      id: 'call',
      purpose: 'turn',
      request: go,
      model: profileOf(model, undefined),
      settings: { outageMinutes: 90, streamStallSeconds: 60 },
      signal: new AbortController().signal,
      ...more,
    };
    for (let number = 1; number <= MAX_ATTEMPTS; number += 1) {
      try {
        return {
          ...(await ask(api, { attempts, events: { emit: () => undefined } }, { ...call, number })),
          sent,
          delays,
          requests: requests.splice(0),
        };
      } catch (error) {
        if (!(error instanceof RetryLater)) throw error;
        delays.push(error.delayMs);
      }
    }
    return { kind: 'waiting', sent, delays };
  };
}
