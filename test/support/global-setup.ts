import { spawnSync } from 'node:child_process';
import path from 'node:path';
import { findTemporalCli } from '../../src/cli/services/temporal-cli';
import { obtainBubblewrap } from '../../src/platform/programs/bubblewrap';

/** Finds or installs the Temporal CLI, bubblewrap, SeaweedFS, git-lfs and Gitea once, for every test. */
export default async function setUp() {
  // The clouds' clients read these from the process, also when a test hands them an environment of its own.
  Object.assign(process.env, { AWS_EC2_METADATA_DISABLED: 'true', METADATA_SERVER_DETECTION: 'none' });
  process.env.TEMPORAL_CLI_PATH = await findTemporalCli(process.env, console.error);
  if (process.platform === 'linux') {
    process.env.PATH += path.delimiter + path.dirname(await obtainBubblewrap(process.env, [], console.error));
  }
  ensure(['weed', 'version'], 'support/obtain.sh', 'weed', 'seaweedfs');
  ensure(['git-lfs', 'version'], 'support/obtain.sh', 'git-lfs', 'git-lfs');
  ensure(['gitea', '--version'], 'support/obtain.sh', 'gitea', 'gitea');
}

function ensure([program, ...args]: string[], script: string, ...words: string[]) {
  if (!spawnSync(program, args).error) return;
  const { status, stdout, stderr } = spawnSync('sh', [path.join(__dirname, '..', script), ...words], {
    encoding: 'utf8',
  });
  if (status === 0) process.env.PATH += path.delimiter + stdout.trim();
  else console.error(`${stderr}\nCould not get \`${program}\`. The tests that need it fail until it is on PATH.`);
}
