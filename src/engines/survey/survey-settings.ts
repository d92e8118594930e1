// Which files decide what a survey finds. Those of other tools do not, and may have findings of their own to fix.
import path from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { isCheckSetting, originalManifest, type ReadVersion, withScripts, wordsOf } from '../checks/check-files';
import { jsonObjectIn } from '../checks/manifests';

/** By program, the names of its settings, in any folder, and of its keys in package.json. */
const TOOLS: readonly (readonly [program: RegExp, settings: RegExp])[] = [
  [/^(?:vue-tsc|tsc|tsgo|eslint|oxlint|xo)$/, /^[tj]sconfig.*\.json$/],
  [/^(?:eslint|xo|standard)$/, /^\.?(?:eslint|xo|standard|prettier)(?:$|rc|[-.]?[Cc]onfig|Ignore)/],
  [/^oxlint$/, /^\.?oxlint(?:rc|\.config|\.json)/],
  [/^biome$/, /^\.?biome\.jsonc?$/],
  [/^stylelint$/, /^\.?stylelint(?:$|rc|\.config)/],
  [
    /^(?:mypy|ruff|flake8|pylint|pyright)$/,
    /^\.?(?:mypy\.ini|ruff\.toml|flake8|pylintrc|pyrightconfig\.json|tox\.ini)$/,
  ],
  [/^(?:cargo|rustc)$/, /^(?:\.?clippy\.toml|config\.toml|rust-toolchain.*)$/],
  [/^(?:go|golangci-lint|staticcheck)$/, /^(?:\.golangci\..*|staticcheck\.conf|go\.work)$/],
  [/^(?:gcc|g\+\+|cc|clang|clang\+\+|clang-tidy)$/, /^(?:\.clang-tidy|compile_(?:flags\.txt|commands\.json))$/],
];
/** In a monorepo, only the name of the script may tell. */
const TYPE_CHECKER = /^(?:(?:vue-)?tsc|tsgo|svelte-check|type[-:]?check|check[-:]?types)$/;
/** Where a tool's settings may extend another file. */
const ROOT_SETTINGS = ['tsconfig.json', '.eslintrc.json', '.eslintrc.js', 'eslint.config.js', 'eslint.config.mjs'];
/** What tells any tool to look elsewhere, or to accept what it finds. */
const IGNORE_LIST =
  /^\.(?!docker|npm|vscode)[\w-]*ignore$|^\.(?:editorconfig|npmrc|betterer\..*)$|(?:^|[._-])(?:baseline|suppressions)\.(?:json|xml|neon|txt|ya?ml|toml)$|^\.[\w-]*baseline$/;
const RECIPES = /^(?:(?:GNUm|[Mm])akefile|.+\.mk|\.?[Jj]ustfile)$/;
/** A file that the survey's script or settings mention counts if it is named like this. */
const SETTINGS_WORD = /rc$|conf|rule|lint|ignore|allow|exclu|skip|setting|base.*\.json$/i;
const SOURCE_FOLDER = /(?:^|\/)(?:src|lib|app)\//;
const SOURCE_FILE = /\.(?:[cm]?[jt]sx?|py)$/;
const DATA_FILE = /\.(?:jsonc?|ya?ml|toml|txt|list|csv|ini)$/;
const INTERPRETER = /^(?:node|tsx|ts-node|bun|deno|python[\d.]*|ruby|perl|php|(?:ba|z)?sh)$/;
const SETTINGS_FLAG =
  /^(?:-p|--(?:config(?:-file)?|rcfile|project|ignore-path|baseline(?:-file)?|suppressions-location))$/;
/** Any other key of package.json may be the settings of a tool that is not known here. */
const ORDINARY_KEY =
  /ependencies$|^(?:name|version|description|keywords|license|type|main|module|types|exports|bin|engines)$/;

interface SurveySettings {
  /** Says of a changed file how it changes the survey, if it does. */
  readonly changeIn: (file: string) => Promise<string | undefined>;
  readonly checksTypes: boolean;
}

