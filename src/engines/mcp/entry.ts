import { z } from 'zod';
import type { Environment } from '../../core/environment';

/** A timer of more than 24 days would fire at once. */
export const MAX_WAIT_SECONDS = 7 * 86_400;

/** People write a port or a switch without quotes. */
const text = z.union([z.string(), z.number(), z.boolean()], 'must be a string').transform(String);
const texts = z.record(z.string(), text).default({});

const common = {
  /** For one call, in milliseconds. */
  timeout: z
    .number()
    .positive()
    .max(MAX_WAIT_SECONDS * 1000)
    .optional(),
  alwaysLoad: z.boolean().optional(),
};

const localSchema = z.object({
  type: z.literal('stdio').default('stdio'),
  command: z.string('must name a program. A server at a "url" needs "type": "http" instead').min(1),
  args: z.array(text).default([]),
  env: texts,
  ...common,
});

const remoteSchema = z.object({
  type: z.enum(['http', 'streamable-http', 'sse']),
  url: z.string().min(1),
  headers: texts,
  /** For an authorisation server that does not register clients by itself. */
  oauth: z.object({ clientId: z.string().optional(), callbackPort: z.int().min(1).max(65_535).optional() }).optional(),
  ...common,
});

/** One server in .mcp.json. */
export const entrySchema = z.discriminatedUnion('type', [localSchema, remoteSchema], {
  error: ({ code }) =>
    code === 'invalid_union' ? 'must be "stdio", "http" or "sse". Others, such as "ws", are not supported' : undefined,
});
export type ServerEntry = z.infer<typeof entrySchema>;
export type LocalEntry = z.infer<typeof localSchema>;
export type RemoteEntry = z.infer<typeof remoteSchema>;

const VARIABLE = /\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}/g;

/** Fills in `${VAR}` and `${VAR:-default}`. A variable without a value stays as it is written, and is named. */
export function expandVariables(
  entry: ServerEntry,
  env: Environment,
): { entry: ServerEntry; used: string[]; unset: string[] } {
  const used = new Set<string>();
  const unset = new Set<string>();
  const fill = (value: string): string =>
    value.replace(VARIABLE, (written, name: string, fallback: string | undefined) => {
      const set = Object.hasOwn(env, name) ? env[name] : undefined;
      const filled = fallback === undefined ? set : set || fallback;
      if (filled === undefined) unset.add(name);
      if (set) used.add(name);
      return filled ?? written;
    });
  const fillAll = (values: Record<string, string>): Record<string, string> =>
    Object.fromEntries(Object.entries(values).map(([key, value]) => [key, fill(value)]));

  const filled =
    entry.type === 'stdio'
      ? { ...entry, command: fill(entry.command), args: entry.args.map(fill), env: fillAll(entry.env) }
      : { ...entry, url: fill(entry.url), headers: fillAll(entry.headers) };
  return { entry: filled, used: [...used], unset: [...unset] };
}

const seconds = z.number().positive().max(MAX_WAIT_SECONDS);

export const mcpSettingsSchema = z.strictObject({
  connectSeconds: seconds.default(30).describe('The time to start a server, and again to list its tools.'),
  callSeconds: seconds.default(300).describe('The time for one call, unless the server has a `timeout`.'),
  idleSeconds: seconds.default(300).describe('How long an unused server stays connected, and so keeps its state.'),
});
export type McpSettings = z.infer<typeof mcpSettingsSchema>;
