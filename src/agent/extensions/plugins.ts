// What a session's plugins need of it, besides their skills, agents, hooks and servers.
import fs from 'node:fs/promises';
import path from 'node:path';
import type { Environment } from '../../core/environment';
import type { ConfigLocations, Plugin } from '../../engines/extensions/definitions';
import { isFolder } from '../../platform/files/file-programs';
import { contains } from '../../platform/files/paths';

/** Those whose hooks run. Where trust has lapsed, that may be all that is left of one. */
function running({ plugins = [] }: ConfigLocations): Plugin[] {
  return plugins.filter(({ isTrusted, hasTrustedHooks }) => isTrusted || hasTrustedHooks);
}

export function pluginFoldersOf(places: ConfigLocations): string[] {
  return running(places).map(({ root }) => root);
}

/** Makes the folders in which hooks and servers keep their data. Returns the variables that commands need, if any. */
export async function preparePlugins(
  places: ConfigLocations,
  environment: () => Promise<Environment>,
  notify: (text: string) => void,
): Promise<Record<string, string> | undefined> {
  const programs: string[] = [];
  for (const { name, root, variables, isTrusted } of running(places)) {
    const { CLAUDE_PLUGIN_DATA: data } = variables;
    if (data) await fs.mkdir(data, { recursive: true, mode: 0o700 });
    const bin = path.join(root, 'bin');
    if (isTrusted && (await isFolder(bin))) programs.push(bin);
    if (contains(root, places.root)) {
      notify(
        `This workspace lies in the plugin ${name}, whose files are protected, so each change needs your approval. To work on the plugin, load a copy of it.`,
      );
    }
  }
  if (programs.length === 0) return undefined;
  // They come last, so that no plugin takes the place of a program that a permission rule names.
  const { PATH } = await environment();
  return { PATH: [PATH, ...programs].filter(Boolean).join(path.delimiter) };
}
