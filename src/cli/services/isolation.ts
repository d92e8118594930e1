import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import type { Environment } from '../../core/environment';
import { messageOf, succeeds } from '../../core/errors';
import { longhaulHome } from '../../platform/configuration/home';
import { contains } from '../../platform/files/real-paths';
import { linkInCache, obtainBubblewrap } from '../../platform/programs/bubblewrap';

const TRIAL_LIMIT_MS = 20_000;

export type Isolation = { bubblewrap: string } | { bubblewrap?: undefined; whyNot: string };

/** What goes before a command to run it in a network namespace of its own, with the files that it would have had. */
export function isolating(bubblewrap: string): string[] {
  return [bubblewrap, '--unshare-net', '--dev-bind', '/', '/', '--'];
}

/** `proven` made the last server's namespace. A trial can fail by chance, as on a busy machine, so it gets a second. */
export async function findIsolation(
  env: Environment,
  notify: (line: string) => void,
  proven?: string,
): Promise<Isolation> {
  if (process.platform !== 'linux') return { whyNot: 'only Linux has them' };
  // Commands may write in the repository in which Longhaul is run, and `npm start` puts a folder of it on PATH.
  const writable = [process.cwd()].filter((folder) => !contains(folder, longhaulHome(env)));
  try {
    const bubblewrap = await obtainBubblewrap(env, writable, notify);
    await tryOut(bubblewrap);
    await linkInCache(bubblewrap, env);
    return { bubblewrap };
  } catch (error) {
    if (proven && (await succeeds(tryOut(proven)))) return { bubblewrap: proven };
    return { whyNot: messageOf(error).trim().split('\n').at(-1) ?? '' };
  }
}

async function tryOut(bubblewrap: string): Promise<void> {
  const [, ...args] = isolating(bubblewrap);
  await promisify(execFile)(bubblewrap, [...args, '/bin/sh', '-c', ':'], { env: {}, timeout: TRIAL_LIMIT_MS });
}
