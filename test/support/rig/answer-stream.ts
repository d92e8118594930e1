import { randomUUID } from 'node:crypto';
import type { ServerResponse } from 'node:http';
import type { Usage } from '../../../src/core/spend';
import { signatureAt } from './api-rules';
import type { Asked, Step } from './script';

const PING_MS = 50;

/** Plays a script's steps as server-sent events. Each call gets a new id, as from a real model, that names its round. */
export async function streamAnswer(
  response: ServerResponse,
  asked: Asked,
  steps: readonly Step[],
  usage: Usage,
): Promise<void> {
  const send = (type: string, fields: object = {}): Promise<unknown> =>
    new Promise((sent) => response.write(`event: ${type}\ndata: ${JSON.stringify({ type, ...fields })}\n\n`, sent));
  let index = 0;
  const block = async (content_block: object, ...deltas: object[]): Promise<void> => {
    await send('content_block_start', { index, content_block });
    for (const delta of deltas) await send('content_block_delta', { index, delta });
    await send('content_block_stop', { index: index++ });
  };

  response.writeHead(200, { 'content-type': 'text/event-stream' });
  const message = {
    id: `msg_${randomUUID()}`,
    type: 'message',
    role: 'assistant',
    model: asked.body.model,
    content: [],
  };
  await send('message_start', { message: { ...message, usage: { ...usage, output_tokens: 1 } } });

  let calls = 0;
  let stopReason: string | undefined;
  for (const step of steps) {
    switch (step.kind) {
      case 'text':
        await block({ type: 'text', text: '' }, ...halves(step.text).map((text) => ({ type: 'text_delta', text })));
        break;
      case 'thinking':
        await block(
          { type: 'thinking', thinking: '', signature: '' },
          { type: 'thinking_delta', thinking: step.text },
          { type: 'signature_delta', signature: signatureAt(asked.body, asked.body.messages.length) },
        );
        break;
      case 'redacted_thinking':
        await block({ type: 'redacted_thinking', data: step.text });
        break;
      case 'call': {
        const id = step.id ?? `toolu_${asked.round}_${calls}_${randomUUID().slice(0, 8)}`;
        const deltas = halves(step.json).map((partial_json) => ({ type: 'input_json_delta', partial_json }));
        calls += 1;
        await block({ type: 'tool_use', id, name: step.name, input: {} }, ...deltas);
        break;
      }
      case 'wait':
        await step.until();
        break;
      case 'stop':
        stopReason = step.reason;
        break;
      case 'break':
        return breakOff(step.how, response, send);
    }
  }
  const delta = { stop_reason: stopReason ?? (calls > 0 ? 'tool_use' : 'end_turn'), stop_sequence: null };
  await send('message_delta', { delta, usage: { input_tokens: null, output_tokens: usage.output_tokens } });
  await send('message_stop');
  response.end();
}

async function breakOff(
  how: string,
  response: ServerResponse,
  send: (type: string, fields?: object) => Promise<unknown>,
): Promise<void> {
  if (how === 'overloaded') await send('error', { error: { type: 'overloaded_error', message: 'Overloaded' } });
  if (how === 'overloaded' || how === 'close') response.end();
  if (how === 'reset') response.destroy();
  if (how === 'pings') {
    const timer = setInterval(() => void send('ping'), PING_MS);
    response.once('close', () => clearInterval(timer));
  }
}

function halves(text: string): string[] {
  return [text.slice(0, text.length >> 1), text.slice(text.length >> 1)];
}
