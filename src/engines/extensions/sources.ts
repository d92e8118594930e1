import path from 'node:path';
import type { Scope } from '../../platform/configuration/layer';
import { realPath } from '../../platform/files/real-paths';
import type { Places } from './definitions';

export const TRUST_IT = 'Run `longhaul trust` if you trust this workspace.';

/** One `.claude` folder, and whose it is. */
export interface Source {
  readonly scope: Scope;
  readonly folder: string;
  /** The untrusted workspace that it is in. A link out of that could put any file of the user's into the prompt. */
  readonly confinedTo?: string;
}

export function projectSource({ root, isTrusted }: Places): Source {
  return { scope: 'project', folder: path.join(root, '.claude'), confinedTo: isTrusted ? undefined : root };
}

export async function sourcesIn(places: Places): Promise<{ managed: Source; user?: Source; project?: Source }> {
  const managed: Source = { scope: 'managed', folder: path.join(places.managedFolder, '.claude') };
  if (places.isBare) return { managed };
  const user: Source = { scope: 'user', folder: path.join(places.userHome, '.claude') };
  const project = projectSource(places);
  // In the home folder, what looks like the project's is the user's own.
  const isAtHome = (await realPath(project.folder)) === (await realPath(user.folder));
  return isAtHome ? { managed, user } : { managed, user, project };
}
