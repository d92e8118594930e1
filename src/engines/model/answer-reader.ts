import { isDeepStrictEqual } from 'node:util';
import type Anthropic from '@anthropic-ai/sdk';
import { NO_SPEND, promptTokens, type Usage, withHourWrites, withSearches } from '../../core/spend';
import { oneLine } from '../../core/text';
import { inValidOrder, sendable } from './blocks';
import { meaningOf, type ModelRequest, type StreamedAnswer, type StreamOptions } from './model';
import type { RawBlock, StreamedUsage, StreamEvent } from './stream-events';

export const CHARS_PER_TOKEN = 4;
/** No request could carry a longer answer back. */
const MAX_ANSWER_CHARS = 32_000_000;
const CUT_SHORT = 'The stream closed before the answer was complete.';

/** OpenAI's words, which some gateways pass on. */
const FOREIGN_REASONS = new Map<string, Anthropic.StopReason>([
  ['stop', 'end_turn'],
  ['tool_calls', 'tool_use'],
  ['function_call', 'tool_use'],
  ['length', 'max_tokens'],
  ['content_filter', 'refusal'],
]);

type StreamEventOf<T extends StreamEvent['type']> = Extract<StreamEvent, { type: T }>;

/** A block that is arriving. */
interface BlockDraft {
  /** Only a label: a gateway may skip some, or use one again. */
  readonly index: number | undefined;
  readonly raw: RawBlock;
  json: string;
  isStopped: boolean;
}

/** Puts an answer together from its stream. The SDK's own accumulator would complete cut-off JSON into a plausible input. */
export class AnswerReader {
  private readonly drafts: BlockDraft[] = [];
  /** What became of the first of `drafts`, which the listener has been told of. */
  private readonly settled: (Anthropic.ContentBlockParam | undefined)[] = [];
  private hasStarted = false;
  private hasRestarted = false;
  private stop: StreamEventOf<'message_delta'>['delta'];
  private reported: Usage = NO_SPEND.usage;
  private hourWrites = 0;
  private searches = 0;
  private isOutputCounted = false;
  private streamedChars = 0;

  constructor(
    private readonly request: Pick<ModelRequest, 'messages' | 'tools'>,
    private readonly listeners: Pick<StreamOptions, 'onBegun' | 'onText' | 'onBlock'>,
  ) {}

  /** Throws if the stream gave no answer that can be used. */
  async read(events: AsyncIterable<StreamEvent>, onEvent: () => void): Promise<StreamedAnswer> {
    let hasEnded = false;
    try {
      for await (const event of events) {
        onEvent();
        hasEnded = event.type === 'message_stop';
        if (hasEnded) break;
        await this.take(event);
      }
    } catch (error) {
      // An answer that has its stop reason is whole, whatever then becomes of the connection.
      if (!this.stop || this.drafts.some(({ isStopped }) => !isStopped)) throw error;
    }
    return this.answer(hasEnded);
  }

  /** Whether the provider has set to work, and so may charge. A gateway may open a stream before it has. */
  get hasBegun(): boolean {
    return promptTokens(this.reported) > 0 || this.streamedChars > 0;
  }

  /** So far. The API counts output only at the end, and some gateways never, so until then it is an estimate. */
  get usage(): Usage {
    const estimate = this.isOutputCounted ? 0 : Math.ceil(this.streamedChars / CHARS_PER_TOKEN);
    const output_tokens = Math.max(this.reported.output_tokens, estimate);
    const found = this.drafts.filter(({ raw }) => raw.type === 'web_search_tool_result' && Array.isArray(raw.content));
    const usage = withHourWrites({ ...this.reported, output_tokens }, this.hourWrites);
    return withSearches(usage, Math.max(this.searches, found.length));
  }

  private async take(event: StreamEvent): Promise<void> {
    switch (event.type) {
      case 'message_start':
        return this.begin(event);
      case 'content_block_start':
        this.open(event.index, event.content_block);
        return;
      case 'content_block_delta':
        return this.extend(event);
      case 'content_block_stop':
        for (const draft of this.drafts) draft.isStopped ||= draft.index === (event.index ?? draft.index);
        return this.settle();
      case 'message_delta':
        this.count(event.usage);
        this.isOutputCounted ||= Boolean(event.usage?.output_tokens);
        if (event.delta?.stop_reason) this.stop = event.delta;
        return;
      case 'message_stop':
        return;
    }
  }

  private begin(event: StreamEventOf<'message_start'>): void {
    this.count(event.message?.usage);
    if (!this.hasStarted) this.listeners.onBegun?.(this.usage);
    this.hasRestarted ||= this.hasStarted && this.drafts.length > 0;
    this.hasStarted = true;
  }

  private count(usage: StreamedUsage | undefined): void {
    this.reported = withCounts(this.reported, usage);
    this.hourWrites = Math.max(this.hourWrites, usage?.cache_creation?.ephemeral_1h_input_tokens ?? 0);
    this.searches = Math.max(this.searches, usage?.server_tool_use?.web_search_requests ?? 0);
  }

  private open(index: number | undefined, raw: RawBlock): BlockDraft {
    const same = this.draftAt(index);
    // The calls of both would run.
    if (same && this.hasRestarted) throw new Error('A second answer began in the middle of the stream.');
    // Some gateways announce a call again with each piece of it.
    if (same && !same.isStopped && raw.id && same.raw.id === raw.id) return same;
    if (same) same.isStopped = true;
    const draft = { index, raw, json: '', isStopped: false };
    this.drafts.push(draft);
    if (raw.type === 'text' && typeof raw.text === 'string' && raw.text) this.listeners.onText?.(this.seen(raw.text));
    return draft;
  }

