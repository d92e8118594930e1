import type Anthropic from '@anthropic-ai/sdk';
import { z } from 'zod';
import type { Question, UserDecision } from '../../core/approvals';
import type { Effect, ToolState } from '../../core/effects';
import type { HandedBack, Handoff } from '../../core/family';
import type { Mode } from '../../core/modes';
import type { McpServers } from '../../engines/mcp/servers';
import type { Policy } from '../../engines/permissions/policy';
import type { Access } from '../../engines/permissions/request';
import type { Commands } from '../../platform/commands/commands';
import type { ToolImage } from '../../platform/files/image';
import type { Sandbox } from '../../platform/sandbox/sandbox';
import type { Secrets } from '../../platform/secrets/redaction';
import type { Journal } from '../../platform/store/journal';
import type { Outputs } from '../../platform/store/outputs';
import type { Words } from '../state/entries';
import type { Delegator, SkillLoader } from './ports';

/** No tool may declare a higher result limit. */
export const MAX_RESULT_CHARS = 50_000;
const DEFAULT_RESULT_CHARS = 20_000;

export interface ToolContext {
  /** The key under which this call's side effects are journalled. */
  readonly toolUseId: string;
  readonly sessionId: string;
  /** The folder in which the session started. */
  readonly root: string;
  /** The user's own folder, even where the session works in a worktree. */
  readonly projectRoot: string;
  readonly state: ToolState;
  readonly policy: Policy;
  readonly sandbox?: Sandbox;
  readonly modeAfterPlan: Mode;
  /** The user's, if the tool has `questions`. */
  readonly answers?: UserDecision['answers'];
  /** What came of the tool's `handoff`. */
  readonly handedBack?: HandedBack;
  readonly delegation: Delegator;
  readonly skills: SkillLoader;
  readonly mcp: McpServers;
  /** What is masked, as of now. That includes the secrets in those of `files` that are `.env` files or the like. */
  readonly knownSecrets: (files?: readonly string[]) => Promise<Secrets>;
  readonly journal: Journal;
  readonly outputs: Outputs;
  readonly commands: Commands;
  /** Fires when nobody waits for this attempt any more. A later attempt may still want the result. */
  readonly signal: AbortSignal;
  /** Shows text to whoever follows the session. The model does not see it. */
  readonly progress: (text: string) => void;
  /** Shows them what the call has changed, as a unified diff. */
  readonly showDiff: (diff: string) => void;
}

export interface ToolOutput {
  text: string;
  image?: ToolImage;
  isError?: boolean;
  /** The call was interrupted before it could finish. */
  wasStopped?: boolean;
  effects?: Effect[];
  /** Deferred tools that the model may call from now on. It is shown them in place of `text`. */
  tools?: readonly Anthropic.Tool[];
  /** Said to the model after the round's results. */
  prose?: readonly Words[];
  note?: string;
  /** Set by the pipeline, from the tool's `compensation`. */
  compensation?: string;
}

/** What a tool may declare about itself. Each default, in `CAUTIOUS`, assumes the worst. */
interface Traits<Input> {
  /** What the call is about, for a one-line summary: a path, a pattern, a command. */
  subject(input: Input): string;
  /** Why this well-formed input cannot run, if it cannot. */
  validate(input: Input, context: ToolContext): string | undefined | Promise<string | undefined>;
  /** The canonical form of the input, which is what gets judged and run. */
  sanitise(input: Input, context: ToolContext): Input;
  /** What the call would touch, by which the permission rules judge it. */
  access(input: Input): Access;
  isReadOnly(input: Input): boolean;
  /** Whether the call may destroy something that cannot be had back. */
  isDestructive(input: Input): boolean;
  isConcurrencySafe(input: Input): boolean;
  /** Whether `run` may be called again with the same toolUseId. If not, a crash during it makes the outcome unknown. */
  readonly isIdempotent: boolean;
  /** Whether it runs a shell command. The failure of one cancels the unfinished calls of the same answer. */
  readonly isCommand: boolean;
  /** Whether it starts a subagent or a batch, which spends the same budget. */
  readonly startsChild: boolean;
  /** What the workflow has to do before `run`, if anything. */
  handoff(input: Input, context: ToolContext): Handoff | undefined | Promise<Handoff | undefined>;
  /** Whether a running call is cancelled or waited for when its round is interrupted. */
  readonly onInterrupt: 'cancel' | 'wait';
  /** A longer result is stored, and the model gets its two ends and a path. */
  readonly maxResultChars: number;
}

type Awaitable<T> = T | Promise<T>;

/** What a tool with effects beyond the workspace may add, so that it can be trusted with them. */
interface Safeguards<Input> {
  /** What the call would do. Whoever is asked to approve it sees this instead of the input. */
  dryRun?(input: Input, context: ToolContext): Awaitable<string>;
  /** Why it must not run now. Unlike `validate`, this is asked after any wait for approval. */
  precondition?(input: Input, context: ToolContext): Awaitable<string | undefined>;
  /** What is wrong with the world after it ran. */
  postcondition?(input: Input, context: ToolContext): Awaitable<string | undefined>;
  /** After a crash: the output of the call if it took effect. If it is `not_done`, it is run once more. */
  statusCheck?(input: Input, context: ToolContext): Awaitable<ToolOutput | 'not_done' | 'unknown'>;
  /** How to undo the call. A rewind offers it. */
  readonly compensation?: {
    describe(input: Input): string;
    run(input: Input, context: ToolContext): Promise<unknown>;
  };
  /** The call waits until the user has answered these. */
  questions?(input: Input): readonly Question[];
}

interface Essentials<Input> {
  readonly name: string;
  readonly description: string;
  readonly input: z.ZodType<Input>;
  /** Whatever this throws, the model is told as an error. */
  run(input: Input, context: ToolContext): ToolOutput | Promise<ToolOutput>;
}

export interface Tool<Input = unknown> extends Essentials<Input>, Traits<Input>, Safeguards<Input> {}

const CAUTIOUS: Omit<Traits<unknown>, 'sanitise' | 'isDestructive' | 'access'> = {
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

export function defineTool<Input>(
  definition: Essentials<Input> & Partial<Traits<NoInfer<Input>>> & Safeguards<NoInfer<Input>>,
): Tool<Input> {
  const tool: Tool<Input> = {
    ...CAUTIOUS,
    sanitise: (input) => input,
    access: (input) => ({ kind: 'unknown', isReadOnly: tool.isReadOnly(input) }),
    isDestructive: (input) => !tool.isReadOnly(input),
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
