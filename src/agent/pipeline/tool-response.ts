// What hooks are told of a call's outcome, in the shapes that Claude Code gives its tools' outputs.
import { z } from 'zod';
import { questionSchema } from '../../core/approvals';
import { tryOrUndefined } from '../../core/errors';
import { NO_SPEND, promptTokens } from '../../core/spend';
import { decodeText } from '../../platform/files/encoding';
import { realTarget } from '../../platform/files/paths';
import { loadFile } from '../../platform/files/regular-file';
import { redacted, type Secrets } from '../../platform/secrets/redaction';
import { callsIn } from '../context/conversation';
import { latestConversation } from '../context/conversations';
import type { AnswerEntry, CallResult } from '../state/entries';
import { type HookReport, sessionKeys } from '../state/journal-keys';
import type { ToolOutput } from '../tools/define-tool';
import { asDecoded } from '../tools/masked-change';
import { taskIdOf } from '../tools/tasks';
import type { Admitted } from './admission';
import type { ToolCallScope } from './call-scope';

/** Finding a diff takes quadratic time at worst, and it blocks the worker. */
const DIFF_OPTIONS = { context: 3, timeout: 500 };

/** What is used of the built-in tools' inputs. */
const inputSchema = z
  .object({
    file_path: z.string(),
    content: z.string(),
    old_string: z.string(),
    new_string: z.string(),
    replace_all: z.boolean(),
    todos: z.unknown(),
    questions: z.array(questionSchema),
    plan: z.string(),
    task_id: z.string(),
    prompt: z.string(),
    description: z.string(),
    name: z.string(),
    skill: z.string(),
    query: z.string(),
  })
  .partial()
  .catch({});

interface FinishedCall {
  readonly scope: ToolCallScope;
  readonly call: Admitted;
  readonly result: CallResult;
  readonly durationMs: number;
}

/** Called before a call runs. Gives the function that makes the report once it has. */
export async function beginReport(
  scope: ToolCallScope,
  call: Admitted,
): Promise<(output: ToolOutput, result: CallResult) => Promise<HookReport>> {
  const { journal, knownSecrets } = scope.context;
  const isChange = call.tool.name === 'Edit' || call.tool.name === 'Write';
  if (isChange) await journal.once(sessionKeys.originalFile(scope.use.id), () => originalOf(scope, call));
  // A child has done its work by the time that its call comes here.
  const handedOff = call.tool.startsChild ? await journal.read(sessionKeys.handOff(scope.use.id)) : undefined;
  const startedAt = handedOff?.at ?? Date.now();
  return async (output, result) => {
    const finished = { scope, call, result, durationMs: Date.now() - startedAt };
    const response = result.status === 'ok' ? await responseOf(finished, output.response) : undefined;
    return masked({ response, error: output.error, durationMs: finished.durationMs }, await knownSecrets());
  };
}

async function responseOf(finished: FinishedCall, own: object | undefined): Promise<object> {
  const { scope, call, result, durationMs } = finished;
  const { text } = result;
  const input = inputSchema.parse(call.input);
  const { state } = scope.context;
  switch (call.tool.name) {
    case 'Glob':
    case 'WebFetch':
      return { ...own, durationMs };
    case 'Write': {
      const change = await changeOf(finished, input.file_path);
      return { type: change.originalFile === null ? 'create' : 'update', ...change, content: input.content };
    }
    case 'Edit': {
      const { old_string: oldString, new_string: newString, replace_all: replaceAll = false } = input;
      return { ...(await changeOf(finished, input.file_path)), oldString, newString, replaceAll, userModified: false };
    }
    case 'TodoWrite':
      return { oldTodos: state.todos, newTodos: input.todos };
    case 'AskUserQuestion':
      return { questions: input.questions, answers: call.answers ?? {} };
    case 'ExitPlanMode':
      return { plan: input.plan ?? null, isAgent: scope.conversation.setup.lineage.agentType !== undefined };
    case 'TaskStop': {
      const task = state.tasks.find(({ id, name }) => [id, name].includes(input.task_id));
      return {
        message: text,
        task_id: task?.id,
        task_type: task?.childId ? 'local_agent' : 'local_bash',
        command: task?.summary,
      };
    }
    case 'Skill':
      return { success: true, commandName: input.skill };
    case 'ToolSearch':
      return { matches: result.tools?.map(({ name }) => name) ?? [], query: input.query };
    case 'Agent':
      return agentResponse(finished, input);
    default:
      return own ?? (call.tool.name.startsWith('mcp__') ? [{ type: 'text', text }] : { text });
  }
}

