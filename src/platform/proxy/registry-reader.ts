import type http from 'node:http';
import { Readable } from 'node:stream';
import { addressOf, type Domains, isNamed } from './destinations';
import { type Credential, decoded, folderOf, PLACEHOLDER, type RegistryLayout, webUrl } from './egress';
import type { Outbound, OutboundRequest, ProxyResponse, Route } from './outbound';

const MAX_REDIRECTS = 5;
const MAX_READ_BYTES = 65_536;
/** A shorter secret would be found in headers that have nothing to do with it. */
const MIN_ECHO_CHARS = 6;
/** Any other header might give a request another method or path. */
const READING_HEADERS =
  /^(accept(-\w+)?|cache-control|pragma|if-[\w-]+|range|user-agent|(npm|pacote)-[\w-]+|(cargo|git)-protocol|content-(type|encoding|length))$/;

/** Reads from registries for commands, with credentials that they never see. */
export class RegistryReader {
  /** By the URL of a Cargo index, where it says that its crates are. */
  private readonly downloads = new Map<string, string>();

  constructor(
    private readonly outbound: Outbound,
    private readonly domains: Domains,
  ) {}

  async read(request: OutboundRequest): Promise<ProxyResponse> {
    const { method, url } = request;
    const { credentials } = this.outbound.egress;
    const credential = credentialFor(method, url, credentials) ?? credentialFor(method, url, await this.forCrates(url));
    const body = method === 'POST' ? request.body : undefined;
    const own = only(request.headers, (name, value) =>
      name === 'authorization'
        ? !holdsPlaceholder(value)
        : body !== undefined || !/^(content-length|transfer-encoding)$/.test(name),
    );
    const plain = only(own, (name) => READING_HEADERS.test(name));
    const headers = credential ? { ...plain, ...credential.headers } : own;
    const first = await this.outbound.send({ ...request, headers, body }, this.routeFor(url));
    // A server that is more than a registry may have pages that redirect wherever they are told to.
    const isPackage = credential !== undefined || !credentials.some((other) => other.url.startsWith(`${url.origin}/`));
    const answer = body || !isPackage ? first : await this.followed(first, { ...request, headers: plain, body });
    return credential ? withoutEchoes(answer, secretsOf(credential)) : answer;
  }

  /**
   * Registries keep their files on hosts of which no configuration knows. The proxy fetches from those itself, with no
   * credential, so that they need not be opened to commands.
   */
  private async followed(first: ProxyResponse, request: OutboundRequest): Promise<ProxyResponse> {
    const domains = { ...this.domains, allowedDomains: [...this.domains.allowedDomains, '*'] };
    let [answer, url] = [first, request.url];
    for (let hop = 0; hop < MAX_REDIRECTS; hop++) {
      const { location = '' } = answer.headers;
      const isRedirect = [301, 302, 303, 307, 308].includes(answer.status) && URL.canParse(location, url.href);
      const next = isRedirect ? webUrl(new URL(location, url).href) : undefined;
      if (!next) break;
      answer.headers.location = next.href;
      if (isNamed(addressOf(next), this.domains)) break;
      answer.body.resume();
      url = next;
      answer = await this.outbound.send({ ...request, url }, { domains, registry: request.url.origin });
    }
    return answer;
  }

  /** Cargo keeps an index's `config.json`, so the proxy may never see it pass, and asks for it itself. */
  private async forCrates({ origin }: URL): Promise<Credential[]> {
    const { credentials } = this.outbound.egress;
    const indexes = credentials.filter(({ layout, url }) => layout === 'cargo' && url.startsWith(`${origin}/`));
    const found: Credential[] = [];
    for (const { url: index, headers } of indexes) {
      if (!this.downloads.has(index)) {
        const url = new URL('config.json', index);
        const { body } = await this.outbound.send({ method: 'GET', url, headers }, this.routeFor(url));
        const [, start = '', template] = /"dl"\s*:\s*"([^"{]*)(\{)?/.exec((await startOf(body)).toString()) ?? [];
        const folder = webUrl(start.replaceAll('\\/', '/'));
        if (folder) this.downloads.set(index, folderOf(template ? new URL('.', folder) : folder));
      }
      const url = this.downloads.get(index);
      if (url?.startsWith(`${origin}/`)) found.push({ url, layout: 'crates', headers });
    }
    return found;
  }

  private routeFor({ origin }: URL): Route {
    return { domains: this.domains, registry: origin, keepsAlive: true };
  }
}

