import { basicAuth, type Credential } from '../proxy/egress';
import type { Findings, ConfigFormat } from './findings';

type Logins = ReadonlyMap<string, Credential['headers']>;

const NETRC: ConfigFormat<Logins> = {
  parse(text) {
    const entries = text.replace(/^\s*#.*$/gm, '').replace(/^\s*macdef\s.*(\n.+)*/gm, '');
    const words = [...entries.matchAll(/"((?:\\.|[^"\\])*)"|\S+/g)].map(
      ([word, quoted]) => quoted?.replace(/\\(.)/g, '$1') ?? word,
    );
    const machines: Record<string, string | undefined>[] = [];
    for (let word; (word = words.shift()) !== undefined;) {
      if (word === 'machine' || word === 'default') machines.unshift({});
      if (machines[0] && ['machine', 'login', 'password', 'account'].includes(word)) machines[0][word] = words.shift();
    }
    return new Map(
      machines.flatMap(({ machine, login = '', password }) =>
        machine && password ? [[machine.toLowerCase(), basicAuth(login, password)] as const] : [],
      ),
    );
  },
  clean: () => '',
};

/** Looks up the login for a URL. The `default` entry, which would go to any host, is not used. */
export function readNetrc(found: Findings): (url: URL | undefined) => Credential['headers'] | undefined {
  const [named, usual] = [found.absolute(found.env.NETRC), found.inHome('.netrc')].map((file) =>
    found.read(file, NETRC, { isHidden: true, variable: 'NETRC' }),
  );
  const logins = named ?? usual;
  return (url) => url && (logins?.get(url.host) ?? logins?.get(url.hostname));
}
