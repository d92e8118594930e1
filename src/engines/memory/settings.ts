import { z } from 'zod';

export const memorySettingsSchema = z.strictObject({
  enabled: z.boolean().default(true),
  /** Extraction and dreams cost money, so they wait to be asked for. */
  extract: z.boolean().default(false),
  dream: z.boolean().default(false),
  /** A dream waits for both, counted from the last one. */
  dreamAfterHours: z.number().nonnegative().default(24),
  dreamAfterSessions: z.int().positive().default(5),
});
export type MemorySettings = z.infer<typeof memorySettingsSchema>;
