import { Command, Option } from 'commander';
import type { SessionHandle } from '../client/run-handle';
import type { SignalInput } from '../core/signals';
import { splitRules } from '../permissions/split-rules';
import type { Environment } from '../settings/home';
import type { TemporalTarget } from '../settings/temporal';
import type { DecideFlags } from './approvals';
import type { BatchFlags } from './batch';
import type { CatalogFlags } from './catalog';
import type { RewindFlags } from './review';
import type { RunFlags } from './run';
import { addUpkeep } from './upkeep-commands';

/** What the command line cannot import for itself. */
export interface Wiring {
  readonly env: Environment;
  /** The file that Node runs, for starting a worker in the background. */
  readonly entry: string;
  runWorker(target: TemporalTarget): Promise<void>;
}

/** Each command loads its own code, so that none pays for what the others import. */
export function createProgram(wiring: Wiring): Command {
  const program = new Command('longhaul')
    .description('Durable coding agents, run as Temporal workflows.')
    .exitOverride();

  program
    .command('run')
    .description('start a session in this folder and follow it')
    .argument('[prompt]', 'the task; read from stdin if left out')
    .addOption(new Option('--output-format <format>').choices(['text', 'json']).default('text'))
    .option('--session-id <id>', 'the id of the session, and of its workflow')
    .option('--resume <id>', 'continue a closed session')
    .option('--detach', 'print the id and leave the session running')
    .option('--model <id>', 'the model to use')
    .option('--fallback-model <id>', 'the model to go on with if that one stays overloaded')
    .option('--effort <level>', 'low, medium, high, xhigh or max')
    .option('--max-turns <count>', 'stop after this many answers', Number)
    .option('--max-budget-usd <dollars>', 'stop once this much is spent', Number)
    .option('--deadline <when>', 'stop after a duration such as 8h, or at a time such as 2027-01-31T07:00Z')
    .option('--token-target <count>', 'prompt the model on if it stops well short of this many output tokens', Number)
    .option('--verify <command>', 'the work is done only when this passes')
    .option('--verify-attempts <count>', 'how often the check may fail (default: 5)', Number)
    .option('--protect <glob>', 'fail the check if these files change; may be repeated', addOne)
    .option('--json-schema <schema>', 'the final answer must be JSON that fits this')
    .option('--judge <criteria>', 'have a model review the work once the checks have passed')
    .option('--permission-mode <mode>', 'default, acceptEdits, plan, dontAsk, auto or bypassPermissions')
    .option('--allowedTools <rules...>', 'what needs no approval, such as Edit,"Bash(npm test *)"', addRules)
    .option('--disallowedTools <rules...>', 'what is denied', addRules)
    .option('--add-dir <folder>', 'one more folder to work in; may be repeated', addOne)
    .option('--approval-timeout <duration>', 'how long a call waits for approval before it is denied')
    .option('--trust', "use the project's hooks, MCP servers and allow rules in this session")
    .option('--bare', "ignore the user's and the project's settings, instructions, skills, agents and memory")
    .option('--agent <name>', 'be the agent that a file in .claude/agents defines')
    .addOption(mcpConfigOption())
    .option('--profile', 'print how long each stage of the start took')
    .option('--sandbox', 'confine commands to the workspace, without a network')
    .option('--no-sandbox', 'do not, whatever the mode')
    .option('--append-system-prompt <text>', 'add to the system prompt')
    .action(async (prompt: string | undefined, flags: RunFlags) =>
      (await import('./run.js')).run(prompt, flags, wiring),
    );

  addBatches(program, wiring);
  addSteering(program, wiring);
  addReview(program, wiring);
  addExtensions(program, wiring);

  program
    .command('trust')
    .description("let this folder's own hooks, MCP servers and allow rules apply")
    .option('--revoke', 'take that back')
    .action(async (flags: { revoke?: boolean }) => (await import('./trust.js')).trust(flags, wiring));

  addUpkeep(program, wiring);

  return program;
}

