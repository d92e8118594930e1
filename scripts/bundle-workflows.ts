// Bundles the workflows ahead of time, which takes more than a second off every worker's start.
import fs from 'node:fs/promises';
import path from 'node:path';
import { bundleWorkflowCode, DefaultLogger } from '@temporalio/worker';

const SOURCES = path.join(__dirname, '../../workflows');

/** Temporal's own rule leaves out node_modules, where npm may build this package. */
const TYPESCRIPT = {
  test: /\.ts$/,
  type: 'javascript/esm',
  resolve: { fullySpecified: false },
  loader: require.resolve('swc-loader', { paths: [require.resolve('@temporalio/worker')] }),
  options: { sourceMap: true, jsc: { target: 'es2022', parser: { syntax: 'typescript' } } },
};

/**
 * Each workflow would evaluate zod and the schemas anew, which takes 100 ms. So they are preloaded and shared, and no
 * module of `workflows/` or `src/core/` may keep state. Temporal freezes the exports of what is shared, which zod does
 * not survive. Merged into one module, which takes the sources' ES imports, it exports nothing.
 */
async function bundle(name: string, failureConverterPath?: string): Promise<void> {
  const workflowsPath = path.join(SOURCES, 'index.ts');
  const { code } = await bundleWorkflowCode({
    workflowsPath,
    failureConverterPath,
    preloadModules: [workflowsPath],
    webpackConfigHook: (config) => ({
      ...config,
      module: { ...config.module, rules: [TYPESCRIPT] },
      optimization: { concatenateModules: true, usedExports: true, sideEffects: true },
    }),
    logger: new DefaultLogger('WARN'),
  });
  const file = path.join(__dirname, '..', name);
  // A worker that starts during a build must not find half of a bundle.
  await fs.writeFile(`${file}.${process.pid}`, code);
  await fs.rename(`${file}.${process.pid}`, file);
}

void bundle('workflow-bundle.js');
// The failure converter is fixed when a bundle is made, and without a key failures should stay legible in the Web UI.
void bundle('workflow-bundle-encrypting.js', path.join(SOURCES, 'failure-converter.ts'));
