// Whether an install that was made for one version of the files serves another.
import path from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { isMap } from '../../core/parse';
import { jsonObjectIn } from './manifests';

/** What a file says of dependencies, in a form that can be compared. */
type DependencyReader = (text: string) => unknown;

const INSTALLS =
  /\b(?:npm (?:ci|i|install)|(?:pnpm|bun) (?:i|install)|(?:yarn|pip3?|poetry|pdm|pipenv|bundle|composer) install|uv (?:run|sync)|tox|nox)\b/;
const TOML_SECTION = /^\[[^\]\n]*(?:dependencies|dependency-groups|uv\.sources)[^\]\n]*\].*(?:\n(?!\[).*)*/gm;
const TOML_LIST = /^[\w-]*dependencies *= *\[(?:"[^"]*"|'[^']*'|#.*|[^\]"'#])*\]/gm;

const uncommentedLines: DependencyReader = (text) =>
  text.split('\n').flatMap((line) => line.replace(/(^|\s)#.*/, '').trim() || []);
const matchingKeys =
  (wanted: RegExp): DependencyReader =>
  (text) =>
    Object.fromEntries(Object.entries(jsonObjectIn(text) ?? {}).filter(([key]) => wanted.test(key)));

const READERS: [RegExp, DependencyReader][] = [
  // A workspace's package is linked under its name.
  [/^package\.json$/, matchingKeys(/^(name|overrides|resolutions|pnpm)$|dependencies$/i)],
  [/^(package-lock|npm-shrinkwrap)\.json$/, installedPackages],
  [/^composer\.json$/, matchingKeys(/^require/)],
  [
    /^pyproject\.toml$/,
    (text) => uncommentedLines([TOML_SECTION, TOML_LIST].flatMap((part) => text.match(part) ?? []).join('\n')),
  ],
  [
    /^(pnpm-lock\.yaml|(yarn|bun|poetry|uv|pdm|composer)\.lock|(Pipfile|Gemfile)(\.lock)?|requirements.*\.txt)$/,
    uncommentedLines,
  ],
];

export async function changesDependencies(
  file: string,
  read: (side: 'before' | 'after') => Promise<Buffer | undefined>,
): Promise<boolean> {
  const [, reader] = READERS.find(([name]) => name.test(path.basename(file))) ?? [];
  if (!reader) return false;
  const [before, after] = [await read('before'), await read('after')];
  return !isDeepStrictEqual(reader(before?.toString() ?? ''), reader(after?.toString() ?? ''));
}

/** Whether a command brings the install up to date by itself. */
export function installsDependencies(command: string): boolean {
  return INSTALLS.test(command);
}

/** The lock file also repeats the versions of the project's own packages. */
function installedPackages(text: string): unknown {
  const { packages, dependencies } = jsonObjectIn(text) ?? {};
  if (!isMap(packages)) return dependencies;
  return Object.fromEntries(Object.entries(packages).filter(([folder]) => folder.includes('node_modules/')));
}
