// Opens a forge with the worker's token for it. A remote may name any host, so the host never decides which token it gets.
import { LRUCache } from 'lru-cache';
import type { Environment } from '../../core/environment';
import { UserError } from '../../core/errors';
import { headerIn, pick } from '../../platform/configuration/variables';
import type { Git } from '../../platform/git/git';
import { launch } from '../../platform/processes/program';
import { fetchIn } from '../../platform/proxy/fetch';
import { apiUrlOf, forgeRepositoryOf, GITHUB_COM, gitUrlOf, namedServer, SERVER_VARIABLES } from './address';
import { ForgeClient } from './client';
import { type Forge, type ForgeKind, type ForgeRepository, ForgeUnavailable } from './forge';
import { GitTransport } from './git-transport';
import { GiteaForge } from './gitea';
import { GitHubForge } from './github';
import { type Clock, RequestPacer } from './pacer';

const TOKEN_VARIABLES = { github: 'GITHUB_TOKEN', gitea: 'GITEA_TOKEN' } as const;
const LOOPBACK = /^(127(\.\d+){3}|localhost|\[::1\])$/;
/** Without the variables that hold tokens, some of which gh would give for any host. */
const FOR_GH = /^(PATH|HOME|GH_CONFIG_DIR|XDG_\w+|DBUS_SESSION_BUS_ADDRESS)$/;
const LOOK_UP_MS = 20_000;
const TOKEN_KEPT_MS = 300_000;
const MAX_SERVERS = 100;

const shared = new WeakMap<Environment, Forges>();

/** A worker has one, since rate limits hold for all that it does with a token. */
export function forgesOf(worker: Environment): Forges {
  const forges = shared.get(worker) ?? new Forges(worker);
  shared.set(worker, forges);
  return forges;
}

export class Forges {
  private readonly tokens = new LRUCache<string, string>({ max: MAX_SERVERS, ttl: TOKEN_KEPT_MS });
  private readonly pacers = new Map<string, RequestPacer>();
  private readonly replies = ForgeClient.newCache();

  constructor(
    private readonly env: Environment,
    private readonly clock?: Clock,
  ) {}

  async open(remoteUrl: string, kind?: ForgeKind): Promise<Forge> {
    const repository = forgeRepositoryOf(remoteUrl, kind, this.env);
    const { serverUrl } = repository;
    const token = await this.tokenFor(repository);
    const pacer = this.pacers.get(serverUrl) ?? new RequestPacer(repository.kind, this.clock);
    this.pacers.set(serverUrl, pacer);
    const client = new ForgeClient(repository, token, { pacer, replies: this.replies, fetch: fetchIn(this.env) });
    const transport = new GitTransport(gitUrlOf(repository), token);
    return new (repository.kind === 'github' ? GitHubForge : GiteaForge)(repository, client, transport);
  }

  /** For a clone that git's own credentials do not open. Undefined unless the worker has a token for its server. */
  async authorize(git: Git, url: string): Promise<Git | undefined> {
    for (const kind of ['gitea', 'github'] as const) {
      try {
        const repository = forgeRepositoryOf(url, kind, this.env);
        return new GitTransport(gitUrlOf(repository), await this.tokenFor(repository)).authorized(git, url);
      } catch (error) {
        if (!(error instanceof UserError || error instanceof ForgeUnavailable)) throw error;
      }
    }
    return undefined;
  }

  private async tokenFor(repository: ForgeRepository): Promise<string> {
    const { kind, serverUrl } = repository;
    const key = `${kind} ${serverUrl}`;
    const known = this.tokens.get(key);
    if (known) return known;
    const variable = TOKEN_VARIABLES[kind];
    const given = headerIn(this.env, variable);
    const token = given && (await this.isTokensServer(repository)) ? given : await this.tokenOfGh(repository);
    if (token) {
      this.tokens.set(key, token);
      return token;
    }
    const naming = `${SERVER_VARIABLES[kind]}=${serverUrl}`;
    const login = kind === 'github' ? ', or log in there with `gh auth login`' : '';
    throw new UserError(
      given
        ? `${variable} goes only to its own server, and nothing says that this is ${serverUrl}. If it is, set ${naming} for the worker${login}.`
        : `The worker has no token for ${serverUrl}. Set ${variable}${serverUrl === GITHUB_COM ? '' : ` and ${naming}`} where it starts${login}.`,
    );
  }

  /** Unless the user names it, that is github.com, or a Gitea on this machine. */
  private async isTokensServer(repository: ForgeRepository): Promise<boolean> {
    const { kind, serverUrl } = repository;
    const named = namedServer(kind, this.env);
    if (named !== undefined || kind === 'github') return serverUrl === (named ?? GITHUB_COM);
    if (!LOOPBACK.test(new URL(serverUrl).hostname)) return false;
    const init = { redirect: 'manual', signal: AbortSignal.timeout(LOOK_UP_MS) } as const;
    const response = await fetchIn(this.env)(`${apiUrlOf(repository)}/version`, init).catch(() => undefined);
    if (!response || response.status >= 500 || response.status === 429)
      throw new ForgeUnavailable(`${serverUrl} does not answer.`);
    // A Gitea that shows nothing to strangers says so.
    return /^\s*\{\s*"(version"|message":"Only signed in user)/.test(await response.text());
  }

  /** gh keeps a login for each host. */
  private async tokenOfGh({ kind, serverUrl }: ForgeRepository): Promise<string | undefined> {
    const { protocol, host, hostname } = new URL(serverUrl);
    if (kind !== 'github' || (protocol !== 'https:' && !LOOPBACK.test(hostname))) return undefined;
    const args = ['auth', 'token', `--hostname=${host}`];
    const invocation = { program: this.env.GH_PATH || 'gh', args, env: pick(this.env, FOR_GH) };
    const { status, output } = await launch(invocation, AbortSignal.timeout(LOOK_UP_MS));
    return status === 0 ? /^[!-~]+$/.exec(String(output).trim())?.[0] : undefined;
  }
}
