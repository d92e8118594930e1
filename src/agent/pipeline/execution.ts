// Runs an admitted call at most once, unless its tool says that more is safe.
import type { CallStatus } from '../../core/tool-calls';
import { fitEncodedImage } from '../../platform/files/image';
import type { Media } from '../../platform/files/media';
import { redacted } from '../../platform/secrets/redaction';
import type { JournalKey } from '../../platform/store/journal';
import type { CallResult } from '../state/entries';
import { sessionKeys } from '../state/journal-keys';
import type { ToolOutput } from '../tools/define-tool';
import { forTheModel, OUTCOME_UNKNOWN, rethrowIfOurs } from '../tools/result-texts';
import type { CallContext } from '../tools/tool-context';
import type { ToolCall } from '../tools/tool-registry';

export async function claimAndRun({ tool, input }: ToolCall, context: CallContext): Promise<ToolOutput> {
  const { journal, toolUseId } = context;
  const [first, second] = [sessionKeys.callClaim(toolUseId), sessionKeys.secondCallClaim(toolUseId)];
  const claim = async (key: JournalKey<object>): Promise<boolean> =>
    (await journal.create(key, { tool: tool.name })).created;
  try {
    // An earlier attempt may have changed the very thing that the condition is about.
    const obstacle = tool.precondition && !(await journal.exists(first)) && (await tool.precondition(input, context));
    if (obstacle) return { text: `Not run: ${obstacle}`, isError: true };

    const needsClaim = !tool.isReadOnly(input) && (!tool.isIdempotent || tool.precondition !== undefined);
    const mayRun = !needsClaim || (await claim(first)) || tool.isIdempotent;
    const status = mayRun ? undefined : await statusAfterCrash({ tool, input }, context);
    if (status === 'unknown' || (status === 'not_done' && !(await claim(second))))
      return { text: OUTCOME_UNKNOWN, isError: true };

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
  { tool, input }: ToolCall,
  context: CallContext,
): Promise<ToolOutput | 'not_done' | 'unknown'> {
  try {
    return (await tool.statusCheck?.(input, context)) ?? 'unknown';
  } catch (error) {
    rethrowIfOurs(error, context);
    return 'unknown';
  }
}

/** The call has taken effect by now, so its output and its compensation must outlast a condition that throws. */
async function flawAfter({ tool, input }: ToolCall, context: CallContext): Promise<string | undefined> {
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
  { toolUseId, outputs, knownSecrets }: CallContext,
): Promise<CallResult> {
  const { tools, note, compensation, effects = [] } = output;
  const secrets = await knownSecrets();
  const { media, captions } = await fittedMedia(output);
  const text = redacted([output.text, ...captions].join('\n'), secrets);
  return {
    toolUseId,
    status: statusOf(output),
    text: text.trim() === '' ? '(no output)' : await outputs.fit(toolUseId, text, limit),
    media: media.length > 0 ? media : undefined,
    tools: tools?.length ? tools : undefined,
    prose: note
      ? [{ kind: 'note', text: redacted(note, secrets) }]
      : output.prose?.map((words) => ({ ...words, text: redacted(words.text, secrets) })),
    effects,
    compensation,
  };
}

/** A custom tool's image may be of any size. Only one that has changed, or is left out, gets a caption. */
async function fittedMedia({ image, media: more = [] }: ToolOutput): Promise<{ media: Media[]; captions: string[] }> {
  const [media, captions]: [Media[], string[]] = [[], []];
  for (const one of image ? [image, ...more] : more) {
    const { text, image: fitted } = 'pages' in one ? { image: one } : await fitEncodedImage(one.data);
    if (fitted) media.push(fitted);
    if (fitted?.data !== one.data) captions.push(`[${text}]`);
  }
  return { media, captions };
}

function statusOf({ wasStopped, isError }: ToolOutput): CallStatus {
  if (wasStopped) return 'interrupted';
  return isError ? 'error' : 'ok';
}
