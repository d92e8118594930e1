import type { Conversation } from '../../../src/agent/context/conversation';
import { UNCALIBRATED } from '../../../src/agent/context/size';
import type { Part, Round, SessionSetup } from '../../../src/agent/state/entries';
import { contextSettingsSchema } from '../../../src/core/context-plan';
import { initialToolState } from '../../../src/core/effects';
import { profileOf } from '../../../src/engines/model/profiles';

export const IMAGE = { type: 'base64', media_type: 'image/png', data: 'AAAA' } as const;

export function setupWith(context: object = {}, model = 'claude-opus-5-6'): SessionSetup {
  return {
    runId: 'run',
    root: '/project',
    lineage: { rootId: 'session', rootRunId: 'run', projectRoot: '/project', depth: 0 },
    system: { shared: 'You are an agent.', session: 'Follow the rules.' },
    tools: [{ name: 'Read', input_schema: { type: 'object' } }],
    model: profileOf(model, undefined),
    cheapModel: profileOf('claude-haiku-5-5', undefined),
    options: {},
    settings: { context: contextSettingsSchema.parse(context) },
  };
}

/** One epoch that began with the session. */
export function conversationOf(parts: Part[], setup = setupWith()): Conversation {
  return {
    head: 'head',
    setup,
    parts,
    turns: parts.filter(({ kind }) => kind === 'round').length,
    epochTurns: 0,
    gauge: UNCALIBRATED,
    settledAt: [],
    toolState: initialToolState(setup.root),
    denials: [],
  };
}

export const user = (text: string, turn = 0): Part => ({ kind: 'user', turn, text });

/** A round of one call. */
export function round(turn: number, { name = 'Bash', input = {}, words = '', ...result } = {}): Round {
  const id = `call_${turn}`;
  return {
    kind: 'round',
    id: `answer-${turn}`,
    turn,
    content: [
      { type: 'text', text: words },
      { type: 'tool_use', id, name, input },
    ],
    results: [{ toolUseId: id, status: 'ok', text: 'ok', effects: [], ...result }],
  };
}

export const roundsOf = (count: number, each: Parameters<typeof round>[1]) =>
  Array.from({ length: count }, (_, index) => round(index + 1, each));
