import fs from 'node:fs/promises';
import path from 'node:path';
import { ignoring } from '../../core/errors';
import { anyWordOf } from '../../core/text';
import { EXECUTABLE, SYMLINK } from '../../platform/git/commits';
import { jsonObjectIn, manifestRestorer } from './manifests';

/** A larger manifest is put back whole, since taking it apart could hold up the worker. */
const MAX_MANIFEST_CHARS = 500_000;

/** Installing and testing make these. */
const BY_PRODUCT = /(^|\/)(\.git|node_modules|__pycache__|\.(pytest|mypy|ruff)_cache|\.DS_Store)(\/|$)/;
const TEST_FOLDER = new RegExp(
  `(^|/)${anyWordOf(`[Tt]ests? specs? e2e cypress fixtures? test[-_]?(?:data|cases|utils|helpers|fixtures) testFixtures
    __(?:tests?|mocks|fixtures|snapshots|image_snapshots)__ (?:unit|integration|e2e|functional|acceptance|smoke)[-_]tests?
    (?:android|integration|common|jvm)Test [^/]+\\.\\w*Tests? step_definitions`)}/`,
);
/** Deeper in a package, folders of these names are as likely to hold its source. */
const TOP_FOLDER = new RegExp(
  `^(\\.\\./)*((packages|apps|crates)/[^/]+/)?${anyWordOf('checks? testing expected goldens? snapshots \\.husky \\.githooks')}/`,
);
/** A monorepo's package of shared settings. */
const TOOL = anyWordOf('typescript ts eslint jest vitest prettier');
const SETTINGS_FOLDER = new RegExp(`(^|/)(${TOOL}-?(config|presets?)|config-${TOOL})/`);
const TEST_FILE = new RegExp(
  anyWordOf(`[._-](?:tests?|spec|e2e|cy|test-d|unittest)\\.(?:[cm]?[jt]sx?|py|rb|go|rs|exs|php|dart|lua|sh|c|cc|cpp)$
    ^(?:test[_-].+|tests?)\\.(?:[cm]?[jt]sx?|py|rb|rs|php|lua|sh|c|cc|cpp|R)$
    [a-z\\d](?:Tests?|IT)\\.(?:java|kt|scala|groovy|cs|php|swift)$ \\.(?:snap|ambr|golden|bats|feature|t)$ \\.approved\\.`),
);
const SETTINGS_FILE = new RegExp(
  `^${anyWordOf(`
    ${anyWordOf('jest vitest playwright cypress karma wdio ava eslint oxlint prettier stylelint babel nyc')}\\.(?:[\\w-]+\\.)*(?:conf|config|setup|workspace|preset|shared|base)\\..+
    vite\\.config\\..+ setupTests\\..+ [tj]sconfig.*\\.json jasmine\\.json tslint\\.json biome\\.jsonc? turbo\\.json nx\\.json bunfig\\.toml
    \\.${anyWordOf('mocha eslint oxlint oxfmt prettier stylelint babel swc nyc c8 tap jshint npm yarn coverage pylint shellcheck bazel')}rc(?:\\..+)?
    \\.(?:eslint|prettier|stylelint|jshint|markdownlint|semgrep)ignore \\.markdownlint.* \\.yamllint.* \\.flowconfig \\.pnpmfile\\.cjs
    conftest\\.py (?:site|user)customize\\.py (?:pytest|unittest|noxfile)\\.py \\.?pytest\\.(?:ini|toml) tox\\.(?:ini|toml) \\.?mypy\\.ini \\.?ruff\\.toml
    \\.flake8 pylintrc pyrightconfig\\.json \\.pre-commit-config\\.yaml
    \\.lintstagedrc.* (?:lint-staged|commitlint)\\.config\\..+ \\.?lefthook\\.\\w+ (?:pre-commit|commit-msg)(?:\\.sh)?
    \\.rspec \\.rubocop.*\\.yml \\.golangci\\.\\w+ staticcheck\\.conf \\.?(?:clippy|rustfmt)\\.toml nextest\\.toml \\.clang-(?:tidy|format)
    (?:phpunit|phpcs|psalm)\\.xml(?:\\.dist)? phpstan.*\\.neon(?:\\.dist)? checkstyle.*\\.xml testng\\.xml junit-platform\\.properties
    analysis_options\\.yaml \\.swiftlint\\.yml \\.credo\\.exs .+\\.runsettings
    (?:GNUm|[Mm])akefile .+\\.mk \\.?[Jj]ustfile Taskfile\\.ya?ml Rakefile gradlew mvnw`)}$`,
);
const SETTINGS_PATH = /(^|\/)(\.cargo\/config(\.toml)?|\.mvn\/(maven|jvm)\.config)$/;

/** Ordinary source has such names too, so they count only with a further sign. */
const CHECK_WORD = new RegExp(
  `(^|[._:-])${anyWordOf('(?:run|type)?(?:checks?|tests?) verify validate lint ci smoke expected golden')}([._:-]|$)`,
  'i',
);
const RUNNER = /^run(ner|[-_]?all)?\./;
const CHECK_FOLDER = /(^|\/)(expected|goldens?|snapshots)\//;
const SHELL_SCRIPT = /\.(sh|bash|zsh|ps1|bat|cmd)$/;
const SCRIPT_FOLDER = /(?<!(^|\/)(src|lib|app)\/(.*\/)?)(^|(?<=\/))(scripts?|bin|tools|hack|\.?ci|\.github)\//;
const CI_SCRIPT = /^(\.\.\/)*\.?ci\/([^/.]+|[^/]+\.sh)$/;
const SETTINGS_FLAG = /^(-c|--(config(-file)?|rcfile|project|ignore-path))$/;

