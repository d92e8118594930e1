import path from 'node:path';
import { attempt } from '../../core/errors';
import { folderOf, webUrl } from '../proxy/urls';
import { CARGO_TOML, cargoRegistriesIn } from './cargo';
import { type NamedRegistry, type ProjectRegistries, textOf, type PackageTool } from './findings';
import { MAVEN_XML, mavenRepositoriesIn } from './maven';
import { NPMRC, npmRegistriesIn, tokenVariablesIn, YARNRC, YARNRC_YML, yarnRegistriesIn } from './npm';
import { UV_TOML, uvIndexesIn } from './python';
import { textsAt, valuesAt } from './tree';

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
    const text = textOf(path.join(root, file));
    const urls = (text?.includes('://') && attempt(() => urlsIn(text))) || [];
    const folders = new Set(urls.flatMap((url) => webUrl(url) ?? []).map(folderOf));
    return folders.size > 0 ? [{ file, registries: [...folders].map((url) => ({ tool, url })) }] : [];
  });
}

export function projectAt(root: string, isTrusted: boolean): ProjectRegistries {
  return {
    isTrusted,
    registries: isTrusted ? registriesNamedIn(root).flatMap(({ registries }) => registries) : [],
    tokenVariables: tokenVariablesIn(NPMRC.parse(textOf(path.join(root, '.npmrc')) ?? '')),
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
