import path from 'node:path';
import { useLauncher } from '../../../src/platform/processes/program';

/** Has git started as a worker starts it. A fork of the test's own large process costs more than most runs of git. */
export function startGitFromLauncher() {
  useLauncher(path.join(__dirname, '../../../dist/src/platform/processes/launcher.js'));
}
