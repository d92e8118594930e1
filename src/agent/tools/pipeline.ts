import { messageOf, StoreError } from '../../core/errors';
import type { CallStatus } from '../../core/tool-calls';
import type { Request } from '../../engines/permissions/request';
import { firstMaskIn, redacted } from '../../platform/secrets/redaction';
import type { CallResult, ToolUse } from '../state/entries';
import type { ToolContext, ToolOutput } from './define-tool';
import { OUTCOME_UNKNOWN } from './notices';
import type { Call, Refusal, ToolRegistry } from './tool-registry';

/** The first stages: schema, validate, sanitise. An input that a hook rewrites goes through them again. */
export async function vet(use: ToolUse, toolRegistry: ToolRegistry, context: ToolContext): Promise<Call | Refusal> {
  const parsed = toolRegistry.parse(use);
  if ('refusal' in parsed) return parsed;
  const { tool, input } = parsed;
  try {
    const problem = (await tool.validate(input, context)) || misusedMask(parsed);
    return problem ? { refusal: problem } : { tool, input: tool.sanitise(input, context) };
  } catch (error) {
    return { refusal: forTheModel(error, context) };
  }
}

/** Edit and Write put a secret back where its mask stood. Any other tool would write or send the mask itself. */
function misusedMask({ tool, input }: Call): string | undefined {
  const mask = firstMaskIn(JSON.stringify(input));
  if (!mask || !['shell', 'unknown'].includes(tool.access(input).kind) || tool.isReadOnly(input)) return undefined;
  return `${mask} only stands for a secret, so this was not run. Leave it out, use its variable, or change its file with Edit.`;
}

export function requestOf({ tool, input }: Call): Request {
  return { tool: tool.name, input, access: tool.access(input) };
}

/** Runs an admitted call between its conditions. What is not safe to repeat is claimed first, and runs only once. */
export async function execute({ tool, input }: Call, context: ToolContext): Promise<ToolOutput> {
  const { journal, toolUseId } = context;
  const claim = async (key: string): Promise<boolean> => (await journal.claim(key, { tool: tool.name })).created;
  try {
    // An earlier attempt may have changed the very thing that the condition is about.
    const obstacle = tool.precondition && !(await journal.has(toolUseId)) && (await tool.precondition(input, context));
    if (obstacle) return { text: `Not run: ${obstacle}`, isError: true };

    const needsClaim = !tool.isReadOnly(input) && (!tool.isIdempotent || tool.precondition !== undefined);
    const isFirst = !needsClaim || (await claim(toolUseId)) || tool.isIdempotent;
    const status = isFirst ? undefined : await statusAfterCrash({ tool, input }, context);
    if (status === 'unknown' || (status === 'not_done' && !(await claim(`${toolUseId}.again`)))) {
      return { text: OUTCOME_UNKNOWN, isError: true };
    }

    const output = typeof status === 'object' ? status : await tool.run(input, context);
    if (output.isError) return output;
    const compensation = tool.compensation?.describe(input);
    const flaw = await flawAfter({ tool, input }, context);
    return { ...output, compensation, ...(flaw && { text: `${output.text}\nIt ran, but: ${flaw}`, isError: true }) };
  } catch (error) {
    return { text: forTheModel(error, context), isError: true };
  }
}

/** The error of a check that fails would read as the call's own, and invite the model to repeat it. */
async function statusAfterCrash(
  { tool, input }: Call,
  context: ToolContext,
): Promise<ToolOutput | 'not_done' | 'unknown'> {
  try {
    return (await tool.statusCheck?.(input, context)) ?? 'unknown';
  } catch (error) {
    if (isOurs(error, context)) throw error;
    return 'unknown';
  }
}

/** The call has taken effect by now, so its output and its compensation must outlast a condition that throws. */
async function flawAfter({ tool, input }: Call, context: ToolContext): Promise<string | undefined> {
  try {
    return await tool.postcondition?.(input, context);
  } catch (error) {
    return `its result could not be checked (${forTheModel(error, context)}).`;
  }
}

/** An output as the journal keeps it and the model gets it: within the tool's limit, and never empty. */
export async function toResult(
  output: ToolOutput,
  limit: number,
  { toolUseId, outputs, knownSecrets }: ToolContext,
): Promise<CallResult> {
  const { image, tools, note, compensation, effects = [] } = output;
  const secrets = await knownSecrets();
  const text = redacted(output.text, secrets);
  return {
    toolUseId,
    status: statusOf(output),
    text: text.trim() === '' ? '(no output)' : await outputs.fit(toolUseId, text, limit),
    image: image && { type: 'base64', media_type: image.mediaType, data: image.data },
    tools: tools?.length ? tools : undefined,
    prose: note
      ? [{ kind: 'note', text: redacted(note, secrets) }]
      : output.prose?.map((words) => ({ ...words, text: redacted(words.text, secrets) })),
    effects,
    compensation,
  };
}

function statusOf({ wasStopped, isError }: ToolOutput): CallStatus {
  if (wasStopped) return 'interrupted';
  return isError ? 'error' : 'ok';
}

/** A tool's failure is news for the model. Longhaul's own is not, and fails the attempt instead. */
export function forTheModel(error: unknown, context: ToolContext): string {
  if (isOurs(error, context)) throw error;
  return messageOf(error);
}

function isOurs(error: unknown, { signal }: ToolContext): boolean {
  return error instanceof StoreError || signal.aborted;
}
