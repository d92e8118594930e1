import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import { messageOf } from '../../../src/core/errors';
import { addSpend, NO_SPEND, type Usage } from '../../../src/core/spend';
import {
  blocksOf,
  objectionsTo,
  objectionsToHeaders,
  type Request,
  signatureAt,
  undeferred,
  withoutBreakpoints,
} from './api-rules';
import { asMessagesRequest, objectionsToChat, streamChunks } from './chat-completions';
import {
  type Asked,
  type ChatRequest,
  halves,
  playBreak,
  type Rejection,
  rounds,
  type Script,
  type Step,
} from './script';

export const SCRIPTED_KEY = 'key-of-the-scripted-model';

const CHAT_PATH = '/v1/chat/completions';

const ERROR_TYPES: Record<number, string> = {
  400: 'invalid_request_error',
  401: 'authentication_error',
  404: 'not_found_error',
  413: 'request_too_large',
  429: 'rate_limit_error',
  529: 'overloaded_error',
};

export interface ModelOptions {
  /** What the Models API answers. Without it, there is no Models API. */
  readonly described?: { max_input_tokens: number | null; max_tokens: number | null };
  /** The longest prompt that is really taken. */
  readonly window?: number;
  /** Keeps no requests and checks no rules, for runs of thousands of turns. */
  readonly isLean?: boolean;
  /** Stands in for the cache of one entry. */
  readonly countInput?: (body: Request) => Omit<Usage, 'output_tokens'>;
  readonly onBilled?: (asked: Asked, usage: Usage) => void;
}

/** A Messages API on loopback, with Chat Completions under /v1 too. A script makes the model's choices; the API's rules are enforced on every request. */
export class ScriptedModel {
  requests: Asked[] = [];
  /** Why requests were refused as invalid. */
  objections: string[] = [];
  overflows = 0;
  /** The sum of what was charged, for answers that broke off too. */
  billed: Usage = NO_SPEND.usage;
  private script: Script = rounds();
  private options: ModelOptions = {};
  private readonly counts = new Map<string, number>();
  private lastPrompt = '';

  private readonly server = createServer((request, response) => {
    this.serve(request, response).catch((error: unknown) => {
      if (request.complete) this.objections.push(`The script failed: ${messageOf(error)}`);
      response.destroy();
    });
  });

  static async start(): Promise<ScriptedModel> {
    const model = new ScriptedModel();
    await once(model.server.listen(0, '127.0.0.1'), 'listening');
    return model;
  }

  get url(): string {
    return `http://127.0.0.1:${(this.server.address() as AddressInfo).port}`;
  }

  /** Forgets all that came before, and answers from now on by `script`. */
  play(script: Script, options: ModelOptions = {}): void {
    Object.assign(this, {
      script,
      options,
      requests: [],
      objections: [],
      overflows: 0,
      billed: NO_SPEND.usage,
      lastPrompt: '',
    });
    this.counts.clear();
  }

  /** What the model was first told of a call. */
  resultOf(round: number, position = 0): { text: string; isError: boolean } {
    for (const block of this.requests.flatMap(({ body }) => body.messages.flatMap(blocksOf))) {
      if (block.type !== 'tool_result' || !block.tool_use_id.startsWith(`toolu_${round}_${position}_`)) continue;
      const text = typeof block.content === 'string' ? block.content : JSON.stringify(block.content);
      return { text, isError: block.is_error ?? false };
    }
    throw new Error(`The model never got a result for call ${position} of round ${round}.`);
  }

  close(): void {
    this.server.close().closeAllConnections();
  }

  private async serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { described, window = Infinity, isLean } = this.options;
    const reject = (rejection: Rejection): void => refuse(response, rejection, request.url === CHAT_PATH);
    if (request.headers.authorization !== `Bearer ${SCRIPTED_KEY}`)
      return reject({ status: 401, message: 'invalid API key' });
    if (request.url === '/v1/models' && described) return respond(response, 200, { data: [{ id: 'gpt-5' }] });
    if (request.method === 'GET' && described)
      return respond(response, 200, { type: 'model', capabilities: null, ...described });
    if (request.url !== '/v1/messages' && request.url !== CHAT_PATH)
      return reject({ status: 404, message: 'Not found' });

