// Which requests get a credential: those that read packages, and nothing else that the same server offers.
import type { Credential, RegistryLayout } from './egress';
import { decoded } from './urls';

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
export function secretsOf({ headers }: Credential): string[] {
  return Object.values(headers).flatMap((header) => {
    const value = header.replace(/^(Basic|Bearer|token) +/i, '');
    const login = /^Basic /i.test(header) ? Buffer.from(value, 'base64').toString() : '';
    return [value, login.replace(/^[^:]*:(?=.)|:$/, '')].filter(Boolean);
  });
}