/** A file that the model has not read cannot be changed, and so is nobody's business. */
async function originalOf(scope: ToolCallScope, { input }: Admitted): Promise<{ text: string | null }> {
  const { file_path: file = '' } = inputSchema.parse(input);
  const isKnown = scope.context.state.knownFiles.has(await realTarget(file).catch(() => file));
  return { text: isKnown ? await maskedText(scope, file) : null };
}

async function maskedText({ context }: ToolCallScope, file: string): Promise<string | null> {
  const loaded = await loadFile(file).catch(() => undefined);
  return loaded ? redacted(decodeText(loaded.bytes) ?? '', asDecoded(await context.knownSecrets([file]))) : null;
}

async function changeOf(
  { scope }: FinishedCall,
  filePath = '',
): Promise<{ filePath: string; originalFile: string | null; structuredPatch: object[] }> {
  const { structuredPatch } = await import('diff');
  const originalFile = (await scope.context.journal.read(sessionKeys.originalFile(scope.use.id)))?.text ?? null;
  if (originalFile === null) return { filePath, originalFile, structuredPatch: [] };
  const now = (await maskedText(scope, filePath)) ?? '';
  const patch = structuredPatch(filePath, filePath, originalFile, now, undefined, undefined, DIFF_OPTIONS);
  return { filePath, originalFile, structuredPatch: patch?.hunks ?? [] };
}

/** The tokens are those of the agent's last request. */
async function agentResponse(
  { scope: { session, context }, result, durationMs }: FinishedCall,
  { prompt, description, name }: z.infer<typeof inputSchema>,
): Promise<object> {
  const agentId = context.delegation.childIdOf(taskIdOf(name ? 'teammate' : 'agent', context.toolUseId));
  const store = session.store.of(agentId);
  if (result.effects.some(({ kind }) => kind === 'task_started'))
    return { status: 'async_launched', agentId, description, prompt };
  const rounds = (await latestConversation(store))?.parts.filter((part) => part.kind === 'round') ?? [];
  const last = rounds.at(-1);
  const { usage } = (last && (await store.transcript.read<AnswerEntry>(last.id))?.answer) ?? NO_SPEND;
  return {
    status: 'completed',
    agentId,
    prompt,
    content: [{ type: 'text', text: result.text }],
    totalToolUseCount: rounds.flatMap(({ content }) => callsIn(content)).length,
    totalDurationMs: durationMs,
    totalTokens: promptTokens(usage) + usage.output_tokens,
    usage,
  };
}

/** An image may hold by chance what looks like a token. */
function masked(report: HookReport, secrets: Secrets): HookReport {
  const mask = (key: string, value: unknown): unknown =>
    typeof value === 'string' && key !== 'base64' ? redacted(value, secrets).toWellFormed() : value;
  return JSON.parse(JSON.stringify(report, mask)) as HookReport;
}

const textBlocks = z.array(z.object({ text: z.string() })).transform((all) => all.map(({ text }) => text).join('\n\n'));
const responseText = z.union([
  z
    .object({ stdout: z.string(), stderr: z.string().optional() })
    .transform(({ stdout, stderr }) => [stdout, stderr].filter(Boolean).join('\n')),
  z.object({ file: z.object({ content: z.string() }) }).transform(({ file }) => file.content),
  z.object({ content: textBlocks }).transform(({ content }) => content),
  z.strictObject({ text: z.string() }).transform(({ text }) => text),
  textBlocks,
]);

/** A hook may give back the `tool_response` that it got, with changes. The model gets the text in it. */
export function textOfUpdate(updatedOutput: string): string {
  return (
    (responseText.safeParse(tryOrUndefined(() => JSON.parse(updatedOutput) as unknown)).data ?? updatedOutput) ||
    '(no output)'
  );
}
