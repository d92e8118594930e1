import type Anthropic from '@anthropic-ai/sdk';
import { z } from 'zod';
import type { Question } from '../../core/approvals';
import type { Effect } from '../../core/effects';
import type { Handoff } from '../../core/family';
import type { Access } from '../../engines/permissions/request';
import type { ToolImage } from '../../platform/files/image';
import type { Media } from '../../platform/files/media';
import type { NewText } from '../state/entries';
import type { ContextWith, ServiceName, ToolContext } from './tool-context';

/** No tool may declare a higher result limit. */
export const MAX_RESULT_CHARS = 50_000;
const DEFAULT_RESULT_CHARS = 20_000;

export interface ToolOutput {
  text: string;
  image?: ToolImage;
  /** Further images, or pages of a PDF. */
  media?: readonly Media[];
  isError?: boolean;
  /** The call was interrupted before it could finish. */
  wasStopped?: boolean;
  effects?: Effect[];
  /** Deferred tools that the model may call from now on. It is shown them in place of `text`. */
  tools?: readonly Anthropic.Tool[];
  /** Said to the model after the round's results. */
  prose?: readonly NewText[];
  note?: string;
  /** What a PostToolUse hook gets as `tool_response`, where that takes more than the input and `text`. */
  response?: object;
  /** What a PostToolUseFailure hook gets as `error`, if that is not `text`. */
  error?: string;
  /** Set by the pipeline, from the tool's `compensation`. */
  compensation?: string;
}

/** What a tool may declare about itself. Each default, in `CAUTIOUS`, assumes the worst. */
interface Traits<Input, Context> {
  /** What the call is about, for a one-line summary: a path, a pattern, a command. */
  subject(input: Input): string;
  /** Why this well-formed input cannot run, if it cannot. */
  validate(input: Input, context: Context): string | undefined | Promise<string | undefined>;
  /** The canonical form of the input, which is what gets judged and run. */
  sanitise(input: Input, context: Context): Input;
  /** What the call would touch, by which the permission rules judge it. */
  access(input: Input): Access;
  isReadOnly(input: Input): boolean;
  /** Whether the call may destroy something that cannot be had back. Its approval says so, and no classifier allows it. */
  isDestructive(input: Input, context: Context): Awaitable<boolean>;
  isConcurrencySafe(input: Input): boolean;
  /** Whether `run` may be called again with the same toolUseId. If not, a crash during it makes the outcome unknown. */
  readonly isIdempotent: boolean;
  /** Whether it runs a shell command. The failure of one cancels the unfinished calls of the same answer. */
  readonly isCommand: boolean;
  /** Whether it starts a subagent or a batch, which spends the same budget. */
  readonly startsChild: boolean;
  /** What the workflow has to do before `run`, if anything. */
  handoff(input: Input, context: Context): Handoff | undefined | Promise<Handoff | undefined>;
  /** Whether a running call is cancelled or waited for when its round is interrupted. */
  readonly onInterrupt: 'cancel' | 'wait';
  /** A longer result is stored, and the model gets its two ends, its failures and a path. */
  readonly maxResultChars: number;
}

type Awaitable<T> = T | Promise<T>;

/** What a tool with effects beyond the workspace may add, so that it can be trusted with them. */
interface Safeguards<Input, Context> {
  /** What the call would do. Whoever is asked to approve it sees this instead of the input. */
  dryRun?(input: Input, context: Context): Awaitable<string>;
  /** Why it must not run now. Unlike `validate`, this is asked after any wait for approval. */
  precondition?(input: Input, context: Context): Awaitable<string | undefined>;
  /** What is wrong with the world after it ran. */
  postcondition?(input: Input, context: Context): Awaitable<string | undefined>;
  /** After a crash: the output of the call if it took effect. If it is `not_done`, it is run once more. */
  statusCheck?(input: Input, context: Context): Awaitable<ToolOutput | 'not_done' | 'unknown'>;
  /** How to undo the call. A rewind offers it. */
  readonly compensation?: {
    describe(input: Input): string;
    run(input: Input, context: Context): Promise<unknown>;
  };
  /** The call waits until the user has answered these. */
  questions?(input: Input): readonly Question[];
}

interface Essentials<Input, Context> {
  readonly name: string;
  readonly description: string;
  readonly input: z.ZodType<Input>;
  /** Whatever this throws, the model is told as an error. */
  run(input: Input, context: Context): ToolOutput | Promise<ToolOutput>;
}

export interface Tool<Input = unknown, Context = ToolContext>
  extends Essentials<Input, Context>, Traits<Input, Context>, Safeguards<Input, Context> {}

export type BuiltInTool<Used extends ServiceName = never> = Tool<unknown, ContextWith<Used>>;
export type AnyTool = BuiltInTool<ServiceName>;

/** The traits of a tool that only looks: it may start while the answer streams, run beside others, and be repeated. */
export const READ_ONLY = {
  isReadOnly: () => true,
  isConcurrencySafe: () => true,
  isIdempotent: true,
  onInterrupt: 'cancel',
} as const;

/** Those of a tool that changes only the session's own state, and so needs no permission. */
export const SESSION_ONLY = {
  access: () => ({ kind: 'harmless' }) as const,
  isReadOnly: () => true,
  isIdempotent: true,
};

/** Those of a tool that starts a child workflow, whose id follows from the call's. */
export const STARTS_CHILD = {
  isIdempotent: true,
  // Each call of the child is judged by itself.
  isDestructive: () => false,
  startsChild: true,
  onInterrupt: 'cancel',
  maxResultChars: MAX_RESULT_CHARS,
} as const;

const CAUTIOUS: Omit<Traits<unknown, unknown>, 'sanitise' | 'isDestructive' | 'access'> = {
  subject: () => '',
  validate: () => undefined,
  isReadOnly: () => false,
  isConcurrencySafe: () => false,
  isIdempotent: false,
  isCommand: false,
  startsChild: false,
  handoff: () => undefined,
  onInterrupt: 'wait',
  maxResultChars: DEFAULT_RESULT_CHARS,
};

export function defineTool<Input, Context = ToolContext>(
  definition: Essentials<Input, Context> &
    Partial<Traits<NoInfer<Input>, Context>> &
    Safeguards<NoInfer<Input>, Context>,
): Tool<Input, Context> {
  const tool: Tool<Input, Context> = {
    ...CAUTIOUS,
    sanitise: (input) => input,
    access: (input) => ({ kind: 'unknown', isReadOnly: tool.isReadOnly(input) }),
    // A checkpoint brings back what an edit has replaced.
    isDestructive: (input) => !tool.isReadOnly(input) && ['shell', 'unknown'].includes(tool.access(input).kind),
    ...definition,
  };
  if (!/^[\w-]{1,128}$/.test(tool.name)) {
    throw new Error(`The tool name "${tool.name}" must be 1 to 128 letters, digits, "_" or "-".`);
  }
  if (z.toJSONSchema(tool.input, { io: 'input' }).type !== 'object') {
    throw new Error(`The input of the tool ${tool.name} must be a z.object().`);
  }
  if (tool.maxResultChars > MAX_RESULT_CHARS) {
    throw new Error(`The tool ${tool.name} asks for results over the limit of ${MAX_RESULT_CHARS} characters.`);
  }
  return tool;
}
