import { homedir } from 'node:os';
import path from 'node:path';
import type { Environment } from '../../core/environment';

/** The folder that holds all of Longhaul's own state. */
export function longhaulHome(env: Environment): string {
  return path.resolve(env.LONGHAUL_HOME || path.join(homedir(), '.longhaul'));
}
