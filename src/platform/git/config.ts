import type { Environment } from '../../core/environment';
import type { Git } from './git';

const LONGHAUL = { name: 'Longhaul', email: 'longhaul@localhost' };

/** The programs that LFS runs, whoever has set up its filter. */
export const LFS_PROGRAMS = /^lfs\.(extension|customtransfer)\./;

export interface ConfigEntry {
  readonly scope: string;
  readonly key: string;
  readonly value: string;
}

export interface Config {
  /** In the order in which git reads them. */
  readonly entries: readonly ConfigEntry[];
  /** The value that counts for each key. */
  readonly all: Environment;
}

export async function readConfig(git: Git): Promise<Config> {
  const listing = await git.text(['config', '--list', '--show-scope', '--null']);
  const entries = [...listing.matchAll(/([^\0]+)\0([^\0\n]+)(?:\n([^\0]*))?\0/g)]
    .map(([, scope = '', key = '', value = 'true']) => ({ scope, key, value }))
    // `Git` itself sets these two for every command.
    .filter(({ scope, key }) => scope !== 'command' || !['core.hookspath', 'core.fsmonitor'].includes(key));
  return { entries, all: Object.fromEntries(entries.map(({ key, value }) => [key, value])) };
}

export const isLocal = ({ scope }: ConfigEntry): boolean => scope === 'local' || scope === 'worktree';

export const isTrue = (value: string | undefined): boolean => /^(true|yes|on|1)$/i.test(value ?? '');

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

/** Settings that turn off each filter program that the repository names. */
export function withoutFilters({ entries }: Config): Environment {
  const drivers = entries
    .filter(isLocal)
    .flatMap(({ key }) => (LFS_PROGRAMS.test(key) ? ['filter.lfs.'] : (/^filter\..*\./s.exec(key) ?? [])));
  return Object.fromEntries(
    drivers.flatMap((driver) => ['clean', 'process', 'required'].map((key) => [driver + key, ''])),
  );
}

/** The text of a config file. */
export function configText(entries: readonly (readonly [key: string, value: string])[]): string {
  const quoted = (text: string): string => `"${text.replace(/["\\]/g, '\\$&').replaceAll('\n', '\\n')}"`;
  return entries
    .map(([key, value]) => {
      const [, section, subsection, name] = /^([^.]+)(?:\.(.*))?\.([^.]+)$/.exec(key) ?? [];
      return `[${section}${subsection === undefined ? '' : ` ${quoted(subsection)}`}]\n\t${name} = ${quoted(value)}\n`;
    })
    .join('');
}
