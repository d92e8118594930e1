import type Anthropic from '@anthropic-ai/sdk';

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
  return (stopReason && MEANINGS[stopReason]) ?? 'unusable';
}
