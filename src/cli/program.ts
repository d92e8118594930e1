import { Command, Option } from 'commander';
import type { SessionHandle } from '../client/run-handle';
import type { SignalInput } from '../core/signals';
import type { AttachFlags } from './commands/attach';
import type { BatchFlags } from './commands/batch';
import type { CatalogFlags } from './commands/catalog';
import type { ChatFlags } from './commands/chat/chat';
import type { LsFlags } from './commands/ls';
import type { RewindFlags } from './commands/review';
import type { RunFlags } from './commands/run';
import type { ShowFlags } from './commands/show';
import type { DecideFlags } from './follow/approvals';
import {
  addOne,
  dollarsOrNone,
  formatOption,
  passEnvOption,
  mcpConfigOption,
  wholeNumber,
  withSessionOptions,
} from './options';
import type { Wiring } from './services/wiring';
import { addUpkeep } from './upkeep-commands';

/** Each command loads its own code, so that none pays for what the others import. */
export function createProgram(wiring: Wiring): Command {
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
    .action(async (prompt: string | undefined, flags: RunFlags) =>
      (await import('./commands/run.js')).run(prompt, flags, wiring),
    );
  withSessionOptions(program.command('chat'))
    .description('talk with a session, which outlasts the terminal')
    .action(async (flags: ChatFlags) => (await import('./commands/chat/chat.js')).chat(flags, wiring));

  addBatches(program, wiring);
  addWatching(program, wiring);
  addSteering(program, wiring);
  addReview(program, wiring);
  addExtensions(program, wiring);

  program
    .command('trust')
    .description("let this folder's own hooks, MCP servers and allow rules apply")
    .option('--revoke', 'take that back')
    .action(async (flags: { revoke?: boolean }) => (await import('./commands/trust.js')).trust(flags, wiring));

  addUpkeep(program, wiring);

  return program;
}

function addBatches(program: Command, wiring: Wiring): void {
  program
    .command('batch')
    .description('run a job over many items and follow it')
    .argument('[jobfile]', 'YAML or JSON')
    .addOption(formatOption('json'))
    .addOption(new Option('--dry-run', 'show the plan and spend nothing').conflicts('retry'))
    .option('--batch-id <id>', 'the id of the batch, and of its workflow')
    .option('--detach', 'print the id once the job is accepted, and leave the batch running')
    .option('--retry <id>', 'run again what did not succeed in that batch, with the job file if one is given')
    .option('--guidance <text>', 'add to the prompts of a retry')
    .option('--model <id>', "use this instead of the job's")
    .addOption(passEnvOption())
    .option(
      '--max-budget-usd <dollars>',
      'pause once this much is spent, or none (default: 5 an item, and at least 50)',
      dollarsOrNone,
    )
    .option('--deadline <when>', 'pause after a duration, or at a time')
    .option('--approval-timeout <duration>', 'how long a call waits for approval before it is denied')
    .action(async (file: string | undefined, flags: BatchFlags) =>
      (await import('./commands/batch.js')).batch(file, flags, wiring),
    );
  program
    .command('report')
    .description('write the HTML report of a batch, and print its path')
    .argument('<id>', 'the id of a batch')
    .option('--output <file>', "by default, in the batch's own folder")
    .action(async (id: string, flags: object) => (await import('./commands/report.js')).report(id, flags, wiring));
}

function addWatching(program: Command, wiring: Wiring): void {
  program
    .command('ls')
    .description('list sessions and batches, the running ones first')
    .addOption(formatOption('json'))
    .option('--limit <count>', 'at most this many', wholeNumber, 20)
    .option('--running', 'only those that have not closed')
    .option('--here', 'only those that were started in this folder')
    .action(async (flags: LsFlags) => (await import('./commands/ls.js')).ls(flags, wiring));
  program
    .command('attach')
    .description('follow a session or a batch, from its beginning')
    .argument('<id>')
    .addOption(formatOption('json', 'stream-json'))
    .option('--from <offset>', "an event's offset, or end", (value) => (value === 'end' ? value : wholeNumber(value)))
    .action(async (id: string, flags: AttachFlags) => (await import('./commands/attach.js')).attach(id, flags, wiring));
  program
    .command('show')
    .description("print a session's transcript")
    .argument('<id>')
    .addOption(formatOption('jsonl'))
    .option('--full', 'do not shorten calls and results')
    .action(async (id: string, flags: ShowFlags) => (await import('./commands/show.js')).show(id, flags, wiring));
  program
    .command('log')
    .description("print a session's events: transitions, requests, decisions and hooks")
    .argument('<id>')
    .addOption(formatOption('jsonl'))
    .option('--from <offset>', 'only the events after this offset', wholeNumber)
    .action(async (id: string, flags: ShowFlags) => (await import('./commands/show.js')).log(id, flags, wiring));
}

function addSteering(program: Command, wiring: Wiring): void {
  const command = (name: string, description: string): Command =>
    program.command(name).description(description).argument('<id>', 'the id of a running session or batch');
  const steer = async (id: string, act: (session: SessionHandle) => Promise<void>): Promise<void> =>
    (await import('./services/with-client.js')).withClient(wiring, (client) => act(client.attach(id)));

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

function addReview(program: Command, wiring: Wiring): void {
  const command = (name: string, description: string): Command =>
    program.command(name).description(description).argument('<id>', 'the id of a session');

  command('diff', 'show what a session changed in the workspace, or a batch on its branch')
    .option('--from <turn>', 'from the end of this turn (default: 0, the start)', Number)
    .option('--to <turn>', 'to the end of this turn (default: the last)', Number)
    .option('--stat', 'only the files and the counts')
    .action(async (id: string, flags: object) => (await import('./commands/review.js')).diff(id, flags, wiring));
  command('rewind', "undo the session's changes to the files, and its conversation, after a turn")
    .option('--to <turn>', '0 is the start', Number)
    .addOption(new Option('--undo', 'take back the last rewind').conflicts(['to', 'only', 'compensate']))
    .addOption(new Option('--only <what>').choices(['files', 'conversation']))
    .option('--everything', "put the whole workspace back, and so undo others' changes too")
    .option('--compensate', 'also have custom tools undo what they did')
    .option('--yes', 'do not ask')
    .action(async (id: string, flags: RewindFlags) => (await import('./commands/review.js')).rewind(id, flags, wiring));
  command('fork', "make a new session from this one's conversation")
    .option('--at <turn>', 'up to this turn (default: the last)', Number)
    .option('--session-id <id>', 'the id of the new session')
    .action(async (id: string, flags: object) => (await import('./commands/review.js')).fork(id, flags, wiring));
}

function addExtensions(program: Command, wiring: Wiring): void {
  program
    .command('catalog')
    .description('list every agent, skill and tool that a session here would find, with its source')
    .addOption(formatOption('json'))
    .option('--trust', "start the project's MCP servers too")
    .addOption(mcpConfigOption())
    .action(async (flags: CatalogFlags) => (await import('./commands/catalog.js')).catalog(flags, wiring));

  const mcp = program.command('mcp').description('manage the logins of MCP servers');
  for (const [verb, description] of [
    ['login', 'authorise Longhaul with a server that uses OAuth'],
    ['logout', "forget a server's tokens"],
  ] as const) {
    mcp
      .command(verb)
      .description(description)
      .argument('<name>', 'the name of the server')
      .addOption(mcpConfigOption())
      .action(async (name: string, flags: { mcpConfig?: string[] }) =>
        (await import('./commands/mcp.js'))[verb](name, flags, wiring),
      );
  }
}
