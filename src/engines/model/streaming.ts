// One streamed request, as every adapter makes it.
import { APIError } from '@anthropic-ai/sdk';
import { NO_SPEND } from '../../core/spend';
import { wellFormed } from '../../core/text';
import { AnswerReader } from './answer-reader';
import { mediaPathsIn } from './blocks';
import type { FailedStream, Fault, ModelRequest, StreamedAnswer, StreamOptions } from './model';
import type { StreamEvent } from './stream-events';

/** Vertex AI takes 30 MB and the API 32, and the text needs some of that. */
const MAX_MEDIA_BYTES = 26_000_000;
const TOO_MUCH_MEDIA = 'The images and PDFs together are too large for one request.';
/** A process that was frozen runs its timers before it reads the events that have been waiting. */
const LAST_LOOK_MS = 250;
/** Made once, since an error's stack is slow to take. */
const ENDED = new DOMException('The request has ended.', 'AbortError');

export interface Sending {
  readonly signal: AbortSignal;
  readonly headers: Record<string, string>;
}

/** What differs between APIs. */
interface WireProtocol {
  send(request: ModelRequest, sending: Sending): Promise<Response>;
  eventsOf(response: Response): AsyncIterable<StreamEvent>;
  faultOf(error: unknown): Fault;
}

export async function streamThrough(
  request: ModelRequest,
  options: StreamOptions,
  protocol: WireProtocol,
): Promise<StreamedAnswer | FailedStream> {
  // A server may hang up on such a body without a word, which would look like an outage.
  if (mediaPathsIn(request).reduce((sum, { bytes }) => sum + bytes, 0) > MAX_MEDIA_BYTES) {
    const fault: Fault = { kind: 'rejected', what: 'bytes', why: TOO_MUCH_MEDIA, said: TOO_MUCH_MEDIA, paths: [] };
    return { fault, usage: NO_SPEND.usage };
  }
  const { purpose, stallMs } = options;
  using stall = new StallTimer(stallMs);
  const signal = AbortSignal.any([options.signal, stall.signal]);
  const reader = new AnswerReader(request, options);
  let response: Response | undefined;
  try {
    // A turn's text was made well-formed as it was stored.
    const sent = purpose === 'turn' ? request : wellFormed(request);
    response = await protocol.send(sent, { signal, headers: { 'x-longhaul-purpose': purpose } });
    return await reader.read(protocol.eventsOf(response), () => stall.restart());
  } catch (error) {
    const fault = protocol.faultOf(signal.aborted ? signal.reason : error);
    // Behind a success that cannot be read, a model may have answered.
    const mayBeCharged = reader.hasBegun || (response !== undefined && !(error instanceof APIError));
    return { fault: { ...fault, ...(mayBeCharged && { mayBeCharged }) }, usage: reader.usage };
  }
}

/** Aborts a stream that brings no events. The SDK's own idle timeout would be satisfied by pings. */
class StallTimer {
  private readonly controller = new AbortController();
  readonly signal = this.controller.signal;
  private readonly timer: NodeJS.Timeout;
  private lastLook: NodeJS.Timeout | undefined;

  constructor(ms: number) {
    const abort = (): void => this.controller.abort(new Error(`The stream stalled for ${ms / 1000} s.`));
    this.timer = setTimeout(() => (this.lastLook = setTimeout(abort, LAST_LOOK_MS)), ms);
  }

  restart(): void {
    clearTimeout(this.lastLook);
    this.timer.refresh();
  }

  /** The abort also has the SDK let go of the signal, which it does by itself only for a body that it reads. */
  [Symbol.dispose](): void {
    clearTimeout(this.lastLook);
    clearTimeout(this.timer);
    this.controller.abort(ENDED);
  }
}
