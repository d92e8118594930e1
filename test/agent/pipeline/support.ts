import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { LONGHAUL } from '../../support/rig/program';
import { call } from '../../support/rig/script';
import { afterTest, until } from '../../support/scratch';

export const PROJECT = '.claude/settings.json';

/** A session without allow rules, in which a call waits for the user. */
export const ATTENDED = { allowedTools: [], approvalTimeout: '1h' };

export const write = (file_path: string, content = 'text') => call('Write', { file_path, content });
export const read = (file_path: string) => call('Read', { file_path });
export const project = (settings: object) => ({ [PROJECT]: JSON.stringify(settings) });

/** The part of a scenario that gives it these hooks. A string is a command, and an array starts with a matcher. */
export function hooked(hooks: Record<string, string | string[] | object>, more: object = {}, files: object = {}) {
  const groupOf = (hook) => {
    const [matcher, handler] = Array.isArray(hook) ? hook : ['', hook];
    return [{ matcher, hooks: [typeof handler === 'string' ? { type: 'command', command: handler } : handler] }];
  };
  const declared = Object.fromEntries(Object.entries(hooks).map(([event, hook]) => [event, groupOf(hook)]));
  return { trust: true, files: { ...project({ hooks: declared, ...more }), ...files } };
}

/** Shell code that prints a hook's answer. */
export const answers = (hookEventName: string, fields: object) =>
  `echo '${JSON.stringify({ hookSpecificOutput: { hookEventName, ...fields } })}'`;

export const eventsOf = ({ events }, type: string) => events.filter((event) => event.type === type);
export const noticesOf = (session) =>
  eventsOf(session, 'notice')
    .map(({ text }) => text)
    .join('\n');
export const decisionsOf = (session) =>
  eventsOf(session, 'permission').map(({ behaviour, by }) => `${behaviour} ${by}`);

/** The calls that wait, once there are `count` of them that were not `seen` before. */
export function waiting({ workflow }, count = 1, seen: { toolUseId: string }[] = []) {
  return until(`${count} waiting`, async () => {
    const { pendingApprovals } = await workflow.query('status');
    const fresh = pendingApprovals.filter(({ toolUseId }) => !seen.some((one) => one.toolUseId === toolUseId));
    return fresh.length === count && fresh;
  });
}

export const decide = ({ workflow }, { toolUseId }, decision: string, more: object = {}) =>
  workflow.signal('decide', { toolUseId, decision, ...more });

/** The command line on a real pseudo-terminal, which `script` provides. */
export function onTerminal(args: string[], options: { cwd: string; env: object }) {
  const words = [process.execPath, LONGHAUL, ...args];
  const line = words.map((word) => `'${word}'`).join(' ');
  const flags = process.platform === 'darwin' ? ['-q', '/dev/null', ...words] : ['-qec', line, '/dev/null'];
  const child = spawn('script', flags, options);
  afterTest(() => child.kill('SIGKILL'));
  let [screen, seen] = ['', 0];
  child.stdout.setEncoding('utf8').on('data', (text) => (screen += text));
  const closed = once(child, 'close');
  const sees = async (text: string) => {
    await until(`"${text}" on the screen`, () => screen.includes(text, seen));
    seen = screen.indexOf(text, seen) + text.length;
  };
  return {
    sees,
    reply: async (question: string, keys: string) => {
      await sees(question);
      child.stdin.write(keys);
    },
    ended: () => closed.then(([code]) => ({ code, screen })),
  };
}
