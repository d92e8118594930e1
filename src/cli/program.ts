import { Command, CommanderError, Option } from 'commander';
import type { SessionHandle } from '../client/run-handle';
import { messageOf, UserError } from '../core/errors';
import type { SignalInput } from '../core/session-input';
import { addBatches } from './batch-commands';
import type { DecideFlags } from './follow/approvals';
import { addOne, dollarsOrNone, formatOption, lazy, wholeNumber, withSessionOptions } from './options';
import { addExtensions, addUpkeep } from './setup-commands';

export async function main(args: string[]): Promise<void> {
  performance.mark('the command line is loaded');
  // A reader that has seen enough, such as `head`, is no fault of ours. The session goes on.
  process.stdout.on('error', () => process.exit(1));
  try {
    const program = createProgram();
    await program.parseAsync(isBarePrint(args, program) ? ['run', ...args] : args, { from: 'user' });
  } catch (error) {
    if (error instanceof CommanderError && error.exitCode === 0) return;
    process.exitCode = 1;
    const { printJson, say } = await import('./view/terminal.js');
    if (error instanceof UserError) say(error.message);
    else if (error instanceof Error && error.name === 'ServiceError')
      say(`${error.message}. The cause: ${messageOf(error.cause)}`);
    else if (!(error instanceof CommanderError)) console.error(error);
    // Read off the raw arguments, since parsing them may be what failed.
    if (/(^|\0)--output-format[=\0](stream-)?json(\0|$)/.test(args.join('\0')))
      await printJson((await import('./view/json-output.js')).JsonRenderer.error(messageOf(error)));
  }
}

/** `longhaul -p "task"`, as a script written for Claude Code has it. */
function isBarePrint(args: readonly string[], { commands }: Command): boolean {
  return args.some((arg) => arg === '-p' || arg === '--print') && !commands.some((one) => one.name() === args[0]);
}

export function createProgram(): Command {
  const program = new Command('longhaul')
    .description('Durable coding agents, run as Temporal workflows.')
    .exitOverride();

  withSessionOptions(program.command('run'))
    .description('start a session in this folder and follow it')
    .argument('[prompt]', 'the task; read from stdin if left out')
    .addOption(formatOption('json', 'stream-json'))
    .option('--detach', 'print the id once the session has opened, and leave it running')
    .option('-p, --print', 'never ask: a call that needs approval is denied')
    .option('--profile', 'print how long each stage of the start took')
    // Claude Code asks for it beside stream-json.
    .addOption(new Option('--verbose').hideHelp())
    .action(lazy('run', () => import('./commands/run.js')));
  withSessionOptions(program.command('chat'))
    .description('talk with a session, which outlasts the terminal')
    .action(lazy('chat', () => import('./commands/chat.js')));

  addBatches(program);
  addWatching(program);
  addSteering(program);
  addReview(program);
  addExtensions(program);
  addUpkeep(program);
  return program;
}

function addWatching(program: Command): void {
  program
    .command('ls')
    .description('list sessions and batches, the running ones first')
    .addOption(formatOption('json'))
    .option('--limit <count>', 'at most this many', wholeNumber, 20)
    .option('--running', 'only those that have not closed')
    .option('--here', 'only those that were started in this folder')
    .action(lazy('ls', () => import('./commands/ls.js')));
  program
    .command('attach')
    .description('follow a session or a batch, from its beginning')
    .argument('<id>')
    .addOption(formatOption('json', 'stream-json'))
    .option('--from <offset>', "an event's offset, or end", (value) => (value === 'end' ? value : wholeNumber(value)))
    .action(lazy('attach', () => import('./commands/attach.js')));
  program
    .command('show')
    .description("print a session's transcript")
    .argument('<id>')
    .addOption(formatOption('jsonl'))
    .option('--full', 'do not shorten calls and results')
    .action(lazy('show', () => import('./commands/show.js')));
  program
    .command('log')
    .description("print a session's events: transitions, requests, decisions and hooks")
    .argument('<id>')
    .addOption(formatOption('jsonl'))
    .option('--from <offset>', 'only the events after this offset', wholeNumber)
    .action(lazy('log', () => import('./commands/show.js')));
}

