import { z } from 'zod';
import { fillShell } from '../features/batch/job/template';
import { type Job, jobSchema } from '../core/job';
import { parseOrExplain } from '../core/parse';
import { childOutput } from './agent';
import { defineTool, MAX_RESULT_CHARS } from './define-tool';
import { taskIdOf } from './tasks';

const input = z.object({
  prompt: z
    .string()
    .optional()
    .describe('The task for one item. {{item}} stands for it, and {{name}} for its last path part'),
  stages: z
    .array(z.object({ prompt: z.string(), outputSchema: z.looseObject({}).optional(), gather: z.boolean().optional() }))
    .optional()
    .describe('Instead of prompt: agents in turn, each given {{previous}}. A last one may gather all {{results}}'),
  items: z.union([z.array(z.string()), z.object({ glob: z.string() }), z.object({ file: z.string() })]),
  verify: z.string().optional().describe('A command that must pass for an item to count. It may use {{item}}'),
  setup: z.string().optional().describe('A command that prepares a fresh worktree'),
  codemod: z.string().optional().describe('A command that tries the change first. If that passes, no agent runs'),
  finalCheck: z.string().optional().describe('A command that must pass on the finished branch'),
  protect: z.array(z.string()).optional().describe('Globs of files that no item may change'),
  dependsOn: z.record(z.string(), z.array(z.string())).optional(),
  isolation: z.enum(['worktree', 'none']).optional(),
  branch: z.string().optional().describe('A new branch, which gets one commit for each item'),
  concurrency: z.int().positive().max(32).optional(),
  canary: z.int().positive().optional().describe('Try this many first, and stop if half fail'),
  run_in_background: z.boolean().optional(),
});
type Input = z.infer<typeof input>;

export const batch = defineTool({
  name: 'Batch',
  description:
    'Runs one task for each of many items, each by its own agent in a worktree of the last commit, checks each, and merges those that pass onto a branch. Gives the outcome of every item.',
  input,
  subject: subjectOf,
  async validate(given, { delegation, policy, toolUseId }) {
    for (const use of usesOf(jobOf(given))) {
      const objection = await delegation.objectionTo({ id: toolUseId, ...use }, policy);
      if (objection) return `A batch may run and read only what this session may without approval. ${objection}`;
    }
    return undefined;
  },
  isIdempotent: true,
  startsChild: true,
  onInterrupt: 'cancel',
  maxResultChars: MAX_RESULT_CHARS,
  handoff: (given, { delegation, toolUseId }) =>
    delegation.briefBatch(taskIdOf('batch', toolUseId), jobOf(given), given.run_in_background ?? false),
  run: (given, context) => childOutput(taskIdOf('batch', context.toolUseId), subjectOf(given), undefined, context),
});

/** The calls that do what the runtime does for a job: run its commands and read its list. */
function usesOf({ setup, codemod, verify, finalCheck, items }: Job): { name: string; input: object }[] {
  const commands = [setup, codemod, verify, finalCheck].flatMap((template) =>
    template ? { name: 'Bash', input: { command: fillShell(template, { item: '', name: '' }).script } } : [],
  );
  if (Array.isArray(items) || 'command' in items) return commands;
  return [...commands, { name: 'Read', input: { file_path: 'file' in items ? items.file : items.glob } }];
}

function subjectOf({ prompt, stages, codemod }: Input): string {
  return prompt ?? stages?.[0]?.prompt ?? codemod ?? '';
}

function jobOf(given: Input): Job {
  const { run_in_background: _, ...job } = given;
  const stages = job.stages?.map((stage) => ({ ...stage, gather: stage.gather || undefined }));
  return parseOrExplain(jobSchema, { ...job, stages }, 'The job');
}
