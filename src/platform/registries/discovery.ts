import path from 'node:path';
import type { Environment } from '../../core/environment';
import { tryOrUndefined } from '../../core/errors';
import { contains, trace } from '../files/paths';
import { folderOf, webUrl } from '../proxy/egress';
import { CARGO_TOML, cargoRegistriesIn, findCargo } from './cargo';
import { configFileText, textsAt, valuesAt } from './config-formats';
import { Findings, type NamedRegistry, type PackageTool, type ProjectRegistries } from './findings';
import { findGo } from './go';
import { findJava, findMaven, MAVEN_XML, mavenRepositoriesIn } from './jvm';
import { findNpm, NPMRC, npmRegistriesIn, tokenVariablesIn, YARNRC, YARNRC_YML, yarnRegistriesIn } from './npm';
import { findPython, UV_TOML, uvIndexesIn } from './python';

/** How to read the user's configuration again for each command. It is stored, and holds no credential. */
export interface ToolConfig {
  readonly userHome: string;
  /** Those that were there when the session started. Commands cannot change them, but might create others. */
  readonly files: readonly string[];
  /** Those of `files` that the user has shown or hidden on purpose, which get no copy. */
  readonly exempt: readonly string[];
  readonly project: ProjectRegistries;
  /** Holds the copies and the certificates. Commands can read it. */
  readonly folder: string;
}

/** A child goes by the files and the project that its parent began with, since commands may have written others. */
export type InheritedTools = Pick<ToolConfig, 'files' | 'project'>;

interface RegistryRequest extends Pick<ToolConfig, 'userHome' | 'folder'> {
  readonly root: string;
  /** Whether the workspace's own files may name registries. */
  readonly isTrusted?: boolean | undefined;
  /** With the user's secrets. */
  readonly env: Environment;
  readonly toolConfig?: InheritedTools | undefined;
  readonly allowRead: readonly string[];
  readonly denyRead: readonly string[];
}

export const CA_VARIABLES = [
  'SSL_CERT_FILE',
  'REQUESTS_CA_BUNDLE',
  'CURL_CA_BUNDLE',
  'GIT_SSL_CAINFO',
  'PIP_CERT',
  'CARGO_HTTP_CAINFO',
];

/** What a sandbox is to keep of the user's configuration, and the files of it that are to be hidden. */
export function registriesFor(request: RegistryRequest): {
  registries: string[];
  toolConfig: ToolConfig;
  hidden: string[];
  notices: string[];
} {
  const { userHome, folder, env, toolConfig: inherited, allowRead, denyRead } = request;
  const project = inherited?.project ?? projectAt(request.root, request.isTrusted);
  const found = discover(userHome, env, project, inherited?.files);
  const denied = denyRead.map((file) => trace(file).target);
  const exempt = found.files.filter(
    (file) => allowRead.includes(file) || denied.some((other) => contains(other, trace(file).target)),
  );
  const copies = found.copies.filter((copy) => !exempt.includes(copy.path));
  return {
    registries: originsOf(found),
    toolConfig: { userHome, folder, project, exempt, files: found.files },
    hidden: copies.map((copy) => copy.path),
    notices: copies
      .filter(({ text }) => text === undefined)
      .map((copy) => `The sandbox hides ${copy.path} and opens none of its registries, because it is malformed.`),
  };
}

/** Reads the configuration of the user's package tools. It starts no program. `env` has the user's secrets. */
export function discover(
  userHome: string,
  env: Environment,
  project: ProjectRegistries,
  only?: readonly string[],
): Findings {
  const found = new Findings(userHome, env, only);
  for (const find of [findNpm, findPython, findCargo, findMaven, findJava, findGo]) find(found, project);
  found.registries.push(...project.registries);
  for (const name of [...CA_VARIABLES, 'NODE_EXTRA_CA_CERTS']) found.trust(env[name]);
  for (const folder of env.SSL_CERT_DIR?.split(path.delimiter) ?? []) found.trust(folder);
  found.hideLogins(/_proxy$/i);
  return found;
}

export function originsOf({ registries }: Findings): string[] {
  return [...new Set(registries.map(({ url }) => new URL(url).origin))];
}

const cargo = (text: string): string[] => cargoRegistriesIn(CARGO_TOML.parse(text));

const FILES: readonly (readonly [file: string, tool: PackageTool, urlsIn: (text: string) => string[]])[] = [
  ['.npmrc', 'npm', (text) => npmRegistriesIn(NPMRC.parse(text))],
  ['.yarnrc', 'npm', (text) => npmRegistriesIn(YARNRC.parse(text))],
  ['.yarnrc.yml', 'npm', (text) => yarnRegistriesIn(YARNRC_YML.parse(text))],
  ['requirements.txt', 'python', indexesInRequirements],
  ['uv.toml', 'python', (text) => uvIndexesIn(UV_TOML.parse(text))],
  ['pyproject.toml', 'python', indexesInPyproject],
  ['.cargo/config.toml', 'cargo', cargo],
  ['.cargo/config', 'cargo', cargo],
  ['pom.xml', 'maven', repositoriesInPom],
];

/** Each file that names registries, with them. */
export function registriesNamedIn(root: string): { file: string; registries: NamedRegistry[] }[] {
  return FILES.flatMap(([file, tool, urlsIn]) => {
    const text = configFileText(path.join(root, file));
    const urls = (text?.includes('://') && tryOrUndefined(() => urlsIn(text))) || [];
    const folders = new Set(urls.flatMap((url) => webUrl(url) ?? []).map(folderOf));
    return folders.size > 0 ? [{ file, registries: [...folders].map((url) => ({ tool, url })) }] : [];
  });
}

export function projectAt(root: string, isTrusted = false): ProjectRegistries {
  return {
    isTrusted,
    registries: isTrusted ? registriesNamedIn(root).flatMap(({ registries }) => registries) : [],
    tokenVariables: tokenVariablesIn(NPMRC.parse(configFileText(path.join(root, '.npmrc')) ?? '')),
  };
}

function indexesInRequirements(text: string): string[] {
  const options = /^[ \t]*(?:-i|-f|--index-url|--extra-index-url|--find-links)[ \t=]*(\S+)/gm;
  return [...text.matchAll(options)].map(([, url = '']) => url);
}

function indexesInPyproject(text: string): string[] {
  const tools = valuesAt(UV_TOML.parse(text), 'tool');
  return [
    ...uvIndexesIn(valuesAt(tools, 'uv')),
    ...['poetry', 'pdm'].flatMap((name) => textsAt(tools, name, 'source', 'url')),
  ];
}

function repositoriesInPom(text: string): string[] {
  // A large POM is slow to parse, and most name none.
  if (!/repositories>/i.test(text)) return [];
  return textsAt(mavenRepositoriesIn(valuesAt(MAVEN_XML.parse(text), 'project')), 'url');
}
