import { webUrl } from '../proxy/egress';
import type { ConfigFormat } from './config-formats';
import type { Findings } from './findings';

const GO_PROXY = 'https://proxy.golang.org/';
const GO_SUMS = 'https://sum.golang.org/';

/** What `go env -w` writes. */
const GO_ENV: ConfigFormat<Record<string, string>> = {
  parse: (text) =>
    Object.fromEntries([...text.matchAll(/^(\w+)=(.*)$/gm)].map(([, name = '', value = '']) => [name, value])),
  clean: (content) =>
    Object.entries(content)
      .map(([name, value]) => `${name}=${value}\n`)
      .join(''),
};

export function findGo(found: Findings): void {
  const { env } = found;
  const usual =
    process.platform === 'darwin' ? found.inHome('Library/Application Support/go/env') : found.inConfig('go/env');
  const file = found.read(found.absolute(env.GOENV) ?? usual, GO_ENV, { variable: 'GOENV' });
  found.hideLogins(/^GOPROXY$/);
  // The public proxy fetches from whatever host a request names, so it stays closed to those who do not use Go.
  const proxies = env.GOPROXY || file?.GOPROXY || (found.installationOf('go') && GO_PROXY);
  if (!proxies) return;
  const netrc = found.readNetrc();
  for (const url of proxies.split(/[,|]/)) found.registry('go', url, netrc(webUrl(url)));
  if (proxies.includes(new URL(GO_PROXY).host)) found.registry('go', GO_SUMS);
}
