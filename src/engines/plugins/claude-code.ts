// What Claude Code has installed. Its files are only read, and their format is not documented.
import path from 'node:path';
import { z } from 'zod';
import type { Environment } from '../../core/environment';
import { openJsonFile } from '../../platform/configuration/json-file';
import { contains, realPath } from '../../platform/files/paths';
import type { ConfigLocations } from '../extensions/definitions';
import type { AddedMarketplace } from './plugin-store';

const installSchema = z.object({
  installPath: z.string(),
  projectPath: z.string().optional(),
});

/** Its first format had one install for each id, not a list. */
const installsSchema = z.object({
  plugins: z.record(z.string(), z.union([z.array(installSchema), installSchema]).catch([])).default({}),
});

const knownSchema = z.record(z.string(), z.object({ installLocation: z.string() }).optional().catch(undefined));

export function claudeCodesFolder(userHome: string, env: Environment): string {
  return path.resolve(env.CLAUDE_CODE_PLUGIN_CACHE_DIR || path.join(userHome, '.claude', 'plugins'));
}

/** The install for this workspace, or else the one for every workspace. */
export async function installedByClaudeCode(
  folder: string,
  id: string,
  { root }: Pick<ConfigLocations, 'root'>,
): Promise<string | undefined> {
  const read = await openJsonFile(path.join(folder, 'installed_plugins.json'));
  const installs = [read?.(installsSchema).plugins[id] ?? []].flat();
  const projects = await Promise.all(installs.map(async ({ projectPath }) => projectPath && realPath(projectPath)));
  const install =
    installs[projects.findIndex((one) => one && contains(one, root))] ?? installs[projects.indexOf(undefined)];
  return install && path.resolve(folder, install.installPath);
}

export async function marketplacesOfClaudeCode(folder: string): Promise<AddedMarketplace[]> {
  const read = await openJsonFile(path.join(folder, 'known_marketplaces.json'));
  return Object.entries(read?.(knownSchema) ?? {}).flatMap(([name, known]) =>
    known ? { name, folder: path.resolve(folder, known.installLocation) } : [],
  );
}