/** A cookie is as good as the token that earned it, and a server may quote the token when it turns it down. */
async function withoutEchoes(answer: ProxyResponse, secrets: readonly string[]): Promise<ProxyResponse> {
  const { status, body } = answer;
  const isSafe = (text: string): boolean =>
    !secrets.some((secret) => secret.length >= MIN_ECHO_CHARS && text.includes(secret));
  const headers = only(answer.headers, (name, value) => name !== 'set-cookie' && isSafe(value));
  if (status < 400) return { status, headers, body };
  const start = await startOf(body);
  const kept = !headers['content-encoding'] && isSafe(start.toString()) ? [start] : [];
  const unsized = only(headers, (name) => !/^(content-(length|encoding)|transfer-encoding)$/.test(name));
  return { status, headers: unsized, body: Readable.from(kept) };
}

async function startOf(body: Readable): Promise<Buffer> {
  let start = Buffer.alloc(0);
  for await (const chunk of body as AsyncIterable<Buffer>) {
    start = Buffer.concat([start, chunk]);
    if (start.length >= MAX_READ_BYTES) break;
  }
  return start;
}

function only(
  headers: http.OutgoingHttpHeaders,
  keeps: (name: string, value: string) => boolean,
): http.OutgoingHttpHeaders {
  return Object.fromEntries(Object.entries(headers).filter(([name, value]) => keeps(name, String(value))));
}

function holdsPlaceholder(header: string): boolean {
  return (header + Buffer.from(header.replace(/^Basic /, ''), 'base64').toString()).includes(PLACEHOLDER);
}

// Which requests get a credential: those that read packages, and nothing else that the same server offers.

const NPM_NAME = String.raw`(@[^/]+/)?(?!-/)[^/@]+`;
const NPM_PATHS = [
  String.raw`(${NPM_NAME}(/(\d[^/]*|latest))?)?`,
  String.raw`(?!-/).+\.tgz`,
  // GitHub's tarballs.
  String.raw`download/@[^/]+/[^/]+/\d[^/]*/[\da-f]+`,
  String.raw`-/(ping|v1/search|package/.+/dist-tags|npm/v1/(keys|attestations/.+))`,
];
const PYTHON_FILE = /\.(whl|zip|egg|tgz|tar\.(gz|bz2|xz))(\.metadata)?$/;

/** Over the decoded path, from the credential's URL on. */
const PACKAGE_PATHS: Record<RegistryLayout, RegExp> = {
  npm: new RegExp(`^(${NPM_PATHS.join('|')})$`),
  npmTarballs: /.\/-\/.+\.tgz$/,
  python: new RegExp(String.raw`^([^/]+(/(index\.html)?)?)?$|${PYTHON_FILE.source}`),
  pythonFiles: PYTHON_FILE,
  // An index is sparse, or else a git repository.
  cargo: /^(config\.json|([12]|3\/[^/]|[^/]{2}\/[^/]{2})\/[^/]+|info\/refs|git-upload-pack)$/,
  crates: /(^|\/)[^/]+[/-]\d+\.\d+\.\d+[^/]*(\/download)?$|\.crate$/,
  maven: /\/maven-metadata\.xml[.\w]*$|^archetype-catalog\.xml|\/([^/]+)\/[^/]+\/\1-[^/]+$/,
  go: /\/@v\/[^/]+$|\/@latest$|^sumdb\//,
};

/** Servers differ in what these mean, so such a path might lead out of the registry. */
const AMBIGUOUS_PATH = /(^|\/)\.\.?(\/|$)|\/\/|[\\;%?#\p{Cc}]/u;
const READING_POSTS = /\/-\/npm\/v1\/security\/(advisories\/bulk|audits(\/quick)?)$|\/git-upload-pack$/;

export function isRead(method: string, url: URL): boolean {
  if (url.searchParams.has('_method')) return false;
  return method === 'GET' || method === 'HEAD' || (method === 'POST' && READING_POSTS.test(url.pathname));
}

/** Of those that cover the request, the one with the longest URL. */
export function credentialFor(method: string, url: URL, credentials: readonly Credential[]): Credential | undefined {
  const path = decoded(url.pathname);
  if (!isRead(method, url) || AMBIGUOUS_PATH.test(path)) return undefined;
  const covers = ({ url: folder, layout }: Credential): boolean => {
    const { origin, pathname } = new URL(folder);
    const start = decoded(pathname);
    if (origin !== url.origin || !path.startsWith(start) || (method === 'POST' && layout !== 'cargo')) return false;
    return PACKAGE_PATHS[layout].test(path.slice(start.length));
  };
  return credentials.filter(covers).sort((a, b) => b.url.length - a.url.length)[0];
}

/** Each way in which a server might quote a credential back. */
function secretsOf({ headers }: Credential): string[] {
  return Object.values(headers).flatMap((header) => {
    const value = header.replace(/^(Basic|Bearer|token) +/i, '');
    const login = /^Basic /i.test(header) ? Buffer.from(value, 'base64').toString() : '';
    return [value, login.replace(/^[^:]*:(?=.)|:$/, '')].filter(Boolean);
  });
}