    const sent = await json(request);
    const chat = request.url === CHAT_PATH ? (sent as ChatRequest) : undefined;
    const body = chat ? asMessagesRequest(chat) : (sent as Request);
    const check = (): string[] =>
      chat ? [...objectionsToChat(chat)] : [...objectionsTo(body), ...objectionsToHeaders(body, request.headers)];
    const objections = isLean ? [] : check();
    this.objections.push(...objections);
    if (objections.length > 0) return reject({ status: 400, message: objections.join('; ') });

    const prompt = promptOf(body);
    const tokens = tokensIn(prompt);
    if (tokens > window) {
      this.overflows += 1;
      const message = chat
        ? `This model's maximum context length is ${window} tokens. However, your messages resulted in ${tokens} tokens.`
        : `prompt is too long: ${tokens} tokens > ${window} maximum`;
      return reject({ status: 400, message, code: 'context_length_exceeded' });
    }
    const asked = { ...this.describe(request, body, tokens), ...(chat && { chat }) };
    if (!isLean) this.requests.push(asked);
    const reply = await this.script(asked);
    if ('status' in reply) return reject(reply);
    const usage = this.bill(body, prompt, tokensIn(JSON.stringify(reply)));
    this.options.onBilled?.(asked, usage);
    await (chat ? streamChunks : streamAnswer)(response, asked, reply, usage);
  }

  private describe({ headers }: IncomingMessage, body: Request, tokens: number): Asked {
    const shown = JSON.stringify(body.messages);
    const newest = body.messages.flatMap(blocksOf).findLast((block) => block.type === 'tool_result');
    const round = newest ? Number(/^toolu_(\d+)_/.exec(newest.tool_use_id)?.[1] ?? NaN) + 1 : 0;
    const purpose = String(headers['x-longhaul-purpose']);
    const nth = (this.counts.get(`${purpose} ${round}`) ?? 0) + 1;
    this.counts.set(`${purpose} ${round}`, nth);
    return { body, headers, purpose, round, nth, shown, tokens };
  }

  /** The cache holds one entry: a prompt that extends the one before it is charged only for what is new. */
  private bill(body: Request, prompt: string, output_tokens: number): Usage {
    const cache_read_input_tokens = prompt.startsWith(this.lastPrompt) ? tokensIn(this.lastPrompt) : 0;
    const cache_creation_input_tokens = tokensIn(prompt) - cache_read_input_tokens;
    const input = this.options.countInput?.(body) ?? {
      input_tokens: 0,
      cache_creation_input_tokens,
      cache_read_input_tokens,
    };
    const usage = { ...input, output_tokens };
    this.lastPrompt = prompt;
    this.billed = addSpend({ usage, costUsd: 0 }, { usage: this.billed, costUsd: 0 }).usage;
    return usage;
  }
}

function promptOf({ model, tools, system, messages }: Request): string {
  const parts = [model, undeferred(tools), system, ...messages.flatMap(blocksOf)].map(withoutBreakpoints);
  return parts.join('').replace(/"data":"[\w+/=]{1000,}"/g, (image) => image.slice(0, 6000));
}

function tokensIn(text: string): number {
  return Math.ceil(text.length / 4);
}

function refuse(
  response: ServerResponse,
  { status, message, headers, details, code }: Rejection,
  isChat: boolean,
): void {
  if (isChat) return respond(response, status, { error: { message, type: code, param: null, code } }, headers);
  respond(
    response,
    status,
    { type: 'error', error: { type: ERROR_TYPES[status] ?? 'api_error', message, details } },
    headers,
  );
}

function respond(response: ServerResponse, status: number, body: object, headers: object = {}): void {
  response.writeHead(status, { 'content-type': 'application/json', ...headers }).end(JSON.stringify(body));
}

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
      case 'block':
        await block(step.block);
        break;
      case 'wait':
        await step.until();
        break;
      case 'stop':
        stopReason = step.reason;
        break;
      case 'break':
        return playBreak(step.how, response, {
          overload: () => send('error', { error: { type: 'overloaded_error', message: 'Overloaded' } }),
          ping: () => send('ping'),
        });
    }
  }
  const delta = { stop_reason: stopReason ?? (calls > 0 ? 'tool_use' : 'end_turn'), stop_sequence: null };
  await send('message_delta', { delta, usage: { input_tokens: null, output_tokens: usage.output_tokens } });
  await send('message_stop');
  response.end();
}
