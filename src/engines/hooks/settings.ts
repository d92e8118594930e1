import { z } from 'zod';
import { messageOf } from '../../core/errors';
import { plural } from '../../core/text';
import { droppedKeys } from '../../platform/configuration/ignored-keys';
import type { SettingsLayer } from '../../platform/configuration/layer';
import { EVENTS, isEventName } from './events';
import { commandHandler, distinct, fits, type Hook, httpHandler, hookNameOf } from './hook';

interface HookSettings {
  readonly hooks: Hook[];
  /** For the user: what was skipped, and why. */
  readonly notices: string[];
}

const NOT_TRUSTED = 'This workspace is not trusted; `longhaul trust` lets its hooks run.';

const matcher = z.string().superRefine((text, context) => {
  try {
    fits(text, '');
  } catch (error) {
    context.addIssue(messageOf(error));
  }
});

const otherHandler = z.object({ type: z.literal('other'), name: z.string() });
const handler = z
  .looseObject({ type: z.string() })
  .transform((raw) => (raw.type === 'command' || raw.type === 'http' ? raw : { type: 'other', name: raw.type }))
  .pipe(z.discriminatedUnion('type', [commandHandler, httpHandler, otherHandler]));

const groups = z.array(z.object({ matcher: matcher.default(''), hooks: z.array(handler) })).optional();

export const hookSwitchesSchema = z.object({
  disableAllHooks: z.boolean().optional(),
  allowManagedHooksOnly: z.boolean().optional(),
});

export const hooksSchema = z.object({
  hooks: z.looseObject(Object.fromEntries(Object.keys(EVENTS).map((event) => [event, groups]))).default({}),
});

/** The hooks that a session runs. `layers` come in order of precedence, and so do the hooks. */
export function hooksOf(layers: readonly SettingsLayer[]): HookSettings {
  const parts = layers.map((layer): HookSettings => {
    const { hooks: declared } = declaredIn(layer);
    const whyNot = whySkipped(layer, layers);
    if (whyNot === undefined) return { hooks: declared, notices: [] };
    const names = declared.map((hook) => `${hook.event}: ${hookNameOf(hook.handler)}`);
    const notice = `Skipped ${plural(names.length, 'hook')} in ${layer.source} (${names.join('; ')}). ${whyNot}`;
    // Otherwise a change to a guard would let through all that it used to stop.
    const guards = whyNot === NOT_TRUSTED && layer.hasTrustedHooks === false ? declared.filter(isGuard) : [];
    return { hooks: guards.map((hook) => ({ ...hook, hasLapsed: true })), notices: names.length > 0 ? [notice] : [] };
  });
  const hooks = parts.flatMap((part) => part.hooks);
  return {
    hooks: distinct(hooks, (hook) => [hook.event, hook.matcher, hook.handler, hook.variables, hook.skill]),
    notices: [...new Set(parts.flatMap((part) => part.notices))],
  };
}

/** A subagent's end is a SubagentStop, though its own file calls it Stop. */
export function asSubagents(hooks: unknown): unknown {
  if (typeof hooks !== 'object' || hooks === null || !('Stop' in hooks)) return hooks;
  const { Stop, ...others } = hooks;
  return { ...others, SubagentStop: [Stop, Reflect.get(others, 'SubagentStop') ?? []].flat() };
}

function isGuard({ event, handler }: Hook): boolean {
  return event === 'PreToolUse' && !(handler.type === 'command' && handler.async);
}

function whySkipped(layer: SettingsLayer, layers: readonly SettingsLayer[]): string | undefined {
  const managed = layers.filter(({ scope }) => scope === 'managed');
  // Hooks are often guards, so to disable them is to gain rights.
  const trusted = layers.filter(({ isTrusted }) => isTrusted);
  if (layer.scope === 'managed') return switchedOn('disableAllHooks', managed);
  return (
    switchedOn('allowManagedHooksOnly', managed) ??
    switchedOn('disableAllHooks', trusted) ??
    (layer.isTrusted || layer.hasTrustedHooks ? undefined : NOT_TRUSTED)
  );
}

function switchedOn(
  name: keyof z.infer<typeof hookSwitchesSchema>,
  layers: readonly SettingsLayer[],
): string | undefined {
  const decider = layers.find((layer) => layer.read(hookSwitchesSchema)[name] !== undefined);
  return decider?.read(hookSwitchesSchema)[name] ? `${decider.source} sets ${name}.` : undefined;
}

/** The events, types of hook and keys in a file that have no effect. */
export function ignoredHookKeys(layer: HookSource): string[] {
  return declaredIn(layer).ignored;
}

type HookSource = Pick<SettingsLayer, 'source' | 'read' | 'variables' | 'skill'>;

/** These are about the session as a whole, which no skill lasts for. */
const NOT_FOR_SKILLS = ['SessionStart', 'Notification'];

const writtenSchema = z.object({ hooks: z.record(z.string(), z.unknown()).default({}) });

function declaredIn({ source, read, variables, skill }: HookSource): { hooks: Hook[]; ignored: string[] } {
  const hooks: Hook[] = [];
  const ignored: string[] = [];
  for (const [event, declared = []] of Object.entries(read(hooksSchema).hooks)) {
    if (!isEventName(event) || (skill && NOT_FOR_SKILLS.includes(event))) {
      ignored.push(`hooks.${event}`);
      continue;
    }
    const kept = declared.map(({ matcher: text, hooks: entries }) => ({
      matcher: text,
      hooks: entries.map((entry) => {
        if (entry.type === 'other') ignored.push(`hooks.${event} of type ${entry.name}`);
        else if (entry.if && EVENTS[event].subject !== 'tool_name') ignored.push(`hooks.${event} with "if"`);
        else hooks.push({ event, matcher: text, handler: entry, source, variables, skill });
        return entry.type === 'other' ? undefined : entry;
      }),
    }));
    ignored.push(...droppedKeys(read(writtenSchema).hooks[event], kept, `hooks.${event}.`));
  }
  return { hooks, ignored };
}