export async function settingsOf(
  command: string,
  read: ReadVersion,
  hasFindings: (file: string) => boolean = () => false,
): Promise<SurveySettings> {
  const textOf = async (file: string): Promise<string> => (await read('before', file))?.toString() ?? '';
  const { commands, scripts } = withPackageScripts(command, jsonObjectIn(await textOf('package.json'))?.scripts);
  const hasRecipes = /\b(?:make|just)\b/.test(commands);
  const words = wordsOf(hasRecipes ? `${commands} ${await withScripts(commands, read)}` : commands).filter(Boolean);
  const programs = programsIn(hasRecipes ? `${commands};${words.join(' ')}` : commands);
  const given = words
    .filter((word, at) => isSettingsFlag(words[at - 1] ?? '', word))
    .map((word) => path.normalize(word));
  const own = (await Promise.all(programs.map(textOf))).join('\n');
  const namedByScript = fileNamesIn(own);
  const mentioned = fileNamesIn(
    [commands, own, ...(await Promise.all([...given, ...ROOT_SETTINGS].map(textOf)))].join('\n'),
  );
  const names = [...words, ...wordsOf(own)].map((word) => path.basename(word));
  const settings = TOOLS.filter(([program]) => names.some((name) => program.test(name))).map(([, files]) => files);
  const isKnown = settings.length > 0 && !names.some((name) => /^(?:test|--test|jest|vitest|mocha|pytest)$/.test(name));
  const isOfTool = (name: string): boolean => settings.some((pattern) => pattern.test(name));

  function isMentioned(file: string): boolean {
    const { base, name } = path.parse(file);
    const isLookedAt =
      SOURCE_FOLDER.test(file) || (SOURCE_FILE.test(base) && (words.includes(file) || name.endsWith('.config')));
    if (isLookedAt || hasFindings(file)) return false;
    const isIn = (named: ReadonlySet<string>): boolean => named.has(base) || named.has(`/${name}`);
    // The survey's own script reads its data, and loads the helpers that lie beside it.
    const isBeside = programs.some((program) => program.includes('/') && path.dirname(program) === path.dirname(file));
    if ((DATA_FILE.test(base) || isBeside) && isIn(namedByScript)) return true;
    return SETTINGS_WORD.test(file) && isIn(mentioned);
  }

  function isSetting(file: string): boolean {
    const base = path.basename(file);
    if (IGNORE_LIST.test(base) || (hasRecipes && RECIPES.test(base))) return true;
    // The command may have changed folder first.
    if ([...programs, ...given].some((named) => `/${file}`.endsWith(`/${named}`) || file === `${named}.js`))
      return true;
    if (SOURCE_FOLDER.test(file) && SOURCE_FILE.test(base) && !/^\.|\.config\./.test(base)) return false;
    if (isOfTool(base) || /(?:^|\/)(?:eslint|ts|typescript)-?config[^/]*\//.test(file)) return true;
    if (isMentioned(file)) return true;
    return !isKnown && (isCheckSetting(file, '') || /^\.\w*lint|lint\w*[.-](?:config|rc)\b/.test(base));
  }

  async function changedKey(file: string): Promise<string | undefined> {
    const [old = {}, now = {}] = [await textOf(file), (await read('after', file))?.toString() ?? ''].map(jsonObjectIn);
    const scriptOf = ({ scripts: all }: typeof old, name: string): unknown => Reflect.get(Object(all), name);
    const script = scripts.find((name) => scriptOf(old, name) !== scriptOf(now, name));
    if (script) return `changes the script \`${script}\`, which the survey runs`;
    const isUsed = (key: string): boolean =>
      key !== 'scripts' && (key === 'workspaces' || isOfTool(key) || (!isKnown && !ORDINARY_KEY.test(key)));
    const key = Object.keys({ ...old, ...now }).find((one) => isUsed(one) && !isDeepStrictEqual(old[one], now[one]));
    return key && `changes \`${key}\`, a setting of the survey`;
  }

  async function changeIn(file: string): Promise<string | undefined> {
    if (path.basename(file) === 'package.json') return changedKey(file);
    const isChanged = isSetting(file) || (await originalManifest(file, read));
    return isChanged ? 'changes how the survey runs, or what it looks at' : undefined;
  }

  return { changeIn, checksTypes: names.some((name) => TYPE_CHECKER.test(name)) };
}

/** The last part of each word that may be a path. If there was a slash before it, it is also given with that. */
function fileNamesIn(text: string): Set<string> {
  const names = text.match(/\/?[\w.@-]+(?![\w./@-])/g) ?? [];
  return new Set(names.flatMap((name) => [name, name.replace('/', '')]));
}

/** To a compiler, `-c` means something else. */
function isSettingsFlag(flag: string, value: string): boolean {
  return SETTINGS_FLAG.test(flag) || (flag === '-c' && !/\.(?:c|cc|cpp|cxx|m)$/.test(value));
}

/** The command with the scripts that it runs, and those that they run. */
function withPackageScripts(command: string, all: unknown): { commands: string; scripts: string[] } {
  const texts = [command];
  const scripts = new Set<string>();
  for (const text of texts) {
    if (!/\b(?:npm|pnpm|yarn|bun|turbo|nx|lerna|run-[sp]|npm-run-all|node --run)\b/.test(text)) continue;
    const isMatch = (word: string) => (name: string) => word.endsWith('*') && name.startsWith(word.replace(/\*+$/, ''));
    const named = wordsOf(text).flatMap((word) => [word, ...Object.keys(all ?? {}).filter(isMatch(word))]);
    for (const name of named.flatMap((word) => [`pre${word}`, word, `post${word}`])) {
      const script: unknown = Reflect.get(Object(all), name);
      if (!scripts.has(name) && typeof script === 'string') texts.push(script);
      scripts.add(name);
    }
  }
  return { commands: texts.join('\n'), scripts: [...scripts] };
}

/** The files that are run, and not those that are only looked at. */
function programsIn(commands: string): string[] {
  return commands.split(/[;&|()\n]+/).flatMap((command) => {
    const words = wordsOf(command.replace(/^(?:\s*\w+=\S*)+/, '')).filter(Boolean);
    const run = words.flatMap((word, at) => {
      if (!INTERPRETER.test(path.basename(word))) return at === 0 && word.includes('/') ? word : [];
      const rest = words.slice(at + 1);
      if (rest[0] === '-m') return `${rest[1]?.replaceAll('.', '/')}.py`;
      return rest.some((one) => /^(?:--test|--check|-e|-l)$/.test(one))
        ? []
        : (rest.find((one) => !/^-|^run$/.test(one)) ?? []);
    });
    return run.map((file) => path.normalize(file)).filter((file) => !/^(?:\/|\.\.?\/?$)|node_modules/.test(file));
  });
}