  private draftAt(index: number | undefined): BlockDraft | undefined {
    return this.drafts.findLast((draft) => draft.index === (index ?? draft.index));
  }

  private extend({ index, delta }: StreamEventOf<'content_block_delta'>): void {
    const { text, partial_json: json, thinking, signature, citation } = delta;
    const draft = this.draftAt(index);
    if (json) {
      const piece = this.seen(typeof json === 'string' ? json : JSON.stringify(json));
      if (draft?.raw.type.endsWith('tool_use') && !draft.isStopped) draft.json += piece;
      // To go on would be to run a call with part of its input, or to lose one.
      else throw new Error("Part of a call's input came outside that call.");
    }
    if (text) this.addText(text, draft);
    if (thinking) this.seen(thinking);
    if (!draft) return;
    const { raw } = draft;
    if (thinking) raw.thinking = joined(raw.thinking, thinking);
    if (signature) raw.signature = signature;
    if (citation) raw.citations = [raw.citations ?? [], citation].flat();
  }

  /** Text that was sent to no text block, or to one that has ended, gets a block of its own. */
  private addText(text: string, addressed: BlockDraft | undefined): void {
    const isOpenText = (draft?: BlockDraft): boolean => draft?.raw.type === 'text' && !draft.isStopped;
    const draft = [addressed, this.drafts.at(-1)].find(isOpenText) ?? this.open(NaN, { type: 'text' });
    draft.raw.text = joined(draft.raw.text, this.seen(text));
    this.listeners.onText?.(text);
  }

  /** In their order, so that a read is never started ahead of a write that came before it. */
  private async settle(): Promise<void> {
    for (const draft of this.drafts.slice(this.settled.length)) {
      if (!draft.isStopped) return;
      // A call that was delivered twice, under one index and id, must not run twice.
      const isCopy = draft.raw.id && this.drafts.find((other) => isDeepStrictEqual(other, draft)) !== draft;
      const block = isCopy ? undefined : sendable(draft.raw, draft.json, (id) => this.isTaken(id));
      // The API takes no blank block back, but one may be all that parts two cited passages.
      const before = this.settled.findLast(Boolean);
      if (!block && draft.raw.type === 'text' && before?.type === 'text' && before.citations)
        before.text += joined(draft.raw.text, '');
      this.settled.push(block);
      if (block) await this.listeners.onBlock?.(block);
    }
  }

  /** Ids become file names, and some file systems ignore case. */
  private isTaken(id: string): boolean {
    const lower = id.toLowerCase();
    const hasId = (block?: Anthropic.ContentBlockParam): boolean =>
      block?.type === 'tool_use' && block.id.toLowerCase() === lower;
    const { messages } = this.request;
    return this.settled.some(hasId) || messages.some(({ content }) => Array.isArray(content) && content.some(hasId));
  }

  private async answer(hasEnded: boolean): Promise<StreamedAnswer> {
    const { drafts, stop } = this;
    if (!stop && !this.hasStarted && drafts.length === 0)
      throw new Error("The response held no answer. Check the gateway's base URL.");
    if (!stop && !(hasEnded && drafts.length > 0 && drafts.every(({ isStopped }) => isStopped)))
      throw new Error(CUT_SHORT);
    const said = stop?.stop_reason ?? (drafts.some(({ raw }) => raw.type === 'tool_use') ? 'tool_use' : 'end_turn');
    const stopReason = FOREIGN_REASONS.get(said) ?? (said as Anthropic.StopReason);

    const meaning = meaningOf(stopReason);
    // To go on from a pause that brought no text would be to send the same request.
    const hasText = drafts.some(({ raw }) => raw.type === 'text' && joined(raw.text, '').trim());
    const isSearch = this.request.tools?.some(({ type }) => type?.startsWith('web_search'));
    if (meaning === 'unusable' || (meaning === 'paused' && !hasText && !isSearch))
      throw new Error(`The answer ended in ${oneLine(said)}.`);

    for (const draft of drafts) draft.isStopped = true;
    await this.settle();
    const content = inValidOrder(this.settled.filter((block) => block !== undefined));
    const { category = null, explanation = null } = stop?.stop_details ?? {};
    const stopDetails = stop?.stop_details ? { type: 'refusal', category, explanation } : null;
    return { content, stopReason, stopDetails: stopDetails as StreamedAnswer['stopDetails'], usage: this.usage };
  }

  private seen(text: string): string {
    this.streamedChars += text.length;
    if (this.streamedChars > MAX_ANSWER_CHARS) throw new Error('The answer did not end.');
    return text;
  }
}

function joined(start: unknown, more: string): string {
  return (typeof start === 'string' ? start : '') + more;
}

/**
 * The figures are cumulative, so none that lowers the total is believed. The prompt's three are taken together, since
 * a gateway may move tokens from one to another.
 */
function withCounts(before: Usage, given: StreamedUsage = {}): Usage {
  const output_tokens = Math.max(before.output_tokens, given.output_tokens ?? 0);
  const after = {
    input_tokens: given.input_tokens ?? before.input_tokens,
    cache_creation_input_tokens: given.cache_creation_input_tokens ?? before.cache_creation_input_tokens,
    cache_read_input_tokens: given.cache_read_input_tokens ?? before.cache_read_input_tokens,
    output_tokens,
  };
  // In OpenAI's usage, the input is the whole prompt, with its cached part.
  const isRestated = after.input_tokens === promptTokens(before) && after.input_tokens > before.input_tokens;
  return isRestated || promptTokens(after) < promptTokens(before) ? { ...before, output_tokens } : after;
}
