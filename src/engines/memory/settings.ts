import { z } from 'zod';

export const memorySettingsSchema = z.strictObject({
  enabled: z.boolean().default(true).describe('Whether memory is loaded and saved.'),
  // Extraction and dreams cost money, so they wait to be asked for.
  extract: z.boolean().default(false).describe('Whether to ask the model after each session what to remember.'),
  dream: z.boolean().default(false).describe('Whether to have the model tidy the memory now and then.'),
  dreamAfterHours: z.number().nonnegative().default(24).describe('The minimum wait between two such dreams.'),
  dreamAfterSessions: z.int().positive().default(5).describe('The minimum of sessions between them.'),
});
export type MemorySettings = z.infer<typeof memorySettingsSchema>;
