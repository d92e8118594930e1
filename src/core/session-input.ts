import { z } from 'zod';
import { decisionSchema } from './approvals';
import { MODES } from './session-api';
import { plural } from './text';
import { deadlineSchema, durationMs } from './time';

/** A prompt travels through history, where a payload may take 2 MiB. */
export const MAX_PROMPT_CHARS = 400_000;

/** The same for several texts together, and for control characters, which take six bytes each in JSON. */
const MAX_INPUT_BYTES = 1_500_000;

const fitsPayload = (value: unknown): boolean =>
  new TextEncoder().encode(JSON.stringify(value)).length <= MAX_INPUT_BYTES;
const USE_A_FILE = 'put the text in a file and name the file';
const OVER_PAYLOAD = `over ${plural(MAX_INPUT_BYTES, 'byte')} as JSON; ${USE_A_FILE}`;

export const EFFORTS = ['low', 'medium', 'high', 'xhigh', 'max'] as const;

export const textSchema = z
  .string()
  .max(MAX_PROMPT_CHARS, `is over ${plural(MAX_PROMPT_CHARS, 'character')}; ${USE_A_FILE}`)
  .regex(/\S/, 'is empty')
  .refine(fitsPayload, { error: `is ${OVER_PAYLOAD}`, when: ({ issues }) => issues.length === 0 });

/** A flag that may be repeated, given once or as a list. */
const list = z
  .union([z.string().transform((one) => [one]), z.array(z.string())], 'must be text, or a list of texts')
  .pipe(z.array(textSchema));

/** The message does not quote the entry, which may be `NAME=value`. */
export const passEnvSchema = list.pipe(
  z.array(z.string().regex(/^[\w.*-]+$/, 'must be the name of a variable, without its value')),
);

export const duration = z
  .string()
  .refine((text) => durationMs(text) <= durationMs('3650d'), 'must be a duration, such as 30m or 2d');

export const budgetSchema = z.union([z.number().positive(), z.literal('none')], 'must be dollars above 0, or none');

/** These bound one run. A resumed session inherits only the budget. */
export const limitsSchema = z.strictObject({
  maxTurns: z.int().positive().optional(),
  maxBudgetUsd: budgetSchema.optional(),
  deadline: deadlineSchema.optional(),
  approvalTimeout: duration.optional(),
  idleTimeout: duration.optional(),
  tokenTarget: z.int().positive().optional(),
  verifyAttempts: z.int().positive().optional(),
});

/** A resumed session keeps these, unless they are given again. */
export const optionsSchema = z.strictObject({
  model: textSchema.optional(),
  fallbackModel: textSchema.optional(),
  effort: z.enum(EFFORTS).optional(),
  systemPrompt: textSchema.optional(),
  appendSystemPrompt: textSchema.optional(),
  agent: textSchema.optional(),
  mcpConfig: list.optional(),
  pluginDir: list.optional(),
  verify: textSchema.refine((command) => !command.includes('\0'), 'holds a NUL character').optional(),
  protect: list.optional(),
  mayEditChecks: list.optional(),
  testReport: textSchema.optional(),
  jsonSchema: z.union([textSchema, z.record(z.string(), z.unknown())]).optional(),
  judge: textSchema.optional(),
  requiredTools: list.optional(),
  labelRounds: z.boolean().optional(),
  permissionMode: z.enum([...MODES, 'manual']).optional(),
  allowedTools: list.optional(),
  disallowedTools: list.optional(),
  addDir: list.optional(),
  passEnv: passEnvSchema.optional(),
  trust: z.boolean().optional(),
  bare: z.boolean().optional(),
  sandbox: z.boolean().optional(),
});
export type SessionOptions = z.infer<typeof optionsSchema>;

export const sessionInputSchema = z
  .strictObject({
    prompt: textSchema.optional(),
    /** Names the session in its id and in lists, in place of the prompt. The model does not see it. */
    title: textSchema.optional(),
    /** The paths of files that come with the prompt. */
    file: list.optional(),
    cwd: z.string().startsWith('/', 'must be an absolute path').optional(),
    /** The session to continue. Under another id, this starts a branch of it. */
    resume: textSchema.optional(),
    /** Names the environment that `longhaul run` left for this session's commands. */
    environmentId: z.uuid().optional(),
    /** Has the session report when it passes each stage of its start. */
    profile: z.boolean().optional(),
    ...limitsSchema.shape,
    ...optionsSchema.shape,
  })
  .superRefine((input, context) => {
    for (const field of ['prompt', 'cwd'] as const) {
      if (!input.resume && !input[field]) context.addIssue({ code: 'custom', path: [field], message: 'is missing' });
    }
    if (context.issues.length === 0 && !fitsPayload(input))
      context.addIssue(`Together, its fields are ${OVER_PAYLOAD}`);
  });

export type SessionInput = z.infer<typeof sessionInputSchema>;

const turn = z.int().nonnegative().optional();
const nothing = z.unknown().optional();

/** Each signal of a session, and what it takes. */
export const SIGNALS = {
  /** A message is not limited as a prompt is: it has reached history, and refusing it would lose it. */
  message: z.object({ text: z.string().regex(/\S/, 'is empty') }),
  interrupt: nothing,
  decide: decisionSchema,
  pause: nothing,
  resume: nothing,
  /** The user has begun to type. */
  prepare: nothing,
  setLimits: limitsSchema.pick({ maxBudgetUsd: true, deadline: true, idleTimeout: true }),
  compact: z
    .strictObject({ from: turn, to: turn, instructions: textSchema.optional() })
    .refine(({ from = 0, to = Infinity }) => from <= to, 'from must not be after to')
    .default({}),
};

export type SignalName = keyof typeof SIGNALS;
export type SignalInput<Name extends SignalName> = z.output<(typeof SIGNALS)[Name]>;

/** Starts what a chat adds to a message, of a command that the user has run. */
export const COMMAND_OUTPUT = 'Before this message I ran a command, which';

/** Anybody may have written what a command prints, so it does not speak for the user. */
export function withoutCommandOutput(message: string): string {
  return message.split(`\n\n${COMMAND_OUTPUT}`, 1).join('');
}

export const durationFrom = (least: string): typeof duration =>
  duration.refine((text) => !(durationMs(text) < durationMs(least)), `must be at least ${least}`);
