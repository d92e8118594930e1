// Temporal's client, zod and the like are some 500 files. Finding and compiling them would be a quarter of a short command's time
// (see docs/contributing/performance.md), so the build makes them into one script, and keeps V8's code for it.
import fs from 'node:fs';
import { Module } from 'node:module';
import path from 'node:path';
import { Script } from 'node:vm';

/** A package that shares classes with one of these must be listed too, or it would get a second copy of them. */
export const LIBRARIES = [
  '@temporalio/client',
  '@temporalio/common',
  'zod',
  'commander',
  'lru-cache',
  'picomatch',
] as const;
export const BUNDLE = path.join(__dirname, '../libraries.js');
/** A package may be installed under another Node than built it. That one finds no code, and compiles the bundle. */
const CODE_CACHE = path.join(__dirname, `../libraries-${process.version}-${process.platform}-${process.arch}.cache`);

/** Each library is evaluated when it is first asked for. */
export type Loaders = Record<(typeof LIBRARIES)[number], () => unknown>;

/** Has `require` take the libraries from the bundle. Not for a worker, whose packages reach into them for other files. */
export function useBundledLibraries(): void {
  let loaders: Loaders | undefined;
  provide(() => (loaders ??= evaluate(compile(keptCode()))));
}

function provide(loaders: () => Loaders): void {
  for (const name of LIBRARIES) {
    const file = require.resolve(name);
    const get = (): unknown => loaders()[name]();
    require.cache[file] = Object.defineProperties(new Module(file), { loaded: { value: true }, exports: { get } });
  }
}

/** V8 compiles a function when it is first called, so the libraries are loaded and used before their code is kept. */
export async function keepCompiledCode(use: (loaders: Loaders) => Promise<unknown>): Promise<void> {
  const script = compile();
  const loaders = evaluate(script);
  for (const name of LIBRARIES) loaders[name]();
  provide(() => loaders);
  await use(loaders);
  fs.writeFileSync(`${CODE_CACHE}.${process.pid}`, script.createCachedData());
  fs.renameSync(`${CODE_CACHE}.${process.pid}`, CODE_CACHE);
}

function keptCode(): Buffer | undefined {
  return fs.existsSync(CODE_CACHE) ? fs.readFileSync(CODE_CACHE) : undefined;
}

function compile(cachedData?: Buffer): Script {
  const source = `(require, module) => {${fs.readFileSync(BUNDLE, 'utf8')}\nreturn module.exports; }`;
  return new Script(source, { filename: BUNDLE, cachedData });
}

function evaluate(script: Script): Loaders {
  return (script.runInThisContext() as (load: NodeJS.Require, module: object) => Loaders)(require, {});
}
