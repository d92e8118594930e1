import type Anthropic from '@anthropic-ai/sdk';
import { NO_SPEND, type Spend, type Usage } from '../../core/spend';

const CHARS_PER_TOKEN = 4;

export type StreamedAnswer = Pick<Answer, 'content' | 'stopReason' | 'stopDetails' | 'usage'>;

/**
 * An answer that is being streamed. The SDK's own accumulator is not used, because it completes cut-off JSON into a
 * plausible input, and `rm -rf /tmp/x` cut short is still a command.
 */
export class AnswerBuilder {
  private readonly blocks: Anthropic.ContentBlockParam[] = [];
  private readonly json = new Map<number, string>();
  private readonly finished = new Set<number>();
  private reported: Usage = NO_SPEND.usage;
  private streamedChars = 0;
  private stop: Pick<StreamedAnswer, 'stopReason' | 'stopDetails'> | undefined;
  private isClosed = false;

  /** Returns the block that this event completes, if it does. */
  take(event: Anthropic.RawMessageStreamEvent): Anthropic.ContentBlockParam | undefined {
    switch (event.type) {
      case 'message_start':
        this.count(event.message.usage);
        break;
      case 'content_block_start':
        this.blocks[event.index] = event.content_block;
        break;
      case 'content_block_delta':
        this.extend(event.index, event.delta);
        break;
      case 'content_block_stop':
        return this.finish(event.index);
      case 'message_delta':
        this.count(event.usage);
        this.stop = { stopReason: event.delta.stop_reason, stopDetails: event.delta.stop_details ?? null };
        break;
      case 'message_stop':
        this.isClosed = true;
    }
    return undefined;
  }

  /** So far. The API counts output only at the end, so until then it is an estimate. */
  get usage(): Usage {
    const estimate = this.stop ? 0 : Math.ceil(this.streamedChars / CHARS_PER_TOKEN);
    return { ...this.reported, output_tokens: Math.max(this.reported.output_tokens, estimate) };
  }

  /** The whole answer. Throws if the stream broke off or was garbled, so that it is asked for again. */
  reply(): StreamedAnswer {
    if (!this.isClosed || !this.stop) throw new Error('The stream closed before the answer was complete.');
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

  private finish(index: number): Anthropic.ContentBlockParam | undefined {
    const block = this.blocks[index];
    const json = this.json.get(index);
    try {
      if (block && json) Object.assign(block, { input: JSON.parse(json) as unknown });
    } catch {
      return undefined;
    }
    this.finished.add(index);
    return block;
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

export interface Answer {
  readonly model: string;
  readonly content: Anthropic.ContentBlockParam[];
  readonly stopReason: Anthropic.StopReason | null;
  readonly stopDetails: Anthropic.RefusalStopDetails | null;
  /** Of the request that gave this answer. */
  readonly usage: Usage;
  /** Of that request and the failed ones before it. */
  readonly spend: Spend;
}
