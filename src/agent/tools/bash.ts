import fs from 'node:fs';
import { z } from 'zod';
import { oneLine } from '../../core/text';
import type { Command, Exit } from '../../platform/commands/command-runner';
import { refreshOverlays } from '../../platform/sandbox/namespaces';
import { inScratch } from '../../platform/sandbox/path-rules';
import { mayDestroy } from '../../platform/shell/destructive';
import { answerCodesOf, answeredBy } from '../../platform/shell/exit-codes';
import type { ShellParser } from '../../platform/shell/parser';
import { proveReadOnly } from '../../platform/shell/read-only';
import type { ParsedScript } from '../../platform/shell/script';
import { type Inheritance, inheritanceOf, mayExportUnknown, NO_INHERITANCE } from './bash-variables';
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

/** The two streams share one pipe, which alone keeps their order. So `stdout` has both. */
const NO_OUTPUT = { stdout: '', stderr: '', interrupted: false, isImage: false };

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
    .describe(
      'Ask the user to let it run outside the sandbox, without the variables you exported. Only after the sandbox stopped what the task needs',
    ),
});

type BashService = 'commands' | 'outputs' | 'sandbox' | 'sealingKey';

export function createBash(shell: ShellParser): BuiltInTool<BashService> {
  const proof = (command: string): ReturnType<typeof proveReadOnly> => proveReadOnly(shell.parse(command));

  function answerIn(exit: Exit, script: ParsedScript, output: string): string | undefined {
    if (exit.kind !== 'exited') return undefined;
    const failed = exit.failed === undefined ? undefined : shell.parse(exit.failed);
    const program = answeredBy(script, { code: exit.code, failed, output });
    return program && `Exit code ${exit.code}, which is the answer of ${program} and not an error`;
  }

  return defineTool({
    name: 'Bash',
    description: [
      'Runs a bash command and returns what it printed, stdout and stderr together, without colours or redrawn lines.',
      'Of a long output you get both ends, the failures between them, and a file with all of it.',
      'There is no terminal and no input, so pass the flags that keep a program from asking.',
      'The working directory and exported variables carry over to the next call, so an activated environment stays active; functions, aliases and shell options do not.',
      'Run servers and slow commands in the background. Whatever still runs when you finish is ended.',
      'If the command fails or is denied, the calls after it in the same answer are cancelled; a failed change to a file cancels none. A final grep, diff or test that exits with 1 has not failed.',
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
    isDestructive: ({ command }) => mayDestroy(shell.parse(command)),
    isConcurrencySafe: ({ command }) => proof(command)?.changesDirectory === false,
    isIdempotent: true,
    isCommand: true,
    onInterrupt: 'cancel',
    maxResultChars: MAX_OUTPUT_CHARS + FOOTER_CHARS,

    async run({ command, timeout, run_in_background, dangerouslyDisableSandbox }, context) {
      const { toolUseId, state, root, commands, outputs } = context;
      const script = shell.parse(command);
      const sandbox = dangerouslyDisableSandbox ? undefined : context.sandbox;
      // The user approves the command as it is written, and has seen nothing of what was exported in the sandbox.
      const { carried, after } =
        sandbox === context.sandbox ? await inheritanceOf(command, script, context) : NO_INHERITANCE;
      const base = { script: command, cwd: state.cwd, sandbox, carried };
      if (run_in_background)
        return startTask({ ...base, timeoutMs: timeout ?? Number.MAX_SAFE_INTEGER }, after(), context);

      const timeoutMs = Math.min(timeout ?? DEFAULT_TIMEOUT_MS, MAX_TIMEOUT_MS);
      const job = { ...base, timeoutMs, isReadOnly: proof(command) !== undefined, answerCodes: answerCodesOf(script) };
      const progress = mayExportUnknown(script, command) ? (): void => undefined : context.progress;
      const exit = await commands.run(toolUseId, job, { signal: context.signal, progress });
      if (dangerouslyDisableSandbox && context.sandbox) await refreshOverlays(context.sandbox);
      if (exit.kind === 'not_started' && !fs.existsSync(state.cwd)) return backTo(root, state.cwd);

      const output = (await outputs.excerpt(toolUseId, MAX_OUTPUT_CHARS)).trimEnd();
      // By this name, hooks and the file tools find a folder in the sandbox's /tmp too.
      const cwd = exit.kind === 'exited' && exit.cwd ? inScratch(sandbox, exit.cwd) : state.cwd;
      const moved = cwd === state.cwd ? undefined : cwd;
      const { effects, notes } = after(exit);
      const answer = answerIn(exit, script, output);
      const trouble = answer ? undefined : troubleWith(exit, timeoutMs);
      const lines = [
        output,
        trouble,
        answer && `[${answer}]`,
        ...notes,
        moved && `[The working directory is now ${moved}]`,
      ];
      return {
        text: lines.filter(Boolean).join('\n'),
        isError: trouble !== undefined,
        wasStopped: exit.kind === 'stopped',
        effects: moved ? [...effects, { kind: 'cwd', path: moved }] : effects,
        response: { ...NO_OUTPUT, stdout: output, returnCodeInterpretation: answer },
        error: exit.kind === 'exited' && trouble ? `Exit code ${exit.code}\n${output}`.trimEnd() : undefined,
      };
    },
  });
}

async function startTask(
  command: Command,
  { effects, notes }: ReturnType<Inheritance['after']>,
  { toolUseId, state, commands, outputs, signal }: ContextWith<BashService>,
): Promise<ToolOutput> {
  if (state.tasks.length >= MAX_TASKS) throw new Error(`${MAX_TASKS} tasks are running. Stop one, or wait for it.`);
  await commands.start(toolUseId, command, signal);
  const task = { id: taskIdOf('bash', toolUseId), toolUseId, summary: oneLine(command.script) };
  return {
    text: [`Started task ${task.id}. Its output goes to ${outputs.fileOf(toolUseId)}`, ...notes].join('\n'),
    effects: [...effects, { kind: 'task_started', task }],
    response: { ...NO_OUTPUT, backgroundTaskId: task.id },
  };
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
