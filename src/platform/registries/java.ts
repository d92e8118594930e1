// The JVM's system properties, by which Maven and Gradle learn of a proxy and of certificates.
import path from 'node:path';
import { JVM_OPTIONS, PLACEHOLDER } from '../proxy/egress';
import type { Findings, ConfigFormat } from './findings';

export const SECRET_PROPERTY =
  /password|passphrase|passwd|secret|token|credential|api.?key|sonar\.login|signing.*key$/i;

/** The sandbox sets these itself. */
const NETWORK_PROPERTY =
  /\b(javax\.net\.ssl\.trustStore\w*|https?\.(proxy(Host|Port|User|Password)|nonProxyHosts)|socksProxy(Host|Port))\b/;
const OPTION = /(["']?)-D([\w.]+)=("[^"]*"|'[^']*'|[^\s"']*)\1/g;

type Properties = Record<string, string>;

const GRADLE_PROPERTIES: ConfigFormat<Properties> = {
  parse: (text) =>
    Object.fromEntries(
      [...text.replace(/\\\n[ \t]*/g, '').matchAll(/^[ \t]*([^\s#!=:][^\s=:]*)[ \t]*[=:]?[ \t]*(.*)$/gm)].map(
        ([, key = '', value = '']) => [key, value],
      ),
    ),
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

export function javaProxy(host?: string, port?: string, user?: string, password = ''): string | undefined {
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
  const properties: Properties = Object.fromEntries([
    ...Object.entries(gradle).map(([key, value]) => [key.replace(/^systemProp\./, ''), value] as const),
    ...[...options.matchAll(OPTION)].map(
      ([, , key = '', value = '']) => [key, value.replace(/^["']|["']$/g, '')] as const,
    ),
  ]);
  const [http, https] = Object.entries({ http: '80', https: '443' }).map(([scheme, port]) => {
    const at = (key: string): string | undefined => properties[`${scheme}.proxy${key}`];
    return javaProxy(at('Host'), at('Port') ?? port, at('User'), at('Password'));
  });
  found.proxy('maven', { http, https, bypass: properties['http.nonProxyHosts'] });

  const installation = found.absolute(env.JAVA_HOME) ?? found.installationOf('java');
  for (const store of installation ? ['lib', 'jre/lib'] : [])
    found.trust(`${installation}/${store}/security/cacerts`, 'changeit');
  found.takeOverTrust(
    properties['javax.net.ssl.trustStore'],
    properties['javax.net.ssl.trustStorePassword'] ?? 'changeit',
  );
}
