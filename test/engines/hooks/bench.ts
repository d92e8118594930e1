import path from 'node:path';
import { SessionStore } from '../../../src/agent/state/session-store';
import { parseOrExplain } from '../../../src/core/parse';
import type { HookEvent } from '../../../src/engines/hooks/events';
import { fireHooks, type HookContext, type HookRecord } from '../../../src/engines/hooks/fire';
import { hooksOf } from '../../../src/engines/hooks/settings';
import { Commands, SupervisorLink } from '../../../src/platform/commands/commands';
import type { SettingsLayer, SettingsScope } from '../../../src/platform/configuration/layer';
import { afterTest, scratch } from '../../support/scratch';

// One supervisor serves all the tests of a file, as it does all the sessions of a worker.
const link = new SupervisorLink(path.join(__dirname, '../../../dist/src/platform/commands/supervisor.js'));
afterAll(() => link[Symbol.dispose]());

export function layer(scope: SettingsScope, content: unknown, isTrusted = true): SettingsLayer {
  const source = `${scope}.json`;
  return { scope, source, base: '/', isTrusted, read: (schema) => parseOrExplain(schema, content, source) };
}

const call = { tool_name: 'Bash', tool_input: { command: 'ls' }, tool_use_id: 'toolu_1' };
const ending = { stop_hook_active: false, last_assistant_message: 'Done.' };

const FIELDS = {
  SessionStart: { source: 'startup' },
  UserPromptSubmit: { prompt: 'Go.' },
  PreToolUse: call,
  PermissionRequest: call,
  PostToolUse: { ...call, tool_response: 'a.txt' },
  PostToolUseFailure: { ...call, error: 'No.' },
  PreCompact: { trigger: 'auto', custom_instructions: null },
  Stop: ending,
  SubagentStop: { ...ending, agent_id: 'a', agent_type: 'Explore' },
  Notification: { notification_type: 'permission_prompt', message: 'May I?' },
  SessionEnd: { reason: 'completed' },
};

export type Name = keyof typeof FIELDS;

/** A shell command that prints `output` as JSON. */
export const prints = (output: object) => `echo '${JSON.stringify(output)}'`;

export const specific = (hookEventName: Name, fields: object) =>
  prints({ hookSpecificOutput: { hookEventName, ...fields } });

/** A workspace with `handlers` for one event. A string stands for a command hook. */
export function bench(name: Name, ...handlers: (string | object)[]) {
  const folder = scratch();
  const store = new SessionStore({ home: scratch().dir }, 'test');
  const commands = new Commands(store, link, async () => ({ PATH: process.env.PATH }));
  afterTest(() => commands.endAll());
  const declared = handlers.map((handler) => ({
    type: 'command',
    timeout: 30,
    ...(typeof handler === 'string' ? { command: handler } : handler),
  }));
  const { hooks } = hooksOf([layer('user', { hooks: { [name]: [{ hooks: declared }] } })]);
  const audit: HookRecord[] = [];
  const context: HookContext = {
    key: 'k',
    sessionId: 'test',
    transcriptPath: '/transcript',
    cwd: folder.dir,
    root: folder.dir,
    permissionMode: 'default',
    commands,
    store,
    env: {},
    knownSecrets: async () => [],
    signal: new AbortController().signal,
    meetsCondition: async () => true,
    audit: (record) => void audit.push(record),
  };
  const event = { hook_event_name: name, ...FIELDS[name] } as HookEvent;
  const fire = (more: Partial<HookContext> = {}) => fireHooks(hooks, event, { ...context, ...more });
  return { folder, context, audit, fire };
}
