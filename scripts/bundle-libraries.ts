// Makes the bundle that `libraries.ts` loads.
import fs from 'node:fs/promises';
import path from 'node:path';
import { promisify } from 'node:util';
import { minify } from '@swc/core';
import webpack, { type Configuration, type Stats } from 'webpack';
import { BUNDLE, keepCompiledCode, LIBRARIES } from './libraries';

async function bundle(): Promise<void> {
  const loaders = LIBRARIES.map((name) => `'${name}': () => require(${JSON.stringify(require.resolve(name))})`);
  const entry = `module.exports = { ${loaders.join()} };`;
  // A command that starts during a build must not find half of a bundle.
  const draft = `${BUNDLE}.${process.pid}`;
  const stats = await promisify<Configuration, Stats | undefined>(webpack)({
    mode: 'none',
    target: 'node20',
    entry: `data:application/node,${encodeURIComponent(entry)}`,
    output: { path: path.dirname(draft), filename: path.basename(draft), library: { type: 'commonjs2' } },
  });
  if (stats?.hasErrors()) throw new Error(stats.toString('errors-only'));
  // Node reads short ASCII quickest. Names stay, for stack traces.
  const options = { compress: false, mangle: false, format: { asciiOnly: true, comments: 'some' } } as const;
  await fs.writeFile(draft, (await minify(await fs.readFile(draft, 'utf8'), options)).code);
  await fs.rename(draft, BUNDLE);
  keepCompiledCode();
}

void bundle();
