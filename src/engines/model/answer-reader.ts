import type Anthropic from '@anthropic-ai/sdk';
import { NO_SPEND, type Usage } from '../../core/spend';
import type { StreamedAnswer, StreamOptions } from './model';

const CHARS_PER_TOKEN = 4;
const CUT_SHORT = 'The stream closed before the answer was complete.';

/**
 * Puts an answer together from its stream. The SDK's own accumulator is not used, because it completes cut-off JSON
 * into a plausible input, and `rm -rf /tmp/x` cut short is still a command.
 */
export class AnswerReader {
  private readonly blocks: Anthropic.ContentBlockParam[] = [];
  private readonly json = new Map<number, string>();
  private readonly finished = new Set<number>();
  private reported: Usage = NO_SPEND.usage;
  private streamedChars = 0;
  private stop: Pick<StreamedAnswer, 'stopReason' | 'stopDetails'> | undefined;

  constructor(private readonly listeners: Pick<StreamOptions, 'onBegun' | 'onText' | 'onBlock'>) {}

  /** Throws if the stream broke off or was garbled, so that it is asked for again. */
  async read(events: AsyncIterable<Anthropic.RawMessageStreamEvent>, onEvent: () => void): Promise<StreamedAnswer> {
    for await (const event of events) {
      onEvent();
      switch (event.type) {
        case 'message_start':
          this.count(event.message.usage);
          this.listeners.onBegun?.(this.usage);
          break;
        case 'content_block_start':
          this.blocks[event.index] = event.content_block;
          break;
        case 'content_block_delta':
          this.extend(event.index, event.delta);
          if (event.delta.type === 'text_delta') this.listeners.onText?.(event.delta.text);
          break;
        case 'content_block_stop':
          await this.finish(event.index);
          break;
        case 'message_delta':
          this.count(event.usage);
          this.stop = { stopReason: event.delta.stop_reason, stopDetails: event.delta.stop_details ?? null };
          break;
        case 'message_stop':
          return this.answer();
      }
    }
    throw new Error(CUT_SHORT);
  }

  /** So far. The API counts output only at the end, so until then it is an estimate. */
  get usage(): Usage {
    const estimate = this.stop ? 0 : Math.ceil(this.streamedChars / CHARS_PER_TOKEN);
    return { ...this.reported, output_tokens: Math.max(this.reported.output_tokens, estimate) };
  }

  private answer(): StreamedAnswer {
    if (!this.stop) throw new Error(CUT_SHORT);
    const whole = this.blocks.filter((_, index) => this.finished.has(index));
    const meantToBeWhole = this.stop.stopReason === 'tool_use' || this.stop.stopReason === 'end_turn';
    if (meantToBeWhole && whole.length < this.blocks.length) throw new Error('The answer held a malformed tool call.');
    // The API sends blank text blocks, and refuses to take them back.
    const content = whole.filter((block) => block.type !== 'text' || block.text.trim() !== '');
    return { content, ...this.stop, usage: this.usage };
  }

  private extend(index: number, delta: Anthropic.RawContentBlockDelta): void {
    const block = this.blocks[index];
    if (delta.type === 'input_json_delta')
      this.json.set(index, (this.json.get(index) ?? '') + this.seen(delta.partial_json));
    else if (delta.type === 'text_delta' && block?.type === 'text') block.text += this.seen(delta.text);
    else if (delta.type === 'thinking_delta' && block?.type === 'thinking') block.thinking += this.seen(delta.thinking);
    else if (delta.type === 'signature_delta' && block?.type === 'thinking') block.signature = delta.signature;
    else if (delta.type === 'citations_delta' && block?.type === 'text') (block.citations ??= []).push(delta.citation);
  }

  private async finish(index: number): Promise<void> {
    const block = this.blocks[index];
    const json = this.json.get(index);
    try {
      if (block && json) Object.assign(block, { input: JSON.parse(json) as unknown });
    } catch {
      return;
    }
    this.finished.add(index);
    if (block) await this.listeners.onBlock?.(block);
  }

  private seen(text: string): string {
    this.streamedChars += text.length;
    return text;
  }

  /** The figures are cumulative, and a null one has not changed. */
  private count(usage: Anthropic.Usage | Anthropic.MessageDeltaUsage | undefined): void {
    const latest = (field: keyof Usage): number => usage?.[field] ?? this.reported[field];
    this.reported = {
      input_tokens: latest('input_tokens'),
      cache_creation_input_tokens: latest('cache_creation_input_tokens'),
      cache_read_input_tokens: latest('cache_read_input_tokens'),
      output_tokens: latest('output_tokens'),
    };
  }
}
