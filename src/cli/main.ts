import { type Command, CommanderError } from 'commander';
import { messageOf, UserError } from '../core/errors';
import { createProgram } from './program';
import type { Wiring } from './services/wiring';

export async function main(args: string[], wiring: Wiring): Promise<void> {
  performance.mark('the command line is loaded');
  // A reader that has seen enough, such as `head`, is no fault of ours. The session goes on.
  process.stdout.on('error', () => process.exit(1));
  try {
    const program = createProgram(wiring);
    await program.parseAsync(isBarePrint(args, program) ? ['run', ...args] : args, { from: 'user' });
  } catch (error) {
    if (error instanceof CommanderError && error.exitCode === 0) return;
    process.exitCode = 1;
    const { printJson, say } = await import('./view/terminal.js');
    if (error instanceof UserError) say(error.message);
    else if (!(error instanceof CommanderError)) console.error(error);
    // Read off the raw arguments, since parsing them may be what failed.
    if (/(^|\0)--output-format[=\0](stream-)?json(\0|$)/.test(args.join('\0')))
      await printJson((await import('./view/json-output.js')).JsonOutput.error(messageOf(error)));
  }
}

/** `longhaul -p "task"`, as a script written for Claude Code has it. */
function isBarePrint(args: readonly string[], { commands }: Command): boolean {
  return args.some((arg) => arg === '-p' || arg === '--print') && !commands.some((one) => one.name() === args[0]);
}
