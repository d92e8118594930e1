import { type Command, InvalidArgumentError, Option } from 'commander';
import type { Budget } from '../core/limits';
import { splitRules } from '../engines/permissions/rule-syntax';

type Action = (...args: never[]) => Promise<void>;

/** Each command loads its own code, so that none pays for what the others import. */
export function lazy<Name extends string>(
  name: Name,
  load: () => Promise<Record<NoInfer<Name>, Action>>,
): () => Promise<void> {
  return async (...args) => (await load())[name](...args);
}

/** Those of `run` and `chat`. Most are the session's input of the same name. */
export function withSessionOptions(command: Command): Command {
  return command
    .option('--session-id <id>', 'the id of the session, and of its workflow')
    .option('-r, --resume <id>', 'continue a closed session')
    .addOption(new Option('-c, --continue', "continue this folder's latest session").conflicts('resume'))
    .option('--file <path>', 'attach text, an image, a PDF or a notebook; may be repeated', addOne)
    .option('--model <id>', 'the model to use')
    .option('--fallback-model <id>', 'the model to go on with if that one refuses or stays overloaded')
    .option('--effort <level>', 'low, medium, high, xhigh or max')
    .option('--max-turns <count>', 'stop after this many answers', Number)
    .option('--max-budget-usd <dollars>', 'stop once this much is spent, or none (default: 50)', dollarsOrNone)
    .option('--deadline <when>', 'stop after a duration such as 8h, or at a time such as 2027-01-31T07:00Z')
    .option('--token-target <count>', 'prompt the model on if it stops well short of this many output tokens', Number)
    .option('--idle-timeout <duration>', 'once it has finished, stay open this long for another message')
    .option('--verify <command>', 'the work is done only when this passes')
    .option('--verify-attempts <count>', 'how often the check may fail (default: 5)', Number)
    .option('--protect <glob>', 'fail the check if these files change; may be repeated', addOne)
    .option(
      '--may-edit-checks <glob>',
      'tests and check settings that the work is meant to change; may be repeated',
      addOne,
    )
    .option('--test-report <path>', 'the JUnit XML or TAP file that the check writes')
    .option('--json-schema <schema>', 'the final answer must be JSON that fits this')
    .option('--judge <criteria>', 'have a model review the work once the checks have passed')
    .option('--required-tools <names...>', 'the work is done only once each of these tools has been used', addRules)
    .option('--label-rounds', 'have a cheap model sum up each round of calls in a line (the default in chat)')
    .option('--no-label-rounds', 'do without those labels')
    .option('--permission-mode <mode>', 'default, acceptEdits, plan, dontAsk, auto or bypassPermissions')
    .option('--dangerously-skip-permissions', 'the same as --permission-mode bypassPermissions')
    .option('--allowedTools <rules...>', 'what needs no approval, such as Edit,"Bash(npm test *)"', addRules)
    .option('--disallowedTools <rules...>', 'what is denied', addRules)
    .option('--add-dir <folder>', 'one more folder to work in; may be repeated', addOne)
    .addOption(passEnvOption())
    .option('--approval-timeout <duration>', 'how long a call waits for approval before it is denied')
    .option('--trust', "use the project's hooks, MCP servers and allow rules in this session")
    .option('--bare', "ignore the user's and the project's settings, instructions, skills, agents and memory")
    .option('--agent <name>', 'be the agent that a file in .claude/agents defines')
    .addOption(mcpConfigOption())
    .addOption(pluginDirOption())
    .option('--sandbox', 'confine commands and file tools to the workspace (the default)')
    .option('--no-sandbox', 'run them with all your rights')
    .option('--system-prompt <text>', "use this in place of Longhaul's instructions on how to work")
    .option('--append-system-prompt <text>', 'add to the system prompt');
}

/** The default is text. */
export function formatOption(...others: string[]): Option {
  return new Option('--output-format <format>').choices(['text', ...others]).default('text');
}

export function wholeNumber(value: string): number {
  if (!/^\d+$/.test(value)) throw new InvalidArgumentError('It must be a whole number.');
  return Number(value);
}

export function dollarsOrNone(value: string): Budget {
  if (value === 'none') return value;
  const dollars = Number(value);
  if (!(dollars > 0 && dollars < Infinity)) throw new InvalidArgumentError('It must be dollars above 0, or none.');
  return dollars;
}

export function mcpConfigOption(): Option {
  return new Option('--mcp-config <file>', 'more MCP servers, in a file or as JSON; may be repeated').argParser(addOne);
}

export function pluginDirOption(): Option {
  return new Option('--plugin-dir <folder>', 'load a plugin without installing it; may be repeated').argParser(addOne);
}

export function passEnvOption(): Option {
  return new Option('--pass-env <name>', 'a secret variable that commands may have; may be repeated').argParser(
    addNames,
  );
}

export function addOne(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

function addNames(value: string, earlier: string[] = []): string[] {
  return [...earlier, ...value.split(',').map((name) => name.trim())];
}

function addRules(value: string, earlier: string[] = []): string[] {
  return [...earlier, ...splitRules(value)];
}
