// The files that come with a message: those of --file, and those that it names as `@path`.
import { statSync } from 'node:fs';
import path from 'node:path';
import { messageOf, tryOrUndefined, UserError } from '../../core/errors';
import { withoutCommandOutput } from '../../core/session-input';
import { oneLine, plural } from '../../core/text';
import { decidePermission } from '../../engines/permissions/decide';
import { isInside, realPath, withHome } from '../../platform/files/paths';
import { MB } from '../../platform/files/regular-file';
import { hiddenAround, TMP } from '../../platform/sandbox/path-rules';
import type { ContextView } from '../context/conversation';
import { withSkills } from '../extensions/skills';
import type { Session } from '../session/session';
import type { TurnInput } from '../state/entries';
import { objectionToCall } from '../tools/availability';
import { attachment } from '../tools/read';

const MAX_FILES = 20;
/** Four whole results of Read. A first message cannot be compacted, so it has to fit as it is. */
const MAX_CHARS = 200_000;
/** Images and PDFs, as they are sent. The API takes 32 MB in a request. */
const MAX_MEDIA_MB = 24;

const CODE = /(?<!`)(`+)(?!`)[^]*?(?<!`)\1(?!`)/g;
const MENTION = /(?<![^\s([{"'“‘,;])@(?:"([^"\n]{1,1000})"|((?:\\ |[^\s,;]){1,1000}))/g;
/** What may follow a path in a sentence: lines, as in `#L10-20` or `:10`, a possessive, or punctuation. */
const TRAILER = /(?:#L?[\dL-]+|:\d+|['’]s|\p{P})$/u;

/** What Read would show of each file. One of `given` that cannot be attached throws a UserError, and a mention gets a notice. */
export async function attachedTo(
  message: string,
  given: readonly string[],
  session: Session,
  view: ContextView,
  signal: AbortSignal,
): Promise<TurnInput> {
  const { root, policy } = view.setup;
  const resolve = (written: string): string => path.resolve(root, withHome(policy.userHome, written));
  const chosen = given.map(resolve);
  const attached: TurnInput[] = [];
  for (const file of new Set([...chosen, ...mentionedFiles(withoutCommandOutput(message), resolve)])) {
    const isChosen = chosen.includes(file);
    try {
      if (attached.length === MAX_FILES) throw new Error(`A message takes ${plural(MAX_FILES, 'file')} at most.`);
      const objection = await (isChosen ? objectionToChoice(file, view) : objectionToMention(file, session, view));
      if (objection) throw new Error(objection);
      const shown = await attachment(file, await session.secrets(view, [file]), signal);
      assertFit([...attached, shown]);
      attached.push(shown);
    } catch (error) {
      signal.throwIfAborted();
      const text = `${oneLine(file, 300)} was not attached. ${messageOf(error)}`;
      if (isChosen) throw new UserError(text);
      session.store.notify(text);
      if (attached.length === MAX_FILES) break;
    }
  }
  return { prose: attached.flatMap(({ prose }) => prose), effects: attached.flatMap(({ effects }) => effects) };
}

function assertFit(files: readonly TurnInput[]): void {
  const prose = files.flatMap((file) => file.prose);
  if (prose.reduce((sum, { text }) => sum + text.length, 0) > MAX_CHARS)
    throw new Error(`The files of a message take ${plural(MAX_CHARS, 'character')} at most.`);
  if (JSON.stringify(prose.map(({ media }) => media)).length > MAX_MEDIA_MB * MB)
    throw new Error(`The images and PDFs of a message take ${MAX_MEDIA_MB} MB at most.`);
}

/** An `@word` that names no file, such as a decorator or a package, is only text. So is all that is quoted as code. */
function mentionedFiles(message: string, resolve: (written: string) => string): string[] {
  if (!message.includes('@')) return [];
  return [...message.replace(CODE, ' ').matchAll(MENTION)].flatMap(([, quoted, word = '']) => {
    const readings = [quoted ?? word.replaceAll('\\ ', ' ')];
    for (const reading of readings) {
      if (tryOrUndefined(() => statSync(resolve(reading), { throwIfNoEntry: false }))?.isFile())
        return resolve(reading);
      if (TRAILER.test(reading) && readings.length < 5) readings.push(reading.replace(TRAILER, ''));
    }
    return [];
  });
}

/** Anybody may have written a message, or what was pasted into it. So it brings only what Read would give unasked. */
async function objectionToMention(file: string, session: Session, view: ContextView): Promise<string | undefined> {
  const { setup, toolState } = view;
  const call = session.host.toolRegistry.parse({ id: 'attachment', name: 'Read', input: { file_path: file } });
  const policy = { ...(await withSkills(setup.policy, toolState.skills)), sandbox: setup.sandbox };
  return objectionToCall(call, setup, policy, toolState);
}

/** To name a file with --file is to approve of reading it, so only what no approval would open stands in the way. */
async function objectionToChoice(file: string, { setup }: ContextView): Promise<string | undefined> {
  const { root, policy, sandbox, settings } = setup;
  const { workspaceRoots } = settings.caps;
  if (workspaceRoots && !(await isInside(workspaceRoots, root, file)))
    return "It is outside this worker's workspaceRoots.";
  const request = { tool: 'Read', input: { file_path: file }, access: { kind: 'read', paths: [file] } } as const;
  const { behaviour, why, missingRule } = await decidePermission(request, policy, { cwd: root, mode: 'default' });
  if (behaviour === 'deny' && missingRule === undefined) return why;
  if (![undefined, TMP].includes(hiddenAround(sandbox, await realPath(file))))
    return 'The sandbox hides it. An entry in sandbox.filesystem.allowRead allows it.';
  return undefined;
}