function addSteering(program: Command): void {
  const command = (name: string, description: string): Command =>
    program.command(name).description(description).argument('<id>', 'the id of a running session or batch');
  async function steer(id: string, act: (session: SessionHandle) => Promise<void>): Promise<void> {
    await using client = await (await import('./commands/connect.js')).connect();
    await act(client.attach(id));
  }

  command('send', 'give a session a message, which it reads at the next safe point')
    .argument('<text>')
    .action((id: string, text: string) => steer(id, (session) => session.send(text)));
  for (const [name, description] of [
    ['interrupt', 'stop what a session is doing; it then waits for a message'],
    ['pause', 'hold a session after its current turn'],
    ['resume', 'let a paused or interrupted session go on'],
  ] as const) {
    command(name, description).action((id: string) => steer(id, (session) => session.signal(name, undefined)));
  }
  command('compact', "summarise a session's context")
    .option('--from <turn>', 'the first turn to summarise', Number)
    .option('--to <turn>', 'the last turn to summarise', Number)
    .option('--instructions <text>', 'what the summary should keep')
    .action((id: string, range: SignalInput<'compact'>) => steer(id, (session) => session.signal('compact', range)));
  for (const [name, decision] of [
    ['approve', 'allow'],
    ['deny', 'deny'],
  ] as const) {
    command(name, `${name} a call that is waiting`)
      .argument('[toolUseId]', 'may be left out if only one is waiting')
      .option('--all', 'every call that is waiting')
      .option('--tool <name>', 'every waiting call of this tool')
      .option('--reason <text>', 'the model is told the reason for a denial')
      .option('--answer <text>', "an option's number or your own words; once for each question", addOne)
      .action((id: string, toolUseId: string | undefined, flags: DecideFlags) =>
        steer(id, async (session) =>
          (await import('./follow/approvals.js')).decide(session, toolUseId, decision, flags),
        ),
      );
  }
  command('limits', 'change the budget or the deadline')
    .option('--max-budget-usd <dollars>', 'in all, with what has been spent, or none', dollarsOrNone)
    .option('--deadline <when>', 'a duration from now, or a time')
    .option('--idle-timeout <duration>', 'how long to stay open once it has finished; 0s closes an idle session')
    .action((id: string, limits: SignalInput<'setLimits'>) =>
      steer(id, (session) => session.signal('setLimits', limits)),
    );
  command('cancel', 'end a session').action((id: string) => steer(id, (session) => session.cancel()));
}

function addReview(program: Command): void {
  const command = (name: string, description: string): Command =>
    program.command(name).description(description).argument('<id>', 'the id of a session');

  command('diff', 'show what a session changed in the workspace, or a batch on its branch')
    .option('--from <turn>', 'from the end of this turn (default: 0, the start)', Number)
    .option('--to <turn>', 'to the end of this turn (default: the last)', Number)
    .option('--stat', 'only the files and the counts')
    .action(lazy('diff', () => import('./commands/review.js')));
  command('rewind', "undo the session's changes to the files, and its conversation, after a turn")
    .option('--to <turn>', '0 is the start', Number)
    .addOption(new Option('--undo', 'take back the last rewind').conflicts(['to', 'only', 'compensate']))
    .addOption(new Option('--only <what>').choices(['files', 'conversation']))
    .option('--everything', "put the whole workspace back, and so undo others' changes too")
    .option('--compensate', 'also have custom tools undo what they did')
    .option('--yes', 'do not ask')
    .action(lazy('rewind', () => import('./commands/review.js')));
  command('fork', "make a new session from this one's conversation")
    .option('--at <turn>', 'up to this turn (default: the last)', Number)
    .option('--session-id <id>', 'the id of the new session')
    .action(lazy('fork', () => import('./commands/review.js')));
}
