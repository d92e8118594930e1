import { NO_SPEND } from '../../src/core/spend';

export const spendOf = (costUsd: number, output_tokens: number) => ({
  costUsd,
  usage: { ...NO_SPEND.usage, output_tokens },
});

const STEP = { head: 'next', spend: spendOf(0.25, 10) };

export const ran = (...fingerprints: string[]) => ({
  ...STEP,
  kind: 'tools_ran',
  reports: fingerprints.map((fingerprint) => ({ status: 'ok', preview: '', fingerprint })),
});

export const finished = (facts = {}) => ({
  ...STEP,
  kind: 'finished',
  preview: '',
  todos: 'none',
  hasNews: false,
  needsCheck: false,
  ...facts,
});

export const noAnswer = (kind: string, facts = {}) => ({ ...STEP, kind, why: 'It went wrong.', ...facts });

export const compacted = (layers: string[], failure?: string) => ({
  ...STEP,
  kind: 'compacted',
  layers,
  failure,
  freedTokens: layers.length * 1000,
  filler: 'Filled by logs.',
});

export const checked = (by?: string) => ({ ...STEP, kind: 'checked', objection: by && { by, why: 'Not yet.' } });

export const conditions = ({ isCancelled = false, isPastDeadline = false, hasMessages = false, ...limits } = {}) => ({
  isCancelled,
  isPastDeadline,
  hasMessages,
  limits,
});
