import { z } from 'zod';
import { deliverSchema } from './delivery';
import { UserError } from './errors';
import { duration, limitsSchema, MAX_PROMPT_CHARS, optionsSchema, textSchema } from './session-input';
import { plural } from './text';
import { durationMs } from './time';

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
  survey: shellSchema,
  groupBy: z.enum(GROUPINGS).optional(),
  /** Where the command writes its findings, if not on its output. */
  report: shellSchema.optional(),
});
export type SurveyItems = z.infer<typeof surveySchema>;

const itemsSchema = z.union(
  [
    z.array(z.union([nameSchema, z.record(z.string(), cellSchema)])),
    z.strictObject({ glob: textSchema }),
    z.strictObject({ file: shellSchema }),
    z.strictObject({ command: shellSchema }),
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
  prompt: textSchema,
  name: textSchema.optional(),
  outputSchema: optionsSchema.shape.jsonSchema,
  model: optionsSchema.shape.model,
  /** The stage runs once, over the results of all items. */
  gather: z.literal(true).optional(),
});
export type Stage = z.infer<typeof stageSchema>;

const fieldsSchema = z.strictObject({
  // `maxBudgetUsd` and `deadline` bound the whole batch, and the other limits each item's session.
  ...limitsSchema.omit({ idleTimeout: true }).shape,
  ...optionsSchema.omit({ jsonSchema: true }).shape,
  prompt: textSchema.optional(),
  outputSchema: optionsSchema.shape.jsonSchema,
  stages: z.array(stageSchema).min(1, 'is empty').optional(),
  items: itemsSchema,
  dependsOn: z.record(z.string(), namesSchema).optional(),
  setup: shellSchema.optional(),
  codemod: shellSchema.optional(),
  finalCheck: shellSchema.optional(),
  branch: z
    .string()
    .max(MAX_BRANCH_CHARS)
    .refine((name) => !NOT_A_BRANCH.test(name), 'is not a name that git allows for a branch')
    .optional(),
  base: shellSchema.optional(),
  commitMessage: shellSchema.optional(),
  /** By glob, the command that makes those files again. */
  regenerate: z.record(textSchema, shellSchema).optional(),
  repo: repoSchema.optional(),
  /** The same job in each, as one batch. */
  repos: z.array(repoSchema).min(1, 'is empty').max(MAX_REPOS).optional(),
  deliver: deliverSchema.optional(),
  hostTimeout: duration
    .refine((text) => !(durationMs(text) < durationMs(MIN_HOST_TIMEOUT)), `must be at least ${MIN_HOST_TIMEOUT}`)
    .optional(),
  isolation: z.enum(['worktree', 'none']).default('worktree'),
  concurrency: z.int().positive().max(MAX_CONCURRENCY).default(DEFAULT_CONCURRENCY),
  canary: z.int().positive().optional(),
  allowUnchanged: z.boolean().optional(),
  rounds: z.int().positive().max(MAX_ROUNDS).optional(),
  allowSilencing: z
    .union([z.boolean(), z.array(z.enum(SILENCINGS))], `must be true, or a list of ${SILENCINGS.join(', ')}`)
    .optional(),
  /** Cheapest first. An item moves up when one fails it. */
  models: z.array(textSchema).min(1, 'is empty').max(MAX_MODELS).optional(),
  lessons: z.boolean().optional(),
  /** A file of lessons to start with. */
  playbook: shellSchema.optional(),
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
