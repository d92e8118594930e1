import type { IncomingHttpHeaders, ServerResponse } from 'node:http';
import type Anthropic from '@anthropic-ai/sdk';
import type OpenAI from 'openai';
import type { Request } from './api-rules';

export type ChatRequest = OpenAI.ChatCompletionCreateParamsStreaming;

/** A request, as a script sees it. */
export interface Asked {
  readonly body: Request;
  /** Set if it came through Chat Completions. `body` then has only its texts and its results. */
  readonly chat?: ChatRequest;
  readonly headers: IncomingHttpHeaders;
  readonly purpose: string;
  /** How many rounds of tool calls came before. It is read off the newest result, so compaction does not change it. */
  readonly round: number;
  /** 1 the first time that this round is asked for, for this purpose. */
  readonly nth: number;
  /** The messages, as JSON. */
  readonly shown: string;
  readonly tokens: number;
}

export type Step =
  | { readonly kind: 'text' | 'thinking' | 'redacted_thinking'; readonly text: string }
  | { readonly kind: 'call'; readonly name: string; readonly json: string; readonly id?: string }
  | { readonly kind: 'block'; readonly block: { readonly type: string } }
  | { readonly kind: 'wait'; readonly until: () => unknown }
  | { readonly kind: 'stop'; readonly reason: Anthropic.StopReason }
  | { readonly kind: 'break'; readonly how: 'reset' | 'close' | 'silence' | 'pings' | 'overloaded' };

export interface Rejection {
  readonly status: number;
  readonly message: string;
  readonly headers?: Record<string, string>;
  /** OpenAI's name for the error. */
  readonly code?: string;
  readonly details?: Record<string, unknown>;
}

export type Reply = readonly Step[] | Rejection;
export type Script = (asked: Asked) => Reply | Promise<Reply>;

export const text = (words: string): Step => ({ kind: 'text', text: words });
export const thinking = (words: string): Step => ({ kind: 'thinking', text: words });
export const call = (name: string, input: object, id?: string): Step => ({
  kind: 'call',
  name,
  json: JSON.stringify(input),
  id,
});
export const bash = (command: string, more: object = {}): Step => call('Bash', { command, ...more });
export const wait = (until: () => unknown): Step => ({ kind: 'wait', until });
export const stop = (reason: Anthropic.StopReason): Step => ({ kind: 'stop', reason });
export const breakOff = (how: Extract<Step, { kind: 'break' }>['how']): Step => ({ kind: 'break', how });

/** One reply for each round, and then "Done." */
export function rounds(...replies: Reply[]): Script {
  return ({ round }) => replies[round] ?? [text('Done.')];
}

const PING_MS = 50;

export async function playBreak(
  how: string,
  response: ServerResponse,
  send: { overload: () => Promise<unknown>; ping: () => unknown },
): Promise<void> {
  if (how === 'overloaded') await send.overload();
  if (how === 'overloaded' || how === 'close') response.end();
  if (how === 'reset') response.destroy();
  if (how === 'pings') {
    const timer = setInterval(send.ping, PING_MS);
    response.once('close', () => clearInterval(timer));
  }
}

export function halves(text: string): string[] {
  return [text.slice(0, text.length >> 1), text.slice(text.length >> 1)];
}
