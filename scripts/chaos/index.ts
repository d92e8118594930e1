import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { Command, InvalidArgumentError, Option } from 'commander';
import { messageOf } from '../../src/core/errors';
import { plural } from '../../src/core/text';
import { whyNoDiskAt, withDiskAt } from './small-disk';
import { type Options, storeIn, trial } from './trial';

const MOST_SHOWN = 20;

function wholeNumber(least: number): (text: string) => number {
  return (text) => {
    if (!/^\d{1,9}$/.test(text) || Number(text) < least)
      throw new InvalidArgumentError(`It must be a whole number, ${least} or more.`);
    return Number(text);
  };
}

function newFolder(text: string): string {
  const folder = path.resolve(process.env.INIT_CWD ?? '', text);
  if (fs.existsSync(folder)) throw new InvalidArgumentError('It exists. Name a new folder.');
  return folder;
}

/** Returns the exit code. */
async function report(options: Options, scratch: string, signal: AbortSignal): Promise<number> {
  const verdicts = Object.entries(await trial(options, scratch, signal));
  for (const [heading, { figures, violations }] of verdicts) {
    console.log(`${violations.length > 0 ? 'FAILED' : 'ok    '} ${heading}: ${figures}`);
    for (const violation of violations.slice(0, MOST_SHOWN)) console.log(`       - ${violation}`);
    if (violations.length > MOST_SHOWN) console.log(`       and ${violations.length - MOST_SHOWN} more`);
  }
  const count = verdicts.flatMap(([, { violations }]) => violations).length;
  console.log(`Seed ${options.seed}: ${plural(count, 'violation')}, in ${Math.round(process.uptime())} s.`);
  return count > 0 ? 1 : 0;
}

/** A process cannot give itself a disk of its own, so this one runs again in a namespace that has one. */
async function main(signal: AbortSignal): Promise<number> {
  const { inside, ...options } = new Command('npm run chaos --')
    .description('Runs sessions and batches under faults, and checks what came of them.')
    .option('--seed <number>', 'decides the work and the order of the faults', wholeNumber(0), 1)
    .option('--faults <count>', 'how many must hit', wholeNumber(1), 20)
    .option('--without-journal', 'disables the journal of commands, to show that the checks can fail')
    .option('--keep <folder>', 'copies the store, the ledger, the repositories and the logs there', newFolder)
    .addOption(new Option('--inside <scratch>').hideHelp())
    .parse()
    .opts<Options & { inside?: string }>();
  if (process.platform !== 'linux') throw new Error('The chaos run finds its processes in /proc, and so needs Linux.');
  if (inside) return report(options, inside, signal);

  const scratch = fs.realpathSync(fs.mkdtempSync(path.join(tmpdir(), 'longhaul-chaos-')));
  try {
    fs.mkdirSync(storeIn(scratch));
    const why = whyNoDiskAt(storeIn(scratch));
    if (why !== undefined) {
      console.log(`No disk will be filled, because \`unshare\` cannot mount a small one here: ${why}`);
      return await report(options, scratch, signal);
    }
    const args = [...withDiskAt(storeIn(scratch)), ...process.argv, '--inside', scratch];
    const child = spawn('unshare', args, { stdio: 'inherit' });
    signal.addEventListener('abort', () => child.kill());
    await once(child, 'exit');
    return child.exitCode ?? 1;
  } finally {
    fs.rmSync(scratch, { recursive: true, force: true });
  }
}

const interrupted = new AbortController();
for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP'])
  process.on(name, () => interrupted.abort(new Error('Interrupted.')));
main(interrupted.signal).then(
  (code) => process.exit(code),
  (error: unknown) => {
    console.error(messageOf(error));
    process.exit(1);
  },
);
