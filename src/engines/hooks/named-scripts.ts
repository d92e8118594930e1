// The files of a workspace that the commands of its hooks and servers run, as far as their text shows.
import fs from 'node:fs/promises';
import path from 'node:path';
import { tryOrUndefined } from '../../core/errors';
import { isMap } from '../../core/parse';
import { contains } from '../../platform/files/paths';
import { readSmallFile } from '../../platform/files/regular-file';

/** A hook also names files that it only reads or writes, such as its log. */
const SCRIPT_NAME = /\.([cm]?[jt]s|(ba|z)?sh|py|rb|pl|php|lua|ps1)$/i;
/** What follows one of these is a script, whatever its name. */
const INTERPRETER = /(^|\/)(\.|source|(ba|da|k|z)?sh|node|tsx|ts-node|deno|bun|python[\d.]*|ruby|perl|php|lua|pwsh)$/;
const MODULE_ENDINGS = ['', '.js', '.cjs', '.mjs', '.ts', '.py', '.rb', '/index.js', '/__init__.py', '/__main__.py'];
const IMPORT = /\b(?:from|import|require(?:_relative)?)\s*\(?\s*['"]([^'"\n]+)['"]|^\s*(?:from|import) +([\w.]+)/gm;
const PACKAGE_MANAGER = /^(npm|pnpm|yarn|bun)$/;
const RECIPE_FILES = new Map([
  ['make', ['GNUmakefile', 'makefile', 'Makefile']],
  ['just', ['justfile', 'Justfile']],
]);
const MAX_READ_BYTES = 1_000_000;
const MAX_FOLLOWED_FILES = 500;

/** The commands, arguments and other strings in a declaration of hooks or servers. */
export function commandsIn(value: unknown): string[] {
  if (typeof value === 'string') return [value];
  const line =
    isMap(value) && Array.isArray(value.args) ? [[value.command, ...(value.args as unknown[])].join(' ')] : [];
  return typeof value === 'object' ? [...line, ...Object.values(value ?? {}).flatMap(commandsIn)] : [];
}

/** The absolute paths of the workspace's scripts that commands name, if they start in one of `folders`. */
export async function scriptsNamedBy(root: string, commands: readonly string[], folders = [root]): Promise<string[]> {
  const found: string[] = [];
  for (const text of commands.map(withoutProjectDir)) {
    const words = wordsOf(text);
    const entered = words.filter((_, at) => words[at - 1] === 'cd').map((word) => path.resolve(root, word));
    const quoted = [...text.matchAll(/"([^"]*)"|'([^']*)'/g)].map(([, double, single]) => double ?? single ?? '');
    const operands = words.filter((word) => !word.startsWith('-'));
    const run = operands.filter((_, at) => INTERPRETER.test(operands[at - 1] ?? ''));
    const modules = run.flatMap((word) => (words.includes('-m') ? [word, word.replaceAll('.', '/')] : word));
    for (const folder of [...folders, ...entered]) {
      found.push(...(await existing(root, folder, [text, ...quoted, ...words], { mustLookLikeScript: true })));
      found.push(...(await existing(root, folder, modules.flatMap(spellingsOf))));
    }
  }
  return [...new Set(found)];
}

/** The entries of `scripts` in package.json that the commands run, directly or through each other. */
export async function packageScriptsOf(root: string, commands: readonly string[]): Promise<Map<string, string>> {
  const used = new Map<string, string>();
  const lines = commands.map(wordsOf);
  const isManaged = (words: string[]): boolean => words.some((word) => PACKAGE_MANAGER.test(word));
  const scripts = lines.some(isManaged) ? await scriptsInManifest(root) : [];
  for (const words of lines) {
    for (const [name, script] of isManaged(words) ? scripts : []) {
      if (used.has(name) || !(words.includes(name) || words.includes(name.replace(/^(pre|post)/, '')))) continue;
      used.set(name, script);
      lines.push(wordsOf(script));
    }
  }
  return used;
}

export function recipeFilesOf(root: string, commands: readonly string[]): Promise<string[]> {
  const names = commands.flatMap(wordsOf).flatMap((word) => RECIPE_FILES.get(word) ?? []);
  return existing(root, root, names);
}

/**
 * The scripts, with those that they run and what they import from their own folders. An import from elsewhere is the
 * project's code, as a test's is, and changes with every commit.
 */
export async function withLoadedFiles(root: string, scripts: readonly string[]): Promise<string[]> {
  const all = new Set(scripts);
  for (const file of all) {
    if (all.size > MAX_FOLLOWED_FILES) break;
    const text = await textOf(file);
    const folder = path.dirname(file);
    const isShell = /\.(ba|z)?sh$/.test(file) || /^#!.*sh\b/.test(text);
    const imported = [...text.matchAll(IMPORT)].flatMap(([, quoted, dotted = '']) =>
      // TypeScript imports a file under the name of its output.
      quoted ? [quoted, quoted.replace(/\.js$/, '')] : `./${dotted.replaceAll('.', '/')}`,
    );
    // As in `"$(dirname "$0")/lib.sh"` and `$HERE/lib.sh`.
    const code = text.replace(/^\s*#.*/gm, '').replace(/"?\$(\(dirname [^)]*\)|\{[^}]*\}|\w+)"?(?=\/)/g, '.');
    const loaded = isShell
      ? await scriptsNamedBy(root, code.split('\n'), [root, folder])
      : await existing(folder, folder, imported.flatMap(spellingsOf), { mustLookLikeScript: true });
    for (const one of loaded) all.add(one);
  }
  return [...all];
}

/** Those of `names`, from `folder`, that are files within `bounds`. */
export async function existing(
  bounds: string,
  folder: string,
  names: readonly string[],
  { mustLookLikeScript = false } = {},
): Promise<string[]> {
  const files = [...new Set(names.map((name) => path.resolve(folder, name)))].filter((file) => contains(bounds, file));
  const stats = await Promise.all(files.map((file) => fs.stat(file).catch(() => undefined)));
  return files.filter((file, at) => {
    const one = stats[at];
    return one?.isFile() && (!mustLookLikeScript || SCRIPT_NAME.test(file) || one.mode & 0o111);
  });
}

const spellingsOf = (module: string): string[] => MODULE_ENDINGS.map((ending) => module + ending);

function withoutProjectDir(command: string): string {
  return command.replace(/"?\$(CLAUDE_PROJECT_DIR|\{CLAUDE_PROJECT_DIR[^}]*\})("(?=\/))?/g, (written) =>
    written.startsWith('"') && !written.endsWith('"') ? '".' : '.',
  );
}

/** Without the files that output goes to. */
function wordsOf(command: string): string[] {
  return command
    .replace(/>\s*[^\s;&|)]+/g, ' ')
    .split(/[\s;&|<>()=`"']+/)
    .filter(Boolean);
}

async function scriptsInManifest(root: string): Promise<[string, string][]> {
  const text = await textOf(path.join(root, 'package.json'));
  const manifest = tryOrUndefined((): unknown => JSON.parse(text.trim()));
  const scripts = isMap(manifest) && isMap(manifest.scripts) ? manifest.scripts : {};
  return Object.entries(scripts).map(([name, script]) => [name, String(script)]);
}

async function textOf(file: string): Promise<string> {
  return (await readSmallFile(file, MAX_READ_BYTES).catch(() => undefined))?.toString() ?? '';
}
