import { variablesOf } from '../../agent/settings/variables';
import { messageOf, UserError } from '../../core/errors';
import { findServers } from '../../engines/mcp/config';
import { expandVariables, type RemoteEntry } from '../../engines/mcp/entry';
import { urlOf } from '../../engines/mcp/http';
import { logIn } from '../../engines/mcp/login';
import { serverNameFor } from '../../engines/mcp/names';
import { LoginFile } from '../../engines/mcp/oauth';
import { Environments } from '../../platform/commands/environment';
import { longhaulHome } from '../../platform/configuration/variables';
import { print, say } from '../view/terminal';
import { loadWorkspace } from './workspace';

interface McpFlags {
  mcpConfig?: string[];
  pluginDir?: string[];
}

export async function login(name: string, flags: McpFlags): Promise<void> {
  const entry = await remoteEntry(name, flags);
  const show = (url: URL): void => say(`To log in to ${name}, open this in a browser on this machine:\n${url.href}`);
  await logIn(entry, longhaulHome(process.env), show).catch((error: unknown) => {
    const cause = error instanceof TypeError ? (error.cause ?? error) : error;
    throw new UserError(`The login to the MCP server ${name} failed: ${messageOf(cause)}`);
  });
  print(`Logged in to ${name}.`);
}

export async function logout(name: string, flags: McpFlags): Promise<void> {
  const wasThere = await new LoginFile(longhaulHome(process.env), urlOf(await remoteEntry(name, flags))).remove();
  print(wasThere ? `Logged out of ${name}.` : `There was no login to ${name}.`);
}

/** The entry as a session in this folder would see it, since its URL is what finds the login again. */
async function remoteEntry(name: string, { mcpConfig = [], pluginDir }: McpFlags): Promise<RemoteEntry> {
  const { home, places, layers } = await loadWorkspace({ pluginDir });
  const { found, notices } = await findServers(places, layers, mcpConfig);
  for (const notice of notices) say(notice);

  const server = found.find((candidate) => candidate.name === serverNameFor(name));
  if (!server) {
    const others = found.length > 0 ? `There are: ${found.map((other) => other.name).join(', ')}.` : 'There are none.';
    throw new UserError(`No MCP server is named ${name} here. ${others} --mcp-config adds those of a file.`);
  }
  const { entry, unset } = expandVariables(
    server.entry,
    await new Environments(home, process.env).forUsersPrograms(undefined, variablesOf(layers).variables),
  );
  if (entry.type === 'stdio') {
    throw new UserError(`The MCP server ${name} is a local program, and has no login. Give it credentials in "env".`);
  }
  for (const variable of unset) say(`\${${variable}} is not set, and stays as written.`);
  return entry;
}
