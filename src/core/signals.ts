import { z } from 'zod';
import { decisionSchema } from './approvals';
import { limitsSchema, textSchema } from './session-input';

const turn = z.int().nonnegative().optional();
const nothing = z.unknown().optional();

/** Each signal of a session, and what it takes. */
export const SIGNALS = {
  /** A message is not limited as a prompt is: it has reached history, and refusing it would lose it. */
  message: z.object({ text: z.string().regex(/\S/, 'is empty') }),
  interrupt: nothing,
  decide: decisionSchema,
  pause: nothing,
  resume: nothing,
  /** The user has begun to type. */
  prepare: nothing,
  setLimits: limitsSchema.pick({ maxBudgetUsd: true, deadline: true, idleTimeout: true }),
  compact: z
    .strictObject({ from: turn, to: turn, instructions: textSchema.optional() })
    .refine(({ from = 0, to = Infinity }) => from <= to, 'from must not be after to')
    .default({}),
};

export type SignalName = keyof typeof SIGNALS;
export type SignalInput<Name extends SignalName> = z.output<(typeof SIGNALS)[Name]>;
