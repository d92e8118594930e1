import type { Meter } from '@opentelemetry/api';
import { promptTokens } from '../../core/spend';
import type { Observation } from './follower';
import { defined, label, type Labels } from './labels';

type Instrument = (value: number, labels?: Labels) => void;

/** The buckets of the GenAI conventions, with more at the top: a turn can take an hour. */
const SECONDS = Array.from({ length: 20 }, (_, power) => 0.01 * 2 ** power);
const TOKENS = Array.from({ length: 14 }, (_, power) => 4 ** power);

export function metricsOn(meter: Meter): (observation: Observation) => void {
  function counter(name: string, unit: string): Instrument {
    const instrument = meter.createCounter(name, { unit });
    return (value, labels) => instrument.add(value, defined(labels));
  }
  function histogram(name: string, unit: string, explicitBucketBoundaries: number[]): Instrument {
    const instrument = meter.createHistogram(name, { unit, advice: { explicitBucketBoundaries } });
    return (value, labels) => instrument.record(value, defined(labels));
  }
  const tokens = histogram('gen_ai.client.token.usage', '{token}', TOKENS);
  const requestTime = histogram('gen_ai.client.operation.duration', 's', SECONDS);
  const toolTime = histogram('longhaul.tool.duration', 's', SECONDS);
  const turnTime = histogram('longhaul.turn.duration', 's', SECONDS);
  const cost = counter('longhaul.cost', '{USD}');
  const cacheTokens = counter('longhaul.cache.tokens', '{token}');
  const cacheLookups = counter('longhaul.cache.lookups', '{request}');
  const transitions = counter('longhaul.transitions', '{transition}');
  const interruptions = counter('longhaul.interruptions', '{interruption}');
  const continuePrompts = counter('longhaul.continue_prompts', '{prompt}');
  const compactions = counter('longhaul.compactions', '{compaction}');
  const checks = counter('longhaul.checks', '{check}');
  const decisions = counter('longhaul.permission_decisions', '{decision}');

  return ({ event, labels, at, ends: [span] }) => {
    const seconds = Math.max(0, at - (span?.start ?? at)) / 1000;
    switch (event.type) {
      case 'request': {
        const { usage } = event;
        requestTime(seconds, labels);
        // One that was refused at the door used nothing, and says nothing of the cache.
        if (promptTokens(usage) === 0) return;
        cost(event.costUsd, labels);
        tokens(promptTokens(usage), { ...labels, 'gen_ai.token.type': label('input') });
        tokens(usage.output_tokens, { ...labels, 'gen_ai.token.type': label('output') });
        cacheTokens(usage.cache_read_input_tokens, { ...labels, 'longhaul.cache': label('read') });
        cacheTokens(usage.cache_creation_input_tokens, { ...labels, 'longhaul.cache': label('write') });
        return cacheLookups(1, { ...labels, 'longhaul.cache': label(usage.cache_read_input_tokens ? 'hit' : 'miss') });
      }
      case 'step':
        transitions(1, labels);
        turnTime(seconds, labels);
        interruptions(event.interruptions);
        return continuePrompts(event.continuePrompts);
      case 'tool_end':
        return toolTime(seconds, labels);
      case 'compacted':
        return compactions(1, labels);
      case 'checked':
        return checks(1, labels);
      case 'permission':
        return decisions(1, labels);
      default:
        return;
    }
  };
}
