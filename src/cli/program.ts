import { createRequire } from 'node:module';
import { Command, CommanderError, Option } from 'commander';
import { messageOf, UserError } from '../core/errors';
import type { SignalInput } from '../core/session-input';
import { addBatches } from './batch-commands';
import type * as Steer from './commands/steer';
import type { DecideFlags } from './follow/approvals';
import { addOne, dollarsOrNone, formatOption, lazy, wholeNumber, withSessionOptions } from './options';
import { addExtensions, addPlugins, addUpkeep } from './setup-commands';

export async function main(args: string[]): Promise<void> {
  performance.mark('the command line is loaded');
  // A reader that has seen enough, such as `head`, is no fault of ours. The session goes on.
  process.stdout.on('error', () => process.exit(1));
  try {
    const program = createProgram();
    await program.parseAsync(withCommand(args, program), { from: 'user' });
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

/** One word is more likely a mistyped command or a file than a task, unless it is a skill, a mention, or in a script without spaces. */
const ONE_WORD = /^(?!@|\/[^/]+$)[^\s\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}]*$/u;

/** `longhaul "task"` is a chat at a terminal, and otherwise a run, as `longhaul -p "task"` always is. */
function withCommand(args: readonly string[], program: Command): readonly string[] {
  const isCommand = (word = ''): boolean => word === 'help' || program.commands.some((one) => one.name() === word);
  if (isCommand(args[0]) || program.options.some(({ long, short }) => [long, short].includes(args[0] ?? '')))
    return args;
  const run = withRunOptions(new Command().exitOverride());
  const { operands, unknown } = run.parseOptions([...args]);
  if (unknown.includes('--help') || unknown.includes('-h')) return args;
  const flags = Object.keys(run.opts()).filter((name) => run.getOptionValueSource(name) === 'cli');
  const isInteractive = process.stdin.isTTY && process.stderr.isTTY;
  if (args.length === 0 && !isInteractive) return args;
  const isReply =
    (flags.includes('continue') || flags.includes('resume')) && operands[0] !== args[0] && !isCommand(operands[0]);
  const mayBeShort = operands.length === 1 && (flags.includes('print') || isReply);
  // The parser then says that there is no such command, and names the nearest.
  if (operands[0] !== undefined && ONE_WORD.test(operands[0]) && !mayBeShort) {
    if (isCommand(operands[0])) throw new UserError(`Put the command first, as in \`longhaul ${operands[0]} …\`.`);
    program.showHelpAfterError('If that was a task, put it in quotes after `longhaul run`.');
    return operands.slice(0, 1);
  }
  const chat = withSessionOptions(new Command());
  const fitsChat = flags.every((name) => chat.options.some((option) => option.attributeName() === name));
  return [isInteractive && process.stdout.isTTY && fitsChat ? 'chat' : 'run', ...args];
}

function withRunOptions(command: Command): Command {
  return (
    withSessionOptions(command)
      .addOption(formatOption('json', 'stream-json'))
      .option('--detach', 'print the id and leave it running')
      .option('-p, --print', 'deny whatever needs approval')
      .option('--profile', 'time each stage of the start')
      // Claude Code asks for it beside stream-json.
      .addOption(new Option('--verbose').hideHelp())
  );
}

/** These need no server. */
const READS_STORE = new Set(['show', 'log', 'diff', 'fork', 'report', 'playbook']);

/** Wherever a command takes the id of a session or a batch, the start of one will do. */
async function completeIds(command: Command): Promise<void> {
  const whole = async (id: string, readsStore: boolean): Promise<string> =>
    (await import('./commands/ids.js')).wholeId(id, { readsStore });
  if (command.registeredArguments[0]?.name() === 'id')
    command.processedArgs[0] = await whole(command.processedArgs[0] as string, READS_STORE.has(command.name()));
  for (const name of ['resume', 'retry']) {
    const id: unknown = command.getOptionValue(name);
    if (typeof id === 'string') command.setOptionValue(name, await whole(id, true));
  }
}

/** The path is from dist/. */
function printVersion(): never {
  const { version } = createRequire(__filename)('../../../package.json') as { version: string };
  console.log(version);
  throw new CommanderError(0, 'commander.version', version);
}

export function createProgram(): Command {
  const program = new Command('longhaul')
    .description('Durable coding agents, run as Temporal workflows.')
    .usage('COMMAND [options], or longhaul [-p] "a task" [options]')
    .option('-v, --version', 'print the version')
    .on('option:version', printVersion)
    .enablePositionalOptions()
    .hook('preAction', (_, command) => completeIds(command))
    .exitOverride();

  program.commandsGroup('Sessions:');
  withRunOptions(program.command('run'))
    .description('start a session here and follow it')
    .argument('[prompt]', 'the task; read from stdin if left out')
    .action(lazy('run', () => import('./commands/run.js')));
  withSessionOptions(program.command('chat'))
    .description('talk with a session')
    .argument('[prompt]', 'the first message')
    .action(lazy('chat', () => import('./commands/chat.js')));

  addBatches(program.commandsGroup('Batches:'));
  addWatching(program.commandsGroup('Watching:'));
  addSteering(program.commandsGroup('Steering:'));
  addReview(program.commandsGroup('Reviewing:'));
  addExtensions(program.commandsGroup('Extensions:'));
  addPlugins(program);
  addUpkeep(program.commandsGroup('Set-up and upkeep:'));
  program.helpCommand(true);
  return program;
}

function addWatching(program: Command): void {
  program
    .command('ls')
    .description('list sessions and batches')
    .addOption(formatOption('json'))
    .option('--limit <count>', 'at most this many', wholeNumber, 20)
    .option('--running', 'only open ones')
    .option('--here', 'only those started in this folder')
    .action(lazy('ls', () => import('./commands/ls.js')));
  program
    .command('attach')
    .description('follow a session or a batch from its start')
    .argument('<id>')
    .addOption(formatOption('json', 'stream-json'))
    .option('--from <offset>', "start at an event's offset, or at `end`", (value) =>
      value === 'end' ? value : wholeNumber(value),
    )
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
    .description("print a session's events")
    .argument('<id>')
    .addOption(formatOption('jsonl'))
    .option('--from <offset>', 'only the events after this offset', wholeNumber)
    .action(lazy('log', () => import('./commands/show.js')));
}

function addSteering(program: Command): void {
  const command = (name: string, description: string): Command =>
    program.command(name).description(description).argument('<id>', 'the id of a running session or batch');
  const load = (): Promise<typeof Steer> => import('./commands/steer.js');

  command('send', "send a message to a session, or to a batch's items").argument('<text>').action(lazy('send', load));
  for (const [name, description] of [
    ['interrupt', 'stop a session and have it wait for a message'],
    ['pause', 'pause a session or a batch after its current work'],
    ['resume', 'go on after a pause or an interrupt'],
  ] as const) {
    command(name, description).action(async (id: string) => (await load()).signal(id, name, undefined));
  }
  command('compact', "summarise a session's context")
    .option('--from <turn>', 'the first turn to summarise', Number)
    .option('--to <turn>', 'the last turn to summarise', Number)
    .option('--instructions <text>', 'what the summary should keep')
    .action(async (id: string, range: SignalInput<'compact'>) => (await load()).signal(id, 'compact', range));
  for (const [name, decision] of [
    ['approve', 'allow'],
    ['deny', 'deny'],
  ] as const) {
    const answer = command(name, `${name} a waiting call`)
      .argument('[toolUseId]', 'may be left out if only one is waiting')
      .option('--all', 'every waiting call')
      .option('--tool <name>', 'every waiting call of this tool')
      .option('--reason <text>', 'tell the model the reason for a denial')
      .option('--answer <text>', "an option's number or your own words; once for each question", addOne)
      .action(async (id: string, toolUseId: string | undefined, flags: DecideFlags) =>
        (await load()).answer(id, toolUseId, decision, flags),
      );
    if (name === 'approve') answer.option('--always', 'also save a rule that allows such calls in this project');
  }
  command('limits', 'change the budget or the deadline')
    .option('--max-budget-usd <dollars>', 'the new total, or none', dollarsOrNone)
    .option('--deadline <when>', 'a duration from now, or a time')
    .option('--idle-timeout <duration>', 'the new wait for a message; 0s closes an idle session')
    .action(async (id: string, limits: SignalInput<'setLimits'>) => (await load()).signal(id, 'setLimits', limits));
  command('cancel', 'end a session or a batch').action(lazy('cancel', load));
}

function addReview(program: Command): void {
  const command = (name: string, description: string): Command =>
    program.command(name).description(description).argument('<id>', 'the id of a session');

  command('diff', 'show what a session or a batch changed')
    .option('--from <turn>', 'from the end of this turn (default: 0, the start)', Number)
    .option('--to <turn>', 'to the end of this turn (default: the last)', Number)
    .option('--stat', 'only the files and the counts')
    .action(lazy('diff', () => import('./commands/review.js')));
  command('rewind', "take a session's files and conversation back to a turn")
    .option('--to <turn>', 'the last turn to keep; 0 is the start', Number)
    .addOption(new Option('--undo', 'take back the last rewind').conflicts(['to', 'only', 'compensate']))
    .addOption(new Option('--only <what>', 'rewind only that').choices(['files', 'conversation']))
    .option('--everything', "also undo others' changes")
    .option('--compensate', 'also have custom tools undo what they did')
    .option('--yes', 'do not ask')
    .action(lazy('rewind', () => import('./commands/review.js')));
  command('fork', 'copy a conversation into a new session')
    .option('--at <turn>', 'up to this turn (default: the last)', Number)
    .option('--session-id <id>', 'the id of the new session')
    .action(lazy('fork', () => import('./commands/review.js')));
}
