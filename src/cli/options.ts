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
    .option('--session-id <id>', "the session's id, and its workflow's")
    .option('-r, --resume <id>', 'continue a closed session')
    .addOption(new Option('-c, --continue', "continue this folder's latest session").conflicts('resume'))
    .option('--file <path>', 'attach text, an image, a PDF or a notebook (repeatable)', addOne)
    .option('--model <id>', 'a model id, or `opus`, `sonnet`, `haiku`, `fable` or `openai/NAME`')
    .option('--fallback-model <id>', 'takes over if the model refuses or stays overloaded')
    .option('--effort <level>', 'how hard the model thinks: low, medium, high, xhigh or max')
    .option('--max-turns <count>', 'stop after this many answers', Number)
    .option('--max-budget-usd <dollars>', 'stop once this much is spent, or none (default: 50)', dollarsOrNone)
    .option('--deadline <when>', 'stop after a duration, or at a time such as 2027-01-31T07:00Z')
    .option('--token-target <count>', 'urge the model on if it stops well short of this many output tokens', Number)
    .option('--idle-timeout <duration>', 'when finished, wait this long for another message')
    .option('--verify <command>', 'the work is done only when this passes')
    .option('--verify-attempts <count>', 'how often the check may fail (default: 5)', Number)
    .option('--protect <glob>', 'fail the check if these files change (repeatable)', addOne)
    .option(
      '--may-edit-checks <glob>',
      'tests and check settings that the work is meant to change (repeatable)',
      addOne,
    )
    .option('--test-report <path>', 'the JUnit XML or TAP file that the check writes')
    .option('--json-schema <schema>', 'the final answer must be JSON that fits this')
    .option('--judge <criteria>', 'have a model review the work once the checks have passed')
    .option('--required-tools <names...>', 'tools that must be used before the work is done', addRules)
    .option('--label-rounds', 'have the cheap model label each round of calls (the default in chat)')
    .option('--no-label-rounds', 'do without those labels')
    .option('--permission-mode <mode>', 'one of default, acceptEdits, plan, dontAsk, auto and bypassPermissions')
    .option('--dangerously-skip-permissions', 'the mode bypassPermissions; the sandbox stays on')
    .option(
      '--allowedTools <rules...>',
      'rules for what needs no approval, such as `Edit,"Bash(npm test *)"`',
      addRules,
    )
    .option('--disallowedTools <rules...>', 'rules for what is denied', addRules)
    .option('--add-dir <folder>', 'one more folder to work in (repeatable)', addOne)
    .addOption(passEnvOption())
    .addOption(approvalTimeoutOption())
    .option('--trust', "use the project's hooks, MCP servers and allow rules in this session")
    .option(
      '--bare',
      'ignore user and project settings, deny rules included, and instructions, skills, agents and memory',
    )
    .option('--agent <name>', 'run as an agent from `.claude/agents`')
    .addOption(mcpConfigOption())
    .addOption(pluginDirOption())
    .option('--sandbox', 'confine commands and file tools to the workspace (the default)')
    .option('--no-sandbox', 'run them with all your rights')
    .option('--system-prompt <text>', "replace Longhaul's instructions on how to work")
    .option('--append-system-prompt <text>', 'add to the system prompt');
}

/** The default is text. */
export function formatOption(...others: string[]): Option {
  return new Option('--output-format <format>', 'how to print the result').choices(['text', ...others]).default('text');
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
  return new Option('--mcp-config <file>', 'more MCP servers, in a file or as JSON (repeatable)').argParser(addOne);
}

export function pluginDirOption(): Option {
  return new Option('--plugin-dir <folder>', 'load a plugin without installing it (repeatable)').argParser(addOne);
}

export function passEnvOption(): Option {
  return new Option(
    '--pass-env <name>',
    'a secret variable, or a pattern such as `AWS_*`, that commands may have (repeatable)',
  ).argParser(addNames);
}

export function approvalTimeoutOption(): Option {
  return new Option(
    '--approval-timeout <duration>',
    'deny a call after this wait (default: 24h, or 0s if followed without a terminal)',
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
