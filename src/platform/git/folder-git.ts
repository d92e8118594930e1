import type { Git, UnboundGit } from './git';

export { configured } from './git';

export type FolderGit = Git;
export const FolderGit = function ({ git }: UnboundGit, folder: string): Git {
  return git.with({}, folder);
} as unknown as new (git: UnboundGit, folder: string) => Git;
