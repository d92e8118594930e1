import type { Environment } from '../../settings/home';
import type { FolderGit } from './folder-git';

const LONGHAUL = { name: 'Longhaul', email: 'longhaul@localhost' };

export interface Config {
  all: Environment;
  /** From outside the repository, whose own config is rewritten by a `git config` in any of its worktrees. */
  personal: Environment;
  /** The keys that the repository sets. */
  localKeys: string[];
}

export async function readConfig(git: FolderGit): Promise<Config> {
  const listing = await git.text(['config', '--list', '--show-scope', '--null']);
  const all: Record<string, string> = {};
  const personal: Record<string, string> = {};
  const localKeys: string[] = [];
  for (const [, scope, key = '', value = 'true'] of listing.matchAll(/([^\0]+)\0([^\0\n]+)(?:\n([^\0]*))?\0/g)) {
    all[key] = value;
    if (scope === 'local' || scope === 'worktree') localKeys.push(key);
    else personal[key] = value;
  }
  return { all, personal, localKeys };
}

/** Git's own order of precedence, except that it would guess or refuse where this names Longhaul. */
export function identity({ all }: Config, env: Environment): Environment {
  const variables: Record<string, string> = {};
  for (const role of ['author', 'committer']) {
    for (const field of ['name', 'email'] as const) {
      const variable = `GIT_${role}_${field}`.toUpperCase();
      const given = env[variable] || all[`${role}.${field}`] || all[`user.${field}`];
      variables[variable] = given?.trim() || (field === 'email' && env.EMAIL) || LONGHAUL[field];
    }
  }
  return variables;
}

/** All that Longhaul takes from the user's config. None of it can name a program. */
export function carriedOver({ all, personal }: Config): Environment {
  return {
    'core.excludesFile': personal['core.excludesfile'],
    'core.autocrlf': personal['core.autocrlf'],
    'core.eol': personal['core.eol'],
    'core.sharedRepository': all['core.sharedrepository'],
    // The journal names commits, so they must survive a power cut as it does.
    'core.fsync': 'objects,reference',
    'core.fsyncMethod': 'batch',
  };
}

/** Settings that turn off each filter program that the repository names. */
export function withoutFilters({ localKeys }: Config): Environment {
  const drivers = localKeys.flatMap((key) => /^filter\..*\./.exec(key) ?? []);
  return Object.fromEntries(
    drivers.flatMap((driver) => ['clean', 'process', 'required'].map((key) => [driver + key, ''])),
  );
}
