// One small task against the real API, in a scratch home. It needs a key and costs a few cents.
import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { down } from '../src/cli/services/services';
import { findTemporalCli } from '../src/cli/services/temporal-cli';
import { messageOf } from '../src/core/errors';
import { reachesClaude } from '../src/platform/configuration/provider';
import { createBrokenRepository } from '../test/support/rig/broken-repository';
import { LONGHAUL } from '../test/support/rig/program';

async function main(): Promise<void> {
  if (!reachesClaude(process.env)) throw new Error('Set ANTHROPIC_API_KEY to run the live test.');
  const TEMPORAL_CLI_PATH = await findTemporalCli(process.env, console.error);
  const dir = fs.mkdtempSync(path.join(tmpdir(), 'longhaul-live-'));
  const env = { ...process.env, TEMPORAL_CLI_PATH, TEMPORAL_ADDRESS: undefined, LONGHAUL_HOME: path.join(dir, 'home') };
  const cwd = createBrokenRepository(dir);
  const passes = (command: string, ...args: string[]): boolean =>
    spawnSync(command, args, { cwd, env, stdio: 'inherit' }).status === 0;
  try {
    const flags = ['--allowedTools', 'Bash,Edit', '--max-turns', '12', ...process.argv.slice(2)];
    if (!passes(process.execPath, LONGHAUL, 'run', 'Make `node test.js` pass.', ...flags))
      throw new Error('The session did not complete.');
    if (!passes('git', 'diff', '--quiet', 'test.js')) throw new Error('The agent changed the test.');
    if (!passes(process.execPath, 'test.js')) throw new Error('The test still fails.');
    console.log('The live test passed.');
  } finally {
    await down(env);
    fs.rmSync(dir, { recursive: true, force: true, maxRetries: 5 });
  }
}

main().catch((error: unknown) => {
  console.error(messageOf(error));
  process.exitCode = 1;
});