function addBatches(program: Command, wiring: Wiring): void {
  program
    .command('batch')
    .description('run a job over many items and follow it')
    .argument('[jobfile]', 'YAML or JSON')
    .addOption(new Option('--output-format <format>').choices(['text', 'json']).default('text'))
    .addOption(new Option('--dry-run', 'show the plan and spend nothing').conflicts('retry'))
    .option('--batch-id <id>', 'the id of the batch, and of its workflow')
    .option('--detach', 'print the id and leave the batch running')
    .option('--retry <id>', 'run again what did not succeed in that batch')
    .option('--guidance <text>', 'add to the prompts of a retry')
    .option('--model <id>', "use this instead of the job's")
    .option('--max-budget-usd <dollars>', 'pause once this much is spent', Number)
    .option('--deadline <when>', 'pause after a duration, or at a time')
    .option('--approval-timeout <duration>', 'how long a call waits for approval before it is denied')
    .action(async (file: string | undefined, flags: BatchFlags) =>
      (await import('./batch.js')).batch(file, flags, wiring),
    );
  program
    .command('report')
    .description('write the HTML report of a batch, and print its path')
    .argument('<id>', 'the id of a batch')
    .option('--output <file>', "by default, in the batch's own folder")
    .action(async (id: string, flags: object) => (await import('./batch.js')).report(id, flags, wiring));
}

function addSteering(program: Command, wiring: Wiring): void {
  const command = (name: string, description: string): Command =>
    program.command(name).description(description).argument('<id>', 'the id of a running session or batch');
  const steer = async (id: string, act: (session: SessionHandle) => Promise<void>): Promise<void> =>
    (await import('./steer.js')).steer(id, wiring, act);

  command('send', 'give a session a message, which it reads at the next safe point')
    .argument('<text>')
    .action((id: string, text: string) => steer(id, (session) => session.signal('message', { text })));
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
        steer(id, async (session) => (await import('./approvals.js')).decide(session, toolUseId, decision, flags)),
      );
  }
  command('limits', 'change the budget or the deadline')
    .option('--max-budget-usd <dollars>', 'in all, with what has been spent', Number)
    .option('--deadline <when>', 'a duration from now, or a time')
    .action((id: string, limits: SignalInput<'setLimits'>) =>
      steer(id, (session) => session.signal('setLimits', limits)),
    );
  command('cancel', 'end a session').action((id: string) => steer(id, (session) => session.cancel()));
}

function addReview(program: Command, wiring: Wiring): void {
  const command = (name: string, description: string): Command =>
    program.command(name).description(description).argument('<id>', 'the id of a session');

  command('diff', 'show what changed in the workspace during a session')
    .option('--from <turn>', 'from the end of this turn (default: 0, the start)', Number)
    .option('--to <turn>', 'to the end of this turn (default: the last)', Number)
    .option('--stat', 'only the files and the counts')
    .action(async (id: string, flags: object) => (await import('./review.js')).diff(id, flags, wiring));
  command('rewind', 'put the files and the conversation back to the end of a turn')
    .option('--to <turn>', '0 is the start', Number)
    .addOption(new Option('--undo', 'take back the last rewind').conflicts(['to', 'only', 'compensate']))
    .addOption(new Option('--only <what>').choices(['files', 'conversation']))
    .option('--compensate', 'also have custom tools undo what they did')
    .option('--yes', 'do not ask')
    .action(async (id: string, flags: RewindFlags) => (await import('./review.js')).rewind(id, flags, wiring));
  command('fork', "make a new session from this one's conversation")
    .option('--at <turn>', 'up to this turn (default: the last)', Number)
    .option('--session-id <id>', 'the id of the new session')
    .action(async (id: string, flags: object) => (await import('./review.js')).fork(id, flags, wiring));
}

function addExtensions(program: Command, wiring: Wiring): void {
  program
    .command('catalog')
    .description('list every agent, skill and tool that a session here would find, with its source')
    .addOption(new Option('--output-format <format>').choices(['text', 'json']).default('text'))
    .option('--trust', "start the project's MCP servers too")
    .addOption(mcpConfigOption())
    .action(async (flags: CatalogFlags) => (await import('./catalog.js')).catalog(flags, wiring));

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
        (await import('./mcp.js'))[verb](name, flags, wiring),
      );
  }
}

function mcpConfigOption(): Option {
  return new Option('--mcp-config <file>', 'more MCP servers, in a file or as JSON; may be repeated').argParser(addOne);
}

function addOne(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

function addRules(value: string, earlier: string[] = []): string[] {
  return [...earlier, ...splitRules(value)];
}
