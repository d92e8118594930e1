// Finds the programs that confine commands, and tries whether they work on this machine.
import { once } from 'node:events';
import fs from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import type { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import type { Environment } from '../../core/environment';
import { messageOf } from '../../core/errors';
import { obtainBubblewrap } from '../programs/bubblewrap';
import { findProgram } from '../programs/install';
import { bubblewrap } from './bubblewrap';
import { discardSandboxIn, type Sandbox, scratchIn } from './sandbox';
import { seatbelt } from './seatbelt';

const PROBE_LIMIT_MS = 20_000;
const SEATBELT = '/usr/bin/sandbox-exec';
const SYSTEM_PATH = '/usr/bin:/bin';

/** A kernel setting, the value with which it withholds user namespaces, and one that allows them. */
const SWITCHES = [
  ['kernel.apparmor_restrict_unprivileged_userns', '1', '0'],
  ['kernel.unprivileged_userns_clone', '0', '1'],
  ['user.max_user_namespaces', '0', '15000'],
] as const;
const CONTAINER_MARKS = ['/.dockerenv', '/run/.containerenv'];

export type SandboxPrograms = Pick<Sandbox, 'kind' | 'program' | 'bash' | 'nsenter'>;

/** A trial that has passed holds for the life of the process. */
const trials = new Map<string, Promise<void>>();

/** None of them is in a `writable` folder. Throws with the cause, and the cure for this system. */
export async function workingPrograms(
  env: Environment,
  writable: readonly string[],
  notify?: (line: string) => void,
): Promise<SandboxPrograms> {
  const programs = await findPrograms(env, writable, notify);
  const key = JSON.stringify(programs);
  const trial = trials.get(key) ?? tryOut(programs);
  trials.set(key, trial);
  await trial.catch(async (error: unknown) => {
    trials.delete(key);
    throw new Error(`${messageOf(error)}\n${await cure()}`, { cause: error });
  });
  return programs;
}

async function findPrograms(
  env: Environment,
  writable: readonly string[],
  notify?: (line: string) => void,
): Promise<SandboxPrograms> {
  const PATH = [env.PATH, SYSTEM_PATH].join(path.delimiter);
  const bash = (await findProgram('bash', { PATH }, writable)) ?? '/bin/bash';
  if (process.platform === 'darwin') return { kind: 'seatbelt', program: SEATBELT, bash };
  if (process.platform !== 'linux') throw new Error('It is for Linux and macOS.');
  const nsenter = await findProgram('nsenter', { PATH }, writable);
  if (!nsenter) throw new Error("There is no `nsenter` on PATH. Install your system's `util-linux` package.");
  return { kind: 'bubblewrap', program: await obtainBubblewrap(env, writable, notify), bash, nsenter };
}

async function tryOut(programs: SandboxPrograms): Promise<void> {
  const folder = await fs.realpath(await fs.mkdtemp(path.join(tmpdir(), 'longhaul-trial-')));
  const paths = { scratch: scratchIn(folder), writable: [], hidden: [], readOnly: [], reserved: [], absent: [] };
  const sandbox = { ...programs, ...paths, readable: [programs.bash], allowedDomains: [], deniedDomains: [] };
  const env = { PATH: path.dirname(programs.bash) + path.delimiter + SYSTEM_PATH };
  try {
    const start = { bubblewrap, seatbelt }[sandbox.kind];
    const argv = [programs.bash, '--norc', '-c', ':'] as const;
    const { child, finish } = await start(sandbox, { argv, cwd: '/', env, stdin: 'ignore' });
    const timer = setTimeout(() => child.kill('SIGKILL'), PROBE_LIMIT_MS);
    const ending = Promise.all([once(child, 'exit') as Promise<[number | null]>, text(child.stderr as Readable)]);
    const [[code], printed] = await ending.finally(() => clearTimeout(timer)).finally(() => finish(''));
    if (code !== 0) throw new Error(printed.trim() || `${programs.program} did not run a trial command.`);
  } finally {
    await discardSandboxIn(folder);
    await fs.rm(folder, { recursive: true, force: true });
  }
}

async function cure(): Promise<string> {
  if (process.platform === 'darwin') return `It needs ${SEATBELT}, which does not work inside another sandbox.`;
  const read = (file: string): Promise<string | undefined> => fs.readFile(file, 'utf8').catch(() => undefined);
  if ((await Promise.all(CONTAINER_MARKS.map(read))).some((mark) => mark !== undefined)) {
    const options = ['seccomp', 'apparmor', 'systempaths'].map((name) => `--security-opt ${name}=unconfined`);
    return `This is a container. It allows a sandbox inside if it is started with \`${options.join(' ')}\`.`;
  }
  for (const [name, withholding, allowing] of SWITCHES) {
    if ((await read(`/proc/sys/${name.replace('.', '/')}`))?.trim() === withholding)
      return `This system withholds user namespaces. \`sudo sysctl ${name}=${allowing}\` allows them.`;
  }
  return 'It needs a working bubblewrap, and the right to make user namespaces.';
}
