import type Anthropic from '@anthropic-ai/sdk';
import type { Spend, Usage } from '../../core/spend';
import type { Slots } from '../../platform/commands/slots';
import type { ModelOverride, ModelProfile } from './profiles';
import type { RateLimitGate } from './rate-limit-gate';

/**
 * What the agent needs of a model's provider. Requests and answers have the shapes of the Messages API, since that is
 * how transcripts are stored. An adapter makes one request for each call: `ask` does the retrying and the accounting.
 */
export interface Model {
  readonly slots: Slots;
  readonly rateLimits: RateLimitGate;
  /** Whether this worker was given credentials for the model's provider. */
  reaches(name: string): boolean;
  /** Loads what the first request would, which would hold up heartbeats then. It never fails. */
  warmUp(): Promise<void>;
  profile(name: string, overrides: Readonly<Record<string, ModelOverride>>): Promise<ModelProfile>;
  /** Streams one answer. Whatever goes wrong, in a listener too, is returned as a fault. */
  stream(request: ModelRequest, options: StreamOptions): Promise<StreamedAnswer | FailedStream>;
}

/** The side of the port that speaks one API. */
export interface ModelAdapter extends Pick<Model, 'profile' | 'stream'> {
  /** Tries the credentials and the model in a way that costs nothing. Undefined if they work. */
  check(model: string): Promise<ProbeFailure | undefined>;
}

/** Why a request that costs nothing failed. With the first two, a real one may well work. */
export interface ProbeFailure {
  readonly kind: 'cannot_count' | 'not_listed' | 'unreachable' | 'refused';
  readonly why: string;
}

export const LOOK_UP_TIMEOUT_MS = 5000;

export type ModelRequest = Omit<Anthropic.MessageCreateParamsStreaming, 'stream'>;

export interface StreamOptions {
  /** Sent as `x-longhaul-purpose`, by which gateways can attribute cost. */
  readonly purpose: string;
  /** A stream that brings nothing for this long has failed. */
  readonly stallMs: number;
  readonly signal: AbortSignal;
  /** Called once the provider has counted the input. */
  readonly onBegun?: (usage: Usage) => void;
  readonly onText?: (text: string) => void;
  /** Called with each block as it completes, before the stream goes on. */
  readonly onBlock?: (block: Anthropic.ContentBlockParam) => Promise<void>;
}

export interface StreamedAnswer {
  readonly content: Anthropic.ContentBlockParam[];
  readonly stopReason: Anthropic.StopReason | null;
  readonly stopDetails: Anthropic.RefusalStopDetails | null;
  /** Of the request that gave this answer. */
  readonly usage: Usage;
}

export interface FailedStream {
  readonly fault: Fault;
  /** Up to the failure. */
  readonly usage: Usage;
}

export interface Answer extends StreamedAnswer {
  readonly model: string;
  /** Of the request that gave it, and the failed ones before that. */
  readonly spend: Spend;
}

/** Why a request gave no answer. */
export type Fault = { readonly why: string } & (
  | {
      readonly kind: 'transient';
      readonly isOverload?: boolean;
      readonly retryAfterMs?: number;
      readonly status?: number;
      /** The provider had set to work on it. */
      readonly mayBeCharged?: true;
    }
  | { readonly kind: 'overflow'; readonly tokens?: number; readonly limit?: number }
  /** The same request would be taken without some of its blocks. */
  | {
      readonly kind: 'rejected';
      readonly what: 'media' | 'bytes' | 'thinking';
      readonly said: string;
      readonly paths: string[];
    }
  // These two come of transient faults that went on for too long.
  | { readonly kind: 'overloaded' }
  | { readonly kind: 'over_budget' }
  /** No credit, a spend limit or a refused key. Every request fails alike until a person mends it. */
  | { readonly kind: 'account'; readonly isAboutModel?: true }
  | { readonly kind: 'lasting' }
);

type Meaning = 'whole' | 'truncated' | 'paused' | 'refused' | 'overflowed' | 'unusable';

const MEANINGS: Partial<Record<Anthropic.StopReason, Meaning>> = {
  end_turn: 'whole',
  stop_sequence: 'whole',
  tool_use: 'whole',
  max_tokens: 'truncated',
  pause_turn: 'paused',
  refusal: 'refused',
  model_context_window_exceeded: 'overflowed',
};

/** `schema_enforcement_failed`, the reasons of betas that are never asked for, and any new one make an answer unusable. */
export function meaningOf(stopReason: Anthropic.StopReason | null): Meaning {
  return (stopReason && Object.hasOwn(MEANINGS, stopReason) && MEANINGS[stopReason]) || 'unusable';
}
