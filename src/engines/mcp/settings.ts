import { z } from 'zod';

/** A timer of more than 24 days would fire at once. */
export const MAX_WAIT_SECONDS = 7 * 86_400;

const seconds = z.number().positive().max(MAX_WAIT_SECONDS);

export const mcpSettingsSchema = z.strictObject({
  /** A connection that nobody has used for this long is closed, and its processes are ended. */
  idleSeconds: seconds.default(300),
  /** For starting a server, and again for each of its lists. */
  connectSeconds: seconds.default(30),
  /** For one call, unless the server's entry has a `timeout`. */
  callSeconds: seconds.default(300),
});
export type McpSettings = z.infer<typeof mcpSettingsSchema>;
