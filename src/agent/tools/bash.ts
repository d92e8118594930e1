import fs from 'node:fs';
import { z } from 'zod';
import type { Effect } from '../../core/effects';
import { oneLine } from '../../core/text';
import type { Exit } from '../../platform/commands/command-runner';
import { refreshOverlays } from '../../platform/sandbox/namespaces';
import { inScratch } from '../../platform/sandbox/path-rules';
import type { ShellParser } from '../../platform/shell/parser';
import { proveReadOnly } from '../../platform/shell/read-only';
import { type BuiltInTool, defineTool, type ToolOutput } from './define-tool';
import { OUTCOME_UNKNOWN, STOPPED_BECAUSE } from './result-texts';
import { taskIdOf } from './tasks';
import type { ContextWith } from './tool-context';

const DEFAULT_TIMEOUT_MS = 120_000;
const MAX_TIMEOUT_MS = 600_000;
const MAX_TASKS = 32;
const MAX_OUTPUT_CHARS = 30_000;
/** Room after the output, for how the command ended. */
const FOOTER_CHARS = 5_000;

const input = z.object({
  command: z.string().min(1),
  timeout: z
    .number()
    .positive()
    .optional()
    .describe(`In milliseconds: ${DEFAULT_TIMEOUT_MS} by default, ${MAX_TIMEOUT_MS} at most`),
  description: z.string().optional().describe('What the command is for, in a few words'),
  run_in_background: z
    .boolean()
    .optional()
    .describe('Return a task id at once, with no time limit unless you give one. You are told when it ends'),
  dangerouslyDisableSandbox: z
    .boolean()
    .optional()
    .describe('Ask the user to let it run outside the sandbox. Only after the sandbox stopped what the task needs'),
});

type BashService = 'commands' | 'outputs' | 'sandbox';

export function createBash(shell: ShellParser): BuiltInTool<BashService> {
  const proof = (command: string): ReturnType<typeof proveReadOnly> => proveReadOnly(shell.parse(command));

  return defineTool({
    name: 'Bash',
    description: [
      'Runs a bash command and returns what it printed, stdout and stderr together.',
      'There is no terminal and no input, so pass the flags that keep a program from asking.',
      'The working directory carries over to the next call; variables and functions do not.',
      'Run servers and slow commands in the background. Whatever still runs when you finish is ended.',
      'If the command fails, the calls after it in the same answer are cancelled.',
    ].join(' '),
    input,
    subject: ({ command }) => command,
    validate({ command, dangerouslyDisableSandbox }, { sandbox }) {
      if (command.includes('\0')) return 'A command cannot hold a NUL character.';
      const named = dangerouslyDisableSandbox ? (command.match(/(?<![\w./-])\/tmp\/[^\s'";|&)]+/g) ?? []) : [];
      const own = named.find((file) => inScratch(sandbox, file) !== file && fs.existsSync(inScratch(sandbox, file)));
      return own && `Outside the sandbox, /tmp is another folder. There, your ${own} is ${inScratch(sandbox, own)}.`;
    },
    access: ({ command, dangerouslyDisableSandbox }) => ({
      kind: 'shell',
      command,
      script: shell.parse(command),
      isUnconfined: dangerouslyDisableSandbox,
    }),
    dryRun: ({ command }) => command,
    isReadOnly: ({ command }) => proof(command) !== undefined,
    isConcurrencySafe: ({ command }) => proof(command)?.changesDirectory === false,
    isIdempotent: true,
    isCommand: true,
    onInterrupt: 'cancel',
    maxResultChars: MAX_OUTPUT_CHARS + FOOTER_CHARS,

    async run({ command, timeout, run_in_background, dangerouslyDisableSandbox }, context) {
      const sandbox = dangerouslyDisableSandbox ? undefined : context.sandbox;
      if (run_in_background) return startTask(command, timeout ?? Number.MAX_SAFE_INTEGER, { ...context, sandbox });
      const { toolUseId, state, root, commands, outputs } = context;
      const timeoutMs = Math.min(timeout ?? DEFAULT_TIMEOUT_MS, MAX_TIMEOUT_MS);
      const job = { script: command, cwd: state.cwd, timeoutMs, sandbox, isReadOnly: proof(command) !== undefined };
      const exit = await commands.run(toolUseId, job, context);
      if (dangerouslyDisableSandbox && context.sandbox) await refreshOverlays(context.sandbox);
      if (exit.kind === 'not_started' && !fs.existsSync(state.cwd)) return backTo(root, state.cwd);

      const output = (await outputs.excerpt(toolUseId, MAX_OUTPUT_CHARS)).trimEnd();
      // By this name, hooks and the file tools find a folder in the sandbox's /tmp too.
      const cwd = exit.kind === 'exited' && exit.cwd ? inScratch(sandbox, exit.cwd) : state.cwd;
      const moved = cwd === state.cwd ? undefined : cwd;
      const effects: Effect[] = moved ? [{ kind: 'cwd', path: moved }] : [];
      const trouble = troubleWith(exit, timeoutMs);
      const lines = [output, trouble, moved && `[The working directory is now ${moved}]`];
      return {
        text: lines.filter(Boolean).join('\n'),
        isError: trouble !== undefined,
        wasStopped: exit.kind === 'stopped',
        effects,
      };
    },
  });
}

async function startTask(script: string, timeoutMs: number, context: ContextWith<BashService>): Promise<ToolOutput> {
  const { toolUseId, state, sandbox, commands, outputs, signal } = context;
  if (state.tasks.length >= MAX_TASKS) throw new Error(`${MAX_TASKS} tasks are running. Stop one, or wait for it.`);
  await commands.start(toolUseId, { script, cwd: state.cwd, timeoutMs, sandbox }, signal);
  const task = { id: taskIdOf('bash', toolUseId), toolUseId, summary: oneLine(script) };
  const text = `Started task ${task.id}. Its output goes to ${outputs.fileOf(toolUseId)}`;
  return { text, effects: [{ kind: 'task_started', task }] };
}

function troubleWith(exit: Exit, timeoutMs: number): string | undefined {
  switch (exit.kind) {
    case 'exited':
      return exit.code === 0 ? undefined : `[Exit code ${exit.code}]`;
    case 'timed_out':
      return `[Timed out after ${timeoutMs / 1000} s. The command and its children were ended.]`;
    case 'over_limit':
      return '[Its output passed the size limit. The command and its children were ended.]';
    case 'stopped':
      return `[Interrupted, because ${STOPPED_BECAUSE[exit.cause]}. It may have done part of its work.]`;
    case 'not_started':
      return `[bash could not be started: ${exit.why}]`;
    case 'unknown':
      return `[${OUTCOME_UNKNOWN}]`;
  }
}

/** Running the command somewhere else than the model thinks could do harm, so it has to ask again. */
function backTo(root: string, gone: string): ToolOutput {
  const text = `Not run: the working directory ${gone} no longer exists. It is now ${root}.`;
  return { text, isError: true, effects: [{ kind: 'cwd', path: root }] };
}
