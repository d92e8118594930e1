// `longhaul tutorial`: a shell in which the commands of docs/tutorial.md need no key, and leave nothing behind.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import path from 'node:path';
import { COMMAND_LINE } from '../services/environment';
import { openPlayground, writeSampleJob } from '../tutorial/playground';
import { say } from '../view/terminal';

const PAGE = path.join(COMMAND_LINE, '../../../docs/tutorial.md');

const WELCOME = `This shell is in a sample project, with a Longhaul of its own.
The model is SCRIPTED, and its costs are made up. Everything else is real.
The steps are in ${PAGE}
\`exit\` stops it all and deletes the project.
`;

export async function tutorial(): Promise<void> {
  await visitPlayground();
  say("Stopped the tutorial's services, and deleted its files.");
}

async function visitPlayground(): Promise<void> {
  await using playground = await openPlayground(process.env, say);
  const { project: cwd, env, hasSandbox } = playground;
  say(WELCOME);
  if (!hasSandbox) {
    await writeSampleJob(playground);
    say('`longhaul plan` needs the sandbox, so skip that command. job.yaml is already written.\n');
  }
  // The user's start-up files could bring back a real key or endpoint.
  const shell = spawn('bash', ['--noprofile', '--norc'], {
    cwd,
    env: { ...env, PS1: 'tutorial$ ', HISTFILE: '' },
    stdio: 'inherit',
  });
  // The services are stopped also when the terminal is closed.
  for (const signal of ['SIGHUP', 'SIGINT', 'SIGTERM']) process.on(signal, () => shell.kill('SIGHUP'));
  await once(shell, 'exit');
}
