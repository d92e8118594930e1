import { z } from 'zod';
import { type Job, jobSchema } from '../../core/job';
import { parseOrExplain } from '../../core/parse';
import { fillShell, fillText, placeholdersIn } from '../../engines/templates/template';
import { childOutput } from './agent';
import { type BuiltInTool, defineTool, STARTS_CHILD } from './define-tool';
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
  mayEditChecks: z
    .array(z.string())
    .optional()
    .describe('Globs of the tests and check settings that items are meant to change'),
  testReport: z.string().optional().describe('The JUnit XML or TAP file that verify writes'),
  dependsOn: z.record(z.string(), z.array(z.string())).optional(),
  isolation: z.enum(['worktree', 'none']).optional(),
  branch: z.string().optional().describe('A new branch, which gets one commit for each item'),
  base: z.string().optional().describe('The ref that the branch starts from. HEAD by default'),
  commitMessage: z.string().optional().describe("An item's commit message. It may use {{item}}"),
  regenerate: z
    .record(z.string(), z.string())
    .optional()
    .describe('By glob, the command that makes a generated file again after a conflict'),
  concurrency: z.int().positive().max(32).optional(),
  canary: z.int().positive().optional().describe('Try this many first, and stop if half fail'),
  run_in_background: z.boolean().optional(),
});
type Input = z.infer<typeof input>;

export const batch: BuiltInTool<'delegation' | 'handedBack' | 'policy'> = defineTool({
  name: 'Batch',
  description:
    'Runs one task for each of many items, each by its own agent in a worktree of the last commit, checks each, and merges those that pass onto a branch. Gives the outcome of every item.',
  input,
  subject: subjectOf,
  async validate(given, { delegation, policy, toolUseId }) {
    const job = jobOf(given);
    if (mayReportLeave(job))
      return 'testReport must be a relative path that stays in the workspace for every item. With items.file, it takes no placeholder.';
    for (const use of usesOf(job)) {
      const objection = await delegation.objectionTo({ id: toolUseId, ...use }, policy);
      if (objection) return `A batch may run and read only what this session may without approval. ${objection}`;
    }
    return undefined;
  },
  ...STARTS_CHILD,
  handoff: (given, { delegation, toolUseId }) =>
    delegation.prepareBatch(taskIdOf('batch', toolUseId), jobOf(given), given.run_in_background ?? false),
  run: (given, context) => childOutput(taskIdOf('batch', context.toolUseId), subjectOf(given), undefined, context),
});

/** The calls that do what the runtime does for a job: run its commands, and read its list and its test report. */
function usesOf(job: Job): { name: string; input: object }[] {
  const { setup, codemod, verify, finalCheck, regenerate = {}, items, testReport } = job;
  const filled = [setup, codemod, verify, finalCheck].flatMap((template) =>
    template ? fillShell(template, { item: '', name: '' }).script : [],
  );
  const list = 'file' in items ? [items.file] : 'glob' in items ? [items.glob] : [];
  return [
    ...[...filled, ...Object.values(regenerate)].map((command) => ({ name: 'Bash', input: { command } })),
    ...[...list, ...(testReport ? [testReport] : [])].map((file_path) => ({ name: 'Read', input: { file_path } })),
  ];
}

/** The runtime reads and deletes the report by itself, so no item may lead it out of the item's folder. */
function mayReportLeave({ testReport, items }: Job): boolean {
  if (testReport === undefined) return false;
  const leaves = (file: string): boolean => /^[/~]|(?:^|\/)\.\.(?:\/|$)/.test(file);
  if (placeholdersIn(testReport).length === 0) return leaves(testReport);
  if (!Array.isArray(items)) return !('glob' in items) || leaves(items.glob) || leaves(testReport);
  return items
    .filter((item) => typeof item === 'string')
    .some((item) => leaves(fillText(testReport, { item, name: item.split('/').findLast(Boolean) ?? item })));
}

function subjectOf({ prompt, stages, codemod }: Input): string {
  return prompt ?? stages?.[0]?.prompt ?? codemod ?? '';
}

function jobOf(given: Input): Job {
  const { run_in_background: _, ...job } = given;
  const stages = job.stages?.map((stage) => ({ ...stage, gather: stage.gather || undefined }));
  return parseOrExplain(jobSchema, { ...job, stages }, 'The job');
}
