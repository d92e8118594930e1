import { type Command, Option } from 'commander';
import type { DoctorFlags } from './commands/upkeep/doctor';
import type { GcFlags } from './commands/upkeep/gc';
import { formatOption } from './options';
import type { UpFlags } from './services/commands';
import type { Wiring } from './services/wiring';

export function addUpkeep(program: Command, wiring: Wiring): void {
  program
    .command('init')
    .description('set Longhaul up on this machine, and say what it finds in this folder')
    .action(async () => (await import('./commands/upkeep/init.js')).init(wiring));
  program
    .command('doctor')
    .description('check the key, the server, the worker, git and the sandbox, and say how to mend each')
    .addOption(formatOption('json'))
    .action(async (flags: DoctorFlags) => (await import('./commands/upkeep/doctor.js')).doctor(flags, wiring));
  program
    .command('gc')
    .description('remove what no session needs')
    .option('--older-than <duration>', 'also remove closed sessions and batches untouched for this long, such as 30d')
    .option('--dry-run', 'say what would go, and remove nothing')
    .addOption(formatOption('json'))
    .action(async (flags: GcFlags) => (await import('./commands/upkeep/gc.js')).gc(flags, wiring));

  program
    .command('worker')
    .description('run one worker in the foreground')
    .action(async () => (await import('./services/commands.js')).worker(wiring));
  program
    .command('up')
    .description('start the background server and worker')
    .option('--at-login', 'also start them at each login; this saves the API key in a private file')
    .addOption(new Option('--saved-environment <file>').conflicts('atLogin').hideHelp())
    .action(async (flags: UpFlags) => (await import('./services/commands.js')).start(flags, wiring));
  program
    .command('down')
    .description('stop them; sessions go on when they are back')
    .option('--at-login', 'also stop starting them at login, and delete the saved key')
    .action(async (flags: { atLogin?: boolean }) => (await import('./services/commands.js')).stop(flags, wiring));
}
