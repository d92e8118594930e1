// Paths that no allow rule opens.

import path from 'node:path';
import { below, contains, realPath } from '../../platform/files/paths';
import { ownFolders } from '../../platform/git/checkout-folders';

export interface Protection {
  readonly root: string;
  /** LONGHAUL_HOME. */
  readonly home: string;
  /** The stored outputs that the conversation may point to: the session's, and those of any that it branched from. */
  readonly outputFolders: readonly string[];
  /** The folders of the session's plugins, which may be read wherever they are. They are among the vital paths. */
  readonly pluginFolders?: readonly string[];
  /** Where the vital files of the workspace and of the user really are, which may be under another name. */
  readonly vitalPaths: readonly string[];
}

/** These decide what the user's shell, git or the next session runs, so not even bypassPermissions opens them. */
const VITAL = `.git .gitconfig .config/git .claude .claude.json .mcp.json .bashrc .bash_profile .bash_login .bash_logout
  .bash_aliases .profile .zshrc .zshenv .zprofile .zlogin .zlogout .kshrc .cshrc .tcshrc .config/fish`.split(/\s+/);
/** Other tools run what these say. */
const TOOLING = `.gitmodules .envrc .vscode .idea .husky .cargo .devcontainer .devcontainer.json .yarn .yarnrc
  .yarnrc.yml .pnp.cjs .pnpmfile.cjs .npmrc bunfig.toml .mvn .ripgreprc .pre-commit-config.yaml lefthook.yml
  lefthook.yaml .lefthook.yml .lefthook.yaml .bazelrc .bazelversion .bazeliskrc gradle-wrapper.properties
  maven-wrapper.properties`.split(/\s+/);
/** The worker's holds its credentials. */
const PROCESS_ENVIRONMENT = /^\/proc\/.+\/environ$/;

export async function vitalPathsOf(folders: readonly string[], files: readonly string[]): Promise<string[]> {
  const named = folders.flatMap((folder) => VITAL.map((name) => path.join(folder, name)));
  return [...new Set(await Promise.all([...named, ...files].map(realPath)))];
}

/** Whether `file` is Longhaul's own, and so closed to this `use` in every mode. */
export function isOwnState(
  { root, home, outputFolders, pluginFolders }: Protection,
  file: string,
  use: 'read' | 'edit',
): boolean {
  if (PROCESS_ENVIRONMENT.test(file)) return true;
  if (outputFolders.some((folder) => contains(folder, file))) return use === 'edit';
  if (use === 'read' && pluginFolders?.some((folder) => contains(folder, file) && below(home, folder))) return false;
  if (isCheckout(home, root) && contains(root, file)) return false;
  return ownFolders(home).some((folder) => contains(folder.toLowerCase(), file.toLowerCase()));
}

function isCheckout(home: string, root: string): boolean {
  return ownFolders(home).some((folder) => below(folder, root));
}

/** Names are compared without case, as some file systems do. */
export function protectionOf({ root, home, vitalPaths }: Protection, file: string): 'vital' | 'tooling' | undefined {
  const own = isCheckout(home, root) ? below(root, file) : undefined;
  const name = `/${own ?? file}/`.toLowerCase().replaceAll(/\/\.claude\/worktrees(?=\/[^/])/g, '');
  const hasAny = (names: readonly string[]): boolean => names.some((one) => name.includes(`/${one}/`));
  const isUnderAlias = (vital: string): boolean =>
    contains(vital, file) && !VITAL.some((one) => vital.endsWith(`/${one}`));
  if (hasAny(VITAL) || vitalPaths.some(isUnderAlias)) return 'vital';
  return hasAny(TOOLING) ? 'tooling' : undefined;
}
