// Bundles the workflows ahead of time, which takes more than a second off every worker's start.
import fs from 'node:fs/promises';
import path from 'node:path';
import { bundleWorkflowCode, DefaultLogger } from '@temporalio/worker';

async function bundle(name: string, failureConverterPath?: string): Promise<void> {
  const { code } = await bundleWorkflowCode({
    workflowsPath: path.join(__dirname, '../workflows/index.js'),
    failureConverterPath,
    logger: new DefaultLogger('WARN'),
  });
  const file = path.join(__dirname, '..', name);
  // A worker that starts during a build must not find half of a bundle.
  await fs.writeFile(`${file}.${process.pid}`, code);
  await fs.rename(`${file}.${process.pid}`, file);
}

void bundle('workflow-bundle.js');
// The failure converter is fixed when a bundle is made, and without a key failures should stay legible in the Web UI.
void bundle('workflow-bundle-encrypting.js', path.join(__dirname, '../workflows/failure-converter.js'));
