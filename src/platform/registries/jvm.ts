// Maven, Gradle, and the JVM's system properties, by which both learn of a proxy and of certificates.
import { createDecipheriv, createHash } from 'node:crypto';
import path from 'node:path';
import { XMLParser } from 'fast-xml-parser';
import { tryOrUndefined } from '../../core/errors';
import { basicAuth, JVM_OPTIONS, PLACEHOLDER } from '../proxy/egress';
import { type ConfigFormat, entriesAt, textAt, textsAt, valuesAt } from './config-formats';
import type { Findings } from './findings';

/** Gradle's plugins are here too, since a machine that needs no mirror for Maven needs none for Gradle. */
const CENTRAL = ['repo.maven.apache.org', 'repo1.maven.org', 'plugins.gradle.org', 'plugins-artifacts.gradle.org'];
const VARIABLE = /\$\{env\.(\w+)\}/g;
const COMMENT_OR_CDATA = /<!--.*?-->|(<!\[CDATA\[.*?\]\]>)/gs;

const withoutComments = (xml: string): string => xml.replace(COMMENT_OR_CDATA, '$1');

export const MAVEN_XML: ConfigFormat<unknown> = {
  parse: (text): unknown =>
    new XMLParser({ parseTagValue: false, htmlEntities: true, removeNSPrefix: true }).parse(
      withoutComments(text),
      true,
    ),
  clean: (_content, text) =>
    withoutComments(text)
      .replace(/^\s*<\?xml.*?\?>/s, '')
      .replace(/<((?:\w+:)?(?:servers|proxies))(?:\s[^>]*)?(?<!\/)>.*?<\/\1\s*>/gs, '')
      .replace(/<([\w.:-]+)>(?:[^<]|<!\[CDATA\[.*?\]\]>)*<\/\1>/gs, (element, name: string) =>
        SECRET_PROPERTY.test(name) ? `<${name}>${PLACEHOLDER}</${name}>` : element,
      ),
};

const SECURITY_XML: ConfigFormat<unknown> = { ...MAVEN_XML, clean: () => '<settingsSecurity/>' };

/** Of a POM or of settings, and of their profiles. */
export function mavenRepositoriesIn(content: unknown): unknown[] {
  const owners = [content, ...valuesAt(content, 'profiles', 'profile')];
  return [
    ...valuesAt(owners, 'repositories', 'repository'),
    ...valuesAt(owners, 'pluginRepositories', 'pluginRepository'),
  ];
}

/** A server's password goes only to the URL that the user's own settings give its id. */
export function findMaven(found: Findings): void {
  const { env } = found;
  const home = path.join(found.absolute(/-Duser\.home=(\S+)/.exec(env.MAVEN_OPTS ?? '')?.[1]) ?? found.userHome, '.m2');
  const [, named] = /(?:^|\s)(?:-s|--settings)[\s=]+(\S+)/.exec(env.MAVEN_ARGS ?? '') ?? [];
  const installation = found.installationOf('mvn') ?? found.absolute(env.MAVEN_HOME ?? env.M2_HOME);
  const files = [
    found.absolute(named),
    path.join(home, 'settings.xml'),
    installation && path.join(installation, 'conf/settings.xml'),
  ];
  const settings = files.flatMap((file) => valuesAt(found.read(file, MAVEN_XML), 'settings'));
  const security = found.read(path.join(home, 'settings-security.xml'), SECURITY_XML, { isHidden: true });
  const master = decrypted(textAt(security, 'settingsSecurity', 'master') ?? '', 'settings.security');

  const properties = new Map(entriesAt(settings, 'profiles', 'profile', 'properties').toReversed());
  const at = (from: unknown, key: string): string | undefined =>
    textAt(from, key)
      ?.replace(/\$\{([\w.-]+)\}/g, (all, name: string) => textAt(properties.get(name)) ?? all)
      .replace(VARIABLE, (_all, name: string) => env[name] ?? '');
  const secretAt = (from: unknown, key: string): string => {
    for (const [, name = ''] of textAt(from, key)?.matchAll(VARIABLE) ?? []) found.replace(name, PLACEHOLDER);
    return decrypted(at(from, key) ?? '', master);
  };
  const logins = valuesAt(settings, 'servers', 'server').map((server) => {
    const password = secretAt(server, 'password');
    const headers = password ? basicAuth(at(server, 'username') ?? '', password) : {};
    for (const header of valuesAt(server, 'configuration', 'httpHeaders', 'property'))
      headers[at(header, 'name') ?? ''] = secretAt(header, 'value');
    return { id: at(server, 'id'), headers: Object.keys(headers).length > 0 ? headers : undefined };
  });

  const mirrors = valuesAt(settings, 'mirrors', 'mirror').filter((mirror) => at(mirror, 'blocked') !== 'true');
  for (const repository of [...mirrors, ...mavenRepositoriesIn(settings)])
    found.registry('maven', at(repository, 'url'), logins.find(({ id }) => id === at(repository, 'id'))?.headers);
  if (!textsAt(mirrors, 'mirrorOf').some(coversCentral))
    for (const host of CENTRAL) found.registry('maven', `https://${host}/`);

  for (const proxy of valuesAt(settings, 'proxies', 'proxy')) {
    const password = secretAt(proxy, 'password');
    const url = javaProxy(at(proxy, 'host'), at(proxy, 'port') ?? '8080', at(proxy, 'username'), password);
    if (at(proxy, 'active') !== 'false')
      found.proxy('maven', { http: url, https: url, bypass: at(proxy, 'nonProxyHosts') });
  }
}

