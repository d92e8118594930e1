import { z } from 'zod';
import { oneLine } from '../../core/text';
import type { SettingsLayer } from '../../platform/configuration/layer';
import { type EventName, EVENTS } from './events';

const shellText = z.string().refine((text) => !text.includes('\0'), 'A command cannot hold a NUL character');

const options = {
  timeout: z.number().positive().optional(),
  if: z
    .string()
    .regex(/^[^\s()]+(\(.*\))?$/s, 'Expected one permission rule, such as Bash(git *)')
    .optional(),
  onFailure: z.enum(['continue', 'block']).optional(),
};

export const commandHandler = z.object({
  type: z.literal('command'),
  command: shellText.min(1),
  args: z.array(shellText).optional(),
  async: z.boolean().default(false),
  ...options,
});

export const httpHandler = z.object({
  type: z.literal('http'),
  url: z.url({ protocol: /^https?$/ }),
  headers: z.record(z.string().regex(/^[\w!#$%&'*+.^`|~-]+$/), z.string()).default({}),
  allowedEnvVars: z.array(z.string()).default([]),
  ...options,
});

export type CommandHandler = z.infer<typeof commandHandler>;
export type HttpHandler = z.infer<typeof httpHandler>;

/** Plain JSON, so that a session can store its hooks when it starts. */
export interface Hook extends Pick<SettingsLayer, 'variables' | 'skill'> {
  readonly event: EventName;
  readonly matcher: string;
  readonly handler: CommandHandler | HttpHandler;
  /** The settings file that it came from. */
  readonly source: string;
  /** A guard that has changed since it was trusted. It is not run, and so gives no answer. */
  readonly hasLapsed?: true;
}

/** The command or URL on one line, without the parts of a URL that usually hold secrets. */
export function hookNameOf(handler: Hook['handler']): string {
  if (handler.type === 'command') return oneLine([handler.command, ...(handler.args ?? [])].join(' '));
  const { origin, pathname } = new URL(handler.url);
  return oneLine(origin + pathname);
}

/** The hooks of an event whose matcher fits `subject`, or all of them without one. It leaves `if` untested. */
export function matching(hooks: readonly Hook[], event: EventName, subject?: string): Hook[] {
  const own = hooks.filter((hook) => hook.event === event);
  return subject === undefined || !EVENTS[event].subject ? own : own.filter(({ matcher }) => fits(matcher, subject));
}

/** Throws if the matcher is not a valid regular expression. */
export function fits(matcher: string, subject: string): boolean {
  if (matcher === '' || matcher === '*') return true;
  if (!/^[\w\s|,-]+$/.test(matcher)) return new RegExp(matcher).test(subject);
  const names = matcher.split(/[|,]/).map((name) => name.trim());
  return names.includes(subject) || (subject === 'Agent' && names.includes('Task'));
}

/** The first of each set of hooks with the same identity. */
export function distinct(hooks: readonly Hook[], identityOf: (hook: Hook) => unknown): Hook[] {
  const identities = hooks.map((hook) => JSON.stringify(identityOf(hook)));
  return hooks.filter((_, index) => identities.indexOf(identities[index] ?? '') === index);
}
