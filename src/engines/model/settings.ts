import { z } from 'zod';

const price = z.number().nonnegative();

/** Dollars per million tokens. */
const pricesSchema = z.strictObject({
  input: price,
  output: price,
  cacheWrite: price.optional(),
  cacheRead: price.optional(),
});

export const modelOverrideSchema = z.strictObject({
  contextWindow: z.int().positive().optional(),
  maxOutputTokens: z.int().positive().optional(),
  prices: pricesSchema.optional(),
});

export type ModelOverride = z.infer<typeof modelOverrideSchema>;
