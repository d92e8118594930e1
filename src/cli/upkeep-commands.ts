import type { Command } from 'commander';
import type { Wiring } from './program';

export function addUpkeep(program: Command, wiring: Wiring): void {
  program
    .command('worker')
    .description('run one worker in the foreground')
    .action(async () => (await import('./services.js')).worker(wiring));
  program
    .command('up')
    .description('start the background server and worker')
    .action(async () => (await import('./services.js')).start(wiring));
  program
    .command('down')
    .description('stop them; sessions go on when they are back')
    .action(async () => (await import('./services.js')).stop(wiring));
}