const RECIPE_FILES: [RegExp, string[]][] = [
  [/\bmake\b/, ['Makefile', 'makefile', 'GNUmakefile']],
  [/\bjust\b/, ['justfile', 'Justfile']],
];

export interface Original {
  readonly path: string;
  /** Left out: the file is put back as it was, or removed if it is new. */
  readonly content?: Buffer;
}

export interface ChangedCheckFiles {
  /** To put back. */
  readonly originals: Original[];
  /** Those that the job may change. */
  readonly edited: string[];
}

export type ReadVersion = (side: 'before' | 'after', file: string) => Promise<Buffer | undefined>;

export const wordsOf = (command: string): string[] => command.split(/[\s;&|()<>="'`]+/);

/** Whether a whole file, named from the check's working directory, belongs to the check. A manifest does only in part. */
export function isCheckFile(file: string, command: string): boolean {
  if (BY_PRODUCT.test(file)) return false;
  return isTestFile(file) || isCheckSetting(file, command);
}

export function isTestFile(file: string): boolean {
  return TEST_FOLDER.test(file) || TOP_FOLDER.test(file) || TEST_FILE.test(path.basename(file));
}

/** The settings of a tool, or a script that runs it. */
export function isCheckSetting(file: string, command: string): boolean {
  const name = path.basename(file);
  if ([SETTINGS_FOLDER, SETTINGS_PATH, CI_SCRIPT].some((place) => place.test(file)) || SETTINGS_FILE.test(name))
    return true;

  const hasCheckName = CHECK_WORD.test(name);
  if (hasCheckName && (SHELL_SCRIPT.test(name) || SCRIPT_FOLDER.test(file))) return true;
  if (!command.includes(path.parse(name).name)) return false;
  const words = wordsOf(command);
  const isLikely = hasCheckName || (RUNNER.test(name) && SCRIPT_FOLDER.test(file)) || CHECK_FOLDER.test(file);
  return words.some((word, i) => names(word, file) && (isLikely || SETTINGS_FLAG.test(words[i - 1] ?? '')));
}

/** Of the changed files, those of the check. */
export async function originalsOf(
  changed: readonly string[],
  read: ReadVersion,
  { command, mayEdit }: { command: string; mayEdit: (file: string) => boolean },
): Promise<ChangedCheckFiles> {
  const originals: Original[] = [];
  const edited: string[] = [];
  const commands = changed.length > 0 ? await withScripts(command, read) : command;
  for (const file of changed) {
    const original = isCheckFile(file, commands) ? { path: file } : await originalManifest(file, read);
    if (original && mayEdit(file)) edited.push(file);
    else if (original) originals.push(original);
  }
  return { originals, edited };
}

/** The command may have changed folder first, and may leave out an extension or name a Python module. */
function names(word: string, file: string): boolean {
  const stem = file.slice(0, file.length - path.extname(file).length);
  const named = path.normalize(word);
  return (
    (named.includes('.') && `/${file}`.endsWith(`/${named}`)) || [file, stem, stem.replaceAll('/', '.')].includes(named)
  );
}

/** `npm test` and `make` name a file by way of a script or a recipe. */
export async function withScripts(command: string, read: ReadVersion): Promise<string> {
  const scripts = await withPackageScripts(command, read);
  const recipes = RECIPE_FILES.filter(([program]) => program.test(scripts)).flatMap(([, files]) => files);
  const texts = await Promise.all(recipes.map(async (file) => (await read('before', file))?.toString() ?? ''));
  // The names of targets are not the names of files.
  return [scripts, ...texts.flatMap((text) => text.match(/^[ \t]+\S.*/gm) ?? [])].join(' ');
}

async function withPackageScripts(command: string, read: ReadVersion): Promise<string> {
  if (!/\b(npm|pnpm|yarn|bun)\b/.test(command)) return command;
  const scripts = jsonObjectIn((await read('before', 'package.json'))?.toString() ?? '')?.scripts;
  const words = command.split(/\s+/);
  const used = Object.entries(scripts ?? {}).filter(([name]) => CHECK_WORD.test(name) || words.includes(name));
  // The names of scripts are not the names of files.
  const others = words.filter((word) => !used.some(([name]) => name === word));
  return [...others, ...used.map(([, script]) => String(script))].join(' ');
}

export async function originalManifest(file: string, read: ReadVersion): Promise<Original | undefined> {
  const restore = manifestRestorer(file);
  if (!restore || BY_PRODUCT.test(file)) return undefined;
  const [before = '', after] = [(await read('before', file))?.toString(), (await read('after', file))?.toString()];
  if (Math.max(before.length, after?.length ?? 0) > MAX_MANIFEST_CHARS) return { path: file };
  const restored = restore(before, after ?? '');
  if (restored === undefined) return undefined;
  return after === undefined || restored === before ? { path: file } : { path: file, content: Buffer.from(restored) };
}

interface StoredFile {
  /** A link's content is its target. */
  readonly content: Buffer;
  /** As git writes it. */
  readonly mode: string;
}

/** Writes or removes a file under `folder`. The work may have put a link anywhere on the way, and none is followed. */
export async function putBack(folder: string, name: string, file: StoredFile | undefined): Promise<void> {
  let parent = folder;
  for (const part of name.split('/').slice(0, -1)) {
    parent = path.join(parent, part);
    if ((await fs.lstat(parent).catch(ignoring('ENOENT')))?.isDirectory()) continue;
    if (!file) return;
    await fs.rm(parent, { force: true });
    await fs.mkdir(parent);
  }
  const target = path.join(folder, name);
  await fs.rm(target, { recursive: true, force: true });
  if (file?.mode === SYMLINK) await fs.symlink(file.content, target);
  else if (file)
    await fs.writeFile(target, file.content, { flag: 'wx', mode: file.mode === EXECUTABLE ? 0o755 : 0o644 });
}
