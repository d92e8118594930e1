import { call, type Script, type Step, text } from './rig/script';

/** At these prices, little but `costing` costs anything. */
export const PRICED = {
  models: { 'claude-opus-5-6': { prices: { input: 0, output: 1000, cacheWrite: 0, cacheRead: 0 } } },
};

/** An answer that costs a little over `dollars`, and has the session go on. */
export const costing = (dollars: number, round: number): Step[] => [
  text('word'.repeat(1000 * dollars)),
  call('Glob', { pattern: `*.${round}` }),
];

/** Spends a little over `dollars` in each of so many turns, and then finishes. */
export const spending =
  (dollars: number, turns = Infinity): Script =>
  ({ round }) =>
    round < turns ? costing(dollars, round) : [text('Done.')];
