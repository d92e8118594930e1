// Makes the bundle that `libraries.ts` loads.
import fs from 'node:fs/promises';
import path from 'node:path';
import { promisify } from 'node:util';
import { minify } from '@swc/core';
import type * as Temporal from '@temporalio/client';
import webpack, { type Configuration, type Stats } from 'webpack';
import { clientProtocol } from './client-protocol';
import { BUNDLE, keepCompiledCode, LIBRARIES, type Loaders } from './libraries';

const asModule = (source: string): string => `data:application/node,${encodeURIComponent(source)}`;

async function bundle(): Promise<void> {
  const loaders = LIBRARIES.map((name) => `'${name}': () => require(${JSON.stringify(require.resolve(name))})`);
  // A command that starts during a build must not find half of a bundle.
  const draft = `${BUNDLE}.${process.pid}`;
  const stats = await promisify<Configuration, Stats | undefined>(webpack)({
    mode: 'none',
    target: 'node20',
    entry: asModule(`module.exports = { ${loaders.join()} };`),
    plugins: [new webpack.NormalModuleReplacementPlugin(/^\.\/json-module$/, asModule(clientProtocol()))],
    output: { path: path.dirname(draft), filename: path.basename(draft), library: { type: 'commonjs2' } },
  });
  if (stats?.hasErrors()) throw new Error(stats.toString('errors-only'));
  // Node reads short ASCII quickest. Names stay, for stack traces.
  const options = { compress: false, mangle: false, format: { asciiOnly: true, comments: 'some' } } as const;
  await fs.writeFile(draft, (await minify(await fs.readFile(draft, 'utf8'), options)).code);
  await fs.rename(draft, BUNDLE);
  await keepCompiledCode(rehearseStart);
}

/** Does what `longhaul run` does with the libraries, up to the point where a request would be sent. */
async function rehearseStart(loaders: Loaders): Promise<void> {
  const { createProgram } = await import('../src/cli/program.js');
  const { sessionInputSchema } = await import('../src/core/session-input.js');
  const { Client, Connection } = loaders['@temporalio/client']() as typeof Temporal;
  createProgram();
  const input = sessionInputSchema.parse({ prompt: 'Fix the test', cwd: '/', allowedTools: ['Bash'] });
  const unsent = (): never => {
    throw new Error('This is only a rehearsal.');
  };
  const connection = Connection.lazy({ interceptors: [unsent] });
  const options = { workflowId: 'rehearsal', taskQueue: 'rehearsal', args: [input] };
  await new Client({ connection }).workflow.start('agentSession', options).catch(() => undefined);
  await connection.close();
}

void bundle();
