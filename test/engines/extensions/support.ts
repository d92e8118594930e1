import { once } from 'node:events';
import { createServer } from 'node:http';
import { stringify } from 'yaml';
import type { Rig } from '../../support/rig/rig';
import type { Asked } from '../../support/rig/script';
import { afterTest, scratch } from '../../support/scratch';

const markdown = (fields: object, body: string) => `---\n${stringify(fields)}---\n${body}\n`;

export const skillFile = (name: string, body: string, fields: object = {}) => ({
  [`.claude/skills/${name}/SKILL.md`]: markdown({ description: `About ${name}.`, ...fields }, body),
});

export const agentFile = (name: string, fields: object = {}, body = `You are the ${name}.`) => ({
  [`.claude/agents/${name}.md`]: markdown({ name, description: `About ${name}.`, ...fields }, body),
});

export const toolsOf = ({ body }: Asked) => body.tools.map(({ name }) => name);

export const timesIn = ({ shown }: Asked, words: string) => shown.split(words).length - 1;

/** An HTTP server on loopback, until the test ends. Returns its URL. */
export async function serve(handle) {
  const server = createServer(handle);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

/** Until the test ends, sessions are started by a user whose home folder has these files. */
export function homeWith({ env }: Rig, files: Record<string, string>) {
  const [home, { HOME }] = [scratch(files), env];
  Object.assign(env, { HOME: home.dir });
  afterTest(() => Object.assign(env, { HOME }));
  return home;
}