function coversCentral(mirrorOf: string): boolean {
  const names = mirrorOf.split(',').map((name) => name.trim());
  return !names.includes('!central') && names.some((name) => ['*', 'external:*', 'central'].includes(name));
}

/** Undoes `mvn --encrypt-password`. Any other text is the password itself. */
function decrypted(text: string, key: string): string {
  const bytes = Buffer.from(/(?<!\\)\{([\w+/=]+)\}/.exec(text)?.[1] ?? '', 'base64');
  const plain = tryOrUndefined(() => {
    const [salt, padding] = [bytes.subarray(0, 8), bytes.readUInt8(8)];
    const derived = createHash('sha256').update(key).update(salt).digest();
    const decipher = createDecipheriv('aes-128-cbc', derived.subarray(0, 16), derived.subarray(16));
    return Buffer.concat([decipher.update(bytes.subarray(9, bytes.length - padding)), decipher.final()]).toString();
  });
  return plain ?? text;
}

// The JVM's system properties, by which Maven and Gradle learn of a proxy and of certificates.

const SECRET_PROPERTY = /password|passphrase|passwd|secret|token|credential|api.?key|sonar\.login|signing.*key$/i;

/** The sandbox sets these itself. */
const NETWORK_PROPERTY =
  /\b(javax\.net\.ssl\.trustStore\w*|https?\.(proxy(Host|Port|User|Password)|nonProxyHosts)|socksProxy(Host|Port))\b/;
const OPTION = /(["']?)-D([\w.]+)=("[^"]*"|'[^']*'|[^\s"']*)\1/g;

type Properties = Record<string, string>;

const GRADLE_PROPERTIES: ConfigFormat<Properties> = {
  parse(text) {
    const lines = text.replace(/\\\n[ \t]*/g, '').matchAll(/^[ \t]*([^\s#!=:][^\s=:]*)[ \t]*[=:]?[ \t]*(.*)$/gm);
    return Object.fromEntries([...lines].map(([, key = '', value = '']) => [key, value]));
  },
  clean: (properties) =>
    Object.entries(properties)
      .filter(([key]) => !NETWORK_PROPERTY.test(key))
      .map(([key, value]) => `${key}=${SECRET_PROPERTY.test(key) ? PLACEHOLDER : withoutNetworkOptions(value)}\n`)
      .join(''),
};

const MAVENRC: ConfigFormat<string> = { parse: (text) => text, clean: (text) => withoutNetworkOptions(text) };

export function withoutNetworkOptions(options: string): string {
  return options.replace(OPTION, (option, _quote, key: string) => (NETWORK_PROPERTY.test(key) ? '' : option));
}

function javaProxy(host?: string, port?: string, user?: string, password = ''): string | undefined {
  const login = user ? `${encodeURIComponent(user)}:${encodeURIComponent(password)}@` : '';
  return host ? `http://${login}${host}:${port}` : undefined;
}

export function findJava(found: Findings): void {
  const { env } = found;
  const gradleHome = found.absolute(env.GRADLE_USER_HOME) ?? found.inHome('.gradle');
  const gradle = found.read(path.join(gradleHome, 'gradle.properties'), GRADLE_PROPERTIES) ?? {};
  const mavenrc = found.read(found.inHome('.mavenrc'), MAVENRC) ?? '';
  // It may drop what MAVEN_OPTS held.
  found.needsJavaToolOptions = mavenrc.includes('MAVEN_OPTS=');

  const options = [...JVM_OPTIONS.map((name) => env[name]), mavenrc].join(' ');
  const properties: Properties = {};
  for (const [key, value] of Object.entries(gradle)) properties[key.replace(/^systemProp\./, '')] = value;
  for (const [, , key = '', value = ''] of options.matchAll(OPTION))
    properties[key] = value.replace(/^["']|["']$/g, '');
  const [http, https] = Object.entries({ http: '80', https: '443' }).map(([scheme, port]) => {
    const at = (key: string): string | undefined => properties[`${scheme}.proxy${key}`];
    return javaProxy(at('Host'), at('Port') ?? port, at('User'), at('Password'));
  });
  found.proxy('maven', { http, https, bypass: properties['http.nonProxyHosts'] });

  const installation = found.absolute(env.JAVA_HOME) ?? found.installationOf('java');
  for (const lib of installation ? ['lib', 'jre/lib'] : [])
    found.trust(`${installation}/${lib}/security/cacerts`, 'changeit');
  const store = 'javax.net.ssl.trustStore';
  found.takeOverTrust(properties[store], properties[`${store}Password`] ?? 'changeit');
}
