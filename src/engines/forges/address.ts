// Which repository on which forge a git remote is.
import type { Environment } from '../../core/environment';
import { tryOrUndefined, UserError } from '../../core/errors';
import { oneLine } from '../../core/text';
import type { ForgeKind, ForgeRepository } from './forge';

export const GITHUB_COM = 'https://github.com';
const PUBLIC_FORGES: Readonly<Record<string, ForgeKind>> = {
  [GITHUB_COM]: 'github',
  'https://codeberg.org': 'gitea',
  'https://gitea.com': 'gitea',
};

export const SERVER_VARIABLES = { github: 'GITHUB_SERVER_URL', gitea: 'GITEA_SERVER_URL' } as const;
const SCP_LIKE = /^(?:[^@/:]+@)?(\[[\da-f:]+\]|[\w.-]+):(?!\/\/)\/?(.+)$/i;
const NAME = /^(?!\.\.?$)[\w.-]+$/;

/** Sends nothing. The `kind` is needed only for a server that is neither public nor named by a variable. */
export function forgeRepositoryOf(remoteUrl: string, kind: ForgeKind | undefined, env: Environment): ForgeRepository {
  const url = tryOrUndefined(() => new URL(remoteUrl.trim().replace(SCP_LIKE, 'ssh://$1/$2')));
  const parts = url?.pathname.split('/').filter(Boolean) ?? [];
  const [owner = '', last = ''] = parts.splice(-2);
  const name = last.replace(/\.git$/, '');
  if (!url?.hostname || !/^(https?|ssh|git|git\+ssh):$/.test(url.protocol) || !NAME.test(owner) || !NAME.test(name)) {
    throw new UserError(
      `${oneLine(remoteUrl.replace(/\/\/[^/]*@/, '//'), 300)} is not the URL of a repository on a forge, such as https://github.com/OWNER/NAME.git.`,
    );
  }

  const known = new Map(Object.entries(PUBLIC_FORGES));
  for (const one of ['github', 'gitea'] as const) {
    const named = namedServer(one, env);
    if (named) known.set(named, one);
  }
  // SSH says nothing of the scheme, port and sub-path of the web server.
  const host = url.hostname.toLowerCase().replace(/^(ssh|www)\.github\.com$/, 'github.com');
  const alike = [...known].findLast(([server, its]) => new URL(server).hostname === host && its === (kind ?? its));
  const isWeb = url.protocol.startsWith('http') && host !== 'github.com';
  const serverUrl = isWeb ? [url.origin, ...parts].join('/') : (alike?.[0] ?? `https://${host}`);

  const its = known.get(serverUrl) ?? kind;
  if (!its)
    throw new UserError(
      `Longhaul cannot tell which forge ${serverUrl} is. Set deliver.forge to github or gitea, or pass --forge to \`longhaul deliver\`.`,
    );
  if (kind && kind !== its) throw new UserError(`deliver.forge is ${kind}, but ${serverUrl} is ${its}.`);
  return { kind: its, serverUrl, owner, name };
}

/** The server that the user has said a token is for. */
export function namedServer(kind: ForgeKind, env: Environment): string | undefined {
  const text = env[SERVER_VARIABLES[kind]]?.trim();
  if (!text) return undefined;
  const url = tryOrUndefined(() => new URL(text.includes('://') ? text : `https://${text}`));
  if (!url || !/^https?:$/.test(url.protocol))
    throw new UserError(`${SERVER_VARIABLES[kind]} must be the address of a server, such as https://git.example.com.`);
  return url.origin + url.pathname.replace(/\/+$/, '');
}

export function apiUrlOf({ kind, serverUrl }: ForgeRepository): string {
  if (kind === 'gitea') return `${serverUrl}/api/v1`;
  const isHosted = serverUrl === GITHUB_COM || /^https:\/\/[\w-]+\.ghe\.com$/.test(serverUrl);
  return isHosted ? serverUrl.replace('//', '//api.') : `${serverUrl}/api/v3`;
}

export const webUrlOf = ({ serverUrl, owner, name }: ForgeRepository): string => `${serverUrl}/${owner}/${name}`;
export const gitUrlOf = (repository: ForgeRepository): string => `${webUrlOf(repository)}.git`;
