import { z } from 'zod';
import { deliverSchema } from './delivery';
import { UserError } from './errors';
import { durationFrom, limitsSchema, MAX_PROMPT_CHARS, optionsSchema, textSchema } from './session-input';
import { plural } from './text';

export const MAX_ITEMS = 20_000;
const MAX_CONCURRENCY = 200;
const DEFAULT_CONCURRENCY = 8;
/** A branch is a file, and most file systems allow a name 255 bytes. */
const MAX_BRANCH_CHARS = 200;

/** What `git check-ref-format --branch` refuses. */
const NOT_A_BRANCH = /[\0- \x7F~^:?*[\\]|\.\.|@\{|^-|\.$|(^|\/)(\.|\/|$)|\.lock(\/|$)|^(@|HEAD)$/; // oxlint-disable-line no-control-regex

/** Shorter than this, and a worker that merely restarts would lose its items. */
const MIN_HOST_TIMEOUT = '5s';
export const DEFAULT_HOST_TIMEOUT = '10m';

export const DEFAULT_ROUNDS = 10;
const MAX_REPOS = 500;
const MAX_ROUNDS = 100;
export const MAX_MODELS = 8;
/** Of all that is sent to a running batch. Every later item is sent it. */
export const MAX_GUIDANCE_CHARS = 20_000;
const GROUPINGS = ['file', 'folder', 'rule'] as const;
export type Grouping = (typeof GROUPINGS)[number];

/** The ways to be rid of a finding without fixing it. */
const SILENCINGS = ['suppressions', 'casts', 'settings', 'deletions'] as const;
export type Silencing = (typeof SILENCINGS)[number];

const repoSchema = z
  .string()
  .regex(
    /^(?:(?:https?|ssh|git|file):\/\/|\/|\w[\w.-]*(?:@[\w.-]+)?:(?!:|\/\/))[^\p{Cc}]+$/u,
    'must be a git URL or an absolute path',
  )
  .refine(
    (url) => !/^https?:\/\/(?:[^/:]*:|gh[opsu]_|github_pat_)[^/]*@/.test(url),
    'holds a password or a token, which history would keep; use a credential helper',
  );

const shellSchema = textSchema.refine((command) => !command.includes('\0'), 'holds a NUL character');
const nameSchema = z.union([z.string(), z.number()], 'must be text or a number');
const namesSchema = z.union([nameSchema.transform((one) => [one]), z.array(nameSchema)], 'must be a list of items');
const cellSchema = z.union([nameSchema, z.boolean(), z.null(), z.array(nameSchema)]);

const surveySchema = z.strictObject({
  survey: shellSchema.describe('A compiler, linter or test command. Its findings become the items, round after round.'),
  groupBy: z
    .enum(GROUPINGS)
    .optional()
    .describe("Makes one item of the survey's findings for each `file` (the default), `folder` or `rule`."),
  report: shellSchema.optional().describe('The file that the survey writes, if it does not print its findings.'),
});
export type SurveyItems = z.infer<typeof surveySchema>;

const itemsSchema = z.union(
  [
    z.array(z.union([nameSchema, z.record(z.string(), cellSchema)])),
    z.strictObject({
      glob: textSchema.describe(
        'Matching paths, without symbolic links and what git ignores. A trailing slash means folders only. Hidden names need a dot in the pattern.',
      ),
    }),
    z.strictObject({
      file: shellSchema.describe(
        'A CSV or TSV table with a header, JSON, JSON lines, or one item a line. It is looked for beside the job, then in the current folder, or with `repo` in the repository.',
      ),
    }),
    z.strictObject({ command: shellSchema.describe('A command that prints one item a line, or JSON.') }),
    surveySchema,
  ],
  {
    error({ input }) {
      const [flaw] =
        (typeof input === 'object' && input && 'survey' in input && surveySchema.safeParse(input).error?.issues) || [];
      if (flaw) return [...flaw.path, flaw.message].join(': ');
      return 'must be a list of strings, numbers or flat objects, or just one of { glob }, { file }, { command } and { survey }';
    },
  },
);

const stageSchema = z.strictObject({
  prompt: textSchema.describe("The stage's task. `{{previous}}` is the answer of the stage before."),
  name: textSchema.optional().describe('A label for readers of the job.'),
  outputSchema: optionsSchema.shape.jsonSchema.describe('A JSON Schema for its answer.'),
  model: optionsSchema.shape.model.describe("Overrides the job's `model` or `models`."),
  gather: z
    .literal(true)
    .optional()
    .describe('If true, this last stage runs once, over the `{{results}}` of all items.'),
});
export type Stage = z.infer<typeof stageSchema>;

const fieldsSchema = z.strictObject({
  items: itemsSchema.describe(
    `Required. A list of up to ${plural(MAX_ITEMS, 'distinct item')}, or one of \`glob\`, \`file\`, \`command\` and \`survey\`. An item may be a flat object, whose keys are columns.`,
  ),
  prompt: textSchema.optional().describe('The task for each item. A job needs this, `stages` or `codemod`.'),
  outputSchema: optionsSchema.shape.jsonSchema.describe('A JSON Schema for the answer to `prompt`.'),
  stages: z.array(stageSchema).min(1, 'is empty').optional().describe('Agents that each item passes through in turn.'),
  dependsOn: z
    .record(z.string(), namesSchema)
    .optional()
    .describe('Maps an item, or its name, to the items that it waits for. A `dependsOn` column does the same.'),
  setup: shellSchema
    .optional()
    .describe('A command that prepares each clean checkout. Without it, your installed dependencies are copied.'),
  codemod: shellSchema
    .optional()
    .describe(
      'A command that tries the change first. If it changes something and `verify` passes, no model is called.',
    ),
  verify: optionsSchema.shape.verify.describe('A command that must pass for an item to succeed.'),
  testReport: optionsSchema.shape.testReport.describe(
    'The JUnit XML or TAP that `verify` writes: a file, a folder or a glob.',
  ),
  protect: optionsSchema.shape.protect.describe('Globs. An item that changes a matching file fails.'),
  mayEditChecks: optionsSchema.shape.mayEditChecks.describe(
    'Globs of the tests and check settings that the job is meant to change.',
  ),
  finalCheck: shellSchema.optional().describe('A command that must pass on the finished branch.'),
  allowUnchanged: z.boolean().optional().describe('If true, an item that changes nothing does not fail the batch.'),
  isolation: z
    .enum(['worktree', 'none'])
    .default('worktree')
    .describe(
      'With `none`, items share your folder, nothing is committed or undone, and `protect` does not bind the codemod. Otherwise each has a checkout.',
    ),
  branch: z
    .string()
    .max(MAX_BRANCH_CHARS)
    .refine((name) => !NOT_A_BRANCH.test(name), 'is not a name that git allows for a branch')
    .optional()
    .describe('The new branch that receives the commits.'),
  base: shellSchema.optional().describe('The ref that the branch starts from, `HEAD` by default.'),
  commitMessage: shellSchema
    .optional()
    .describe("A template for each item's commit, by default the prompt's first sentence."),
  regenerate: z
    .record(textSchema, shellSchema)
    .optional()
    .describe('Maps a glob, such as a lock file, to the command that makes it again after a conflict.'),
  concurrency: z
    .int()
    .positive()
    .max(MAX_CONCURRENCY)
    .default(DEFAULT_CONCURRENCY)
    .describe(
      'How many agents work at once. From 2 up, as many items again may meanwhile be getting ready or having their work checked.',
    ),
  canary: z.int().positive().optional().describe('How many items run first. The batch pauses if half of them fail.'),
  maxBudgetUsd: limitsSchema.shape.maxBudgetUsd.describe(
    'The dollars, or `none`, at which the whole batch pauses. The default is `maxBudgetUsdPerItem` of the settings for each item, and at least their `maxBudgetUsd`.',
  ),
  deadline: limitsSchema.shape.deadline.describe(
    'A duration such as `8h`, or a time with its zone, at which it pauses.',
  ),
  rounds: z
    .int()
    .positive()
    .max(MAX_ROUNDS)
    .optional()
    .meta({ description: 'The most rounds of a survey.', default: DEFAULT_ROUNDS }),
  allowSilencing: z
    .union([z.boolean(), z.array(z.enum(SILENCINGS))], `must be true, or a list of ${SILENCINGS.join(', ')}`)
    .optional()
    .describe(
      "`true`, or a list of the accepted ways to hide a finding: `suppressions` (comments such as eslint-disable), `casts` (such as to `any`), `settings` (the tool's) and `deletions` (of files).",
    ),
  models: z
    .array(textSchema)
    .min(1, 'is empty')
    .max(MAX_MODELS)
    .optional()
    .describe('A list in place of `model`, cheapest first. An item that fails moves up.'),
  lessons: z.boolean().optional().describe('If false, the batch writes no lessons for later items.'),
  playbook: shellSchema.optional().describe('A file of lessons to start with.'),
  repo: repoSchema.optional().describe('A git URL, to spread the items over all hosts.'),
  hostTimeout: durationFrom(MIN_HOST_TIMEOUT)
    .optional()
    .meta({ description: 'How long a host may be silent before its items move.', default: DEFAULT_HOST_TIMEOUT }),
  repos: z
    .array(repoSchema)
    .min(1, 'is empty')
    .max(MAX_REPOS)
    .optional()
    .describe('Git URLs. The job runs in each, as one batch.'),
  deliver: deliverSchema.optional().describe('Opens pull requests for the result.'),
  $schema: z.string().optional().describe('Tells an editor where the JSON Schema is. Longhaul ignores it.'),
  // These go to each of an item's sessions, and are described by the flags of the same names.
  ...limitsSchema.omit({ idleTimeout: true, maxBudgetUsd: true, deadline: true }).shape,
  ...optionsSchema.omit({ jsonSchema: true, verify: true, testReport: true, protect: true, mayEditChecks: true }).shape,
});
export type Job = z.infer<typeof fieldsSchema>;

function checkTogether(job: Job, context: z.RefinementCtx): void {
  const refuse = (message: string, ...path: (string | number)[]): void =>
    context.addIssue({ code: 'custom', path, message });
  const { prompt, stages } = job;
  if (prompt && stages) refuse('cannot stand beside stages; make it the first of them', 'prompt');
  if (!prompt && !stages && !job.codemod) refuse('is missing; a job needs a prompt, stages or a codemod', 'prompt');
  if (job.outputSchema && !prompt) refuse('goes with a prompt; a stage takes its own', 'outputSchema');
  for (const field of ['branch', 'base', 'commitMessage', 'regenerate', 'repo', 'repos', 'deliver'] as const)
    if (job[field] && job.isolation === 'none') refuse('needs isolation: worktree', field);
  if (job.repo && job.repos) refuse('cannot stand beside repos; add it to that list', 'repo');
  if (job.models && job.model) refuse('cannot stand beside model; make that the first of them', 'models');
  if (job.models && !prompt && !stages) refuse('goes with a prompt or stages; a codemod needs no model', 'models');
  if (job.models && job.isolation === 'none') refuse('needs isolation: worktree, so that each starts afresh', 'models');
  if (!surveyOf(job)) {
    for (const field of ['rounds', 'allowSilencing'] as const) if (job[field]) refuse('goes with items.survey', field);
  } else if (job.isolation === 'none') refuse('needs isolation: worktree', 'items', 'survey');
  else if (job.dependsOn) refuse('cannot stand beside items.survey, whose items are not known yet', 'dependsOn');
  else if (stagesOf(job).gather) refuse('cannot gather the results of items.survey', 'stages');
  if (job.testReport && !job.verify) refuse('goes with verify, which writes it', 'testReport');
  if (job.hostTimeout && !job.repo && !job.repos)
    refuse('goes with repo; any other batch waits for its one host', 'hostTimeout');
  stages?.forEach(({ gather }, at) => {
    if (gather && at < stages.length - 1) refuse('is only for the last stage', 'stages', at, 'gather');
    else if (gather && at === 0) refuse('needs a stage before it, whose results it gathers', 'stages', at, 'gather');
  });
}

/** Its output is valid input, so a job may be parsed again wherever it arrives. */
export const jobSchema = fieldsSchema.superRefine(checkTogether);

export const batchInputSchema = fieldsSchema
  .extend({
    cwd: z.string().startsWith('/', 'must be an absolute path').optional(),
    /** Names the environment that `longhaul batch` left for this batch's commands. */
    environmentId: z.uuid().optional(),
    /** Runs only so many of the items, for one round. */
    rehearse: z.int().positive().optional(),
    /** The batch with `repos` whose part this is. */
    partOf: textSchema.optional(),
  })
  .superRefine((input, context) => {
    checkTogether(input, context);
    if (input.rehearse && input.repos)
      context.addIssue({ code: 'custom', path: ['rehearse'], message: 'tries one repository; give it as repo' });
    if (!input.cwd && !input.repo && !input.repos)
      context.addIssue({ code: 'custom', path: ['cwd'], message: 'is missing' });
  });
export type JobInput = z.infer<typeof batchInputSchema>;

/** The stages that each item goes through, which are none if a codemod stands alone, and the one that gathers. */
export function stagesOf(job: Pick<Job, 'prompt' | 'outputSchema' | 'stages'>): { each: Stage[]; gather?: Stage } {
  const { prompt, outputSchema, stages = [] } = job;
  if (prompt) return { each: [{ prompt, ...(outputSchema && { outputSchema }) }] };
  const last = stages.at(-1);
  return last?.gather ? { each: stages.slice(0, -1), gather: last } : { each: stages };
}

export function surveyOf({ items }: Pick<Job, 'items'>): SurveyItems | undefined {
  return 'survey' in items ? items : undefined;
}

export function allowedSilencingsOf({ allowSilencing }: Pick<Job, 'allowSilencing'>): readonly Silencing[] {
  return allowSilencing === true ? SILENCINGS : allowSilencing || [];
}

/** What to call a job in a list. */
export function taskOf({ prompt, stages }: Pick<Job, 'prompt' | 'stages'>): string {
  return prompt ?? stages?.[0]?.prompt ?? 'Codemod';
}

const LIMIT = plural(MAX_PROMPT_CHARS, 'character');

const fits = (value: object): boolean => JSON.stringify(value).length <= MAX_PROMPT_CHARS;

/** A job travels through history. A long list can go in a file instead, but only to the host that has the file. */
export function assertJobFits(job: Job): void {
  if (!fits({ ...job, items: undefined, cwd: undefined })) {
    throw new UserError(
      `The job is over ${LIMIT} without its items. Put long texts in files, and give dependencies as a column of the items.`,
    );
  }
  if ((job.repo ?? job.repos) && needsItemFile(job))
    throw new UserError(`The job is over ${LIMIT} with its items. Move them to a file in its repo.`);
}

export function needsItemFile(job: Job): boolean {
  return Array.isArray(job.items) && !fits({ ...job, cwd: undefined });
}
