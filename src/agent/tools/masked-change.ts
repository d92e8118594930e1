// A change is planned on a file as the model sees it, with masks. The secrets are then put back.
import { decodeText } from '../../platform/files/encoding';
import { type ByteString, TextFile } from '../../platform/files/text-file';
import { firstMaskIn, masksIn, type Secrets, type Span, spansIn, withMasks } from '../../platform/secrets/redaction';
import { isSecretFile, secretsInFile } from '../../platform/secrets/secret-files';

interface PlannedChange {
  readonly bytes: Buffer;
  readonly message: string;
  /** It has neither moved, added nor removed a mask. */
  readonly leavesMasks?: boolean;
}

/** From a file's bytes, or undefined if there is no file, to its new bytes. `masks` are those that stand for secrets. */
export type ChangePlanner = (current: Buffer | undefined, masks: readonly string[]) => PlannedChange;

export interface MaskedChange extends PlannedChange {
  /** The file's content with masks. What the model itself wrote is never masked, since somebody may have to judge it. */
  readonly shown: { readonly before: Buffer | undefined; readonly after: Buffer };
}

/** A mask in a text, the line that it is on, and what it stands for. */
interface MaskUse extends Span {
  readonly line: string;
  value?: ByteString;
}

/** `file` is a real path. Throws the reason if the change would write a mask, or uncover a secret. */
export function planChange(
  file: string,
  current: Buffer | undefined,
  plan: ChangePlanner,
  known: Secrets,
): MaskedChange {
  const secrets = asDecoded(known);
  const old = current && TextFile.from(file, current);
  const spans = old ? spansIn(old.shown, secrets) : [];
  const masked = withMasks(old?.shown ?? '', spans);
  const masks = spans.flatMap(({ start, end, mask }) => (old?.shown.slice(start, end) === mask ? [] : mask));
  const values: ByteString[] = [];
  const before =
    old && masks.length > 0
      ? old.splice(spans, ({ mask }, value) => {
          values.push(value);
          return old.encode(mask);
        })
      : current;
  const planned = plan(before, masks);
  const shown = { before, after: planned.bytes };

  const fresh = TextFile.from(file, planned.bytes);
  const text = fresh?.shown ?? planned.bytes.toString();
  if (masks.length === 0 || !fresh) {
    const stray = masksIn(text).find(({ mask }) => masks.includes(mask) || !masked.includes(mask));
    if (stray) throw strayMask(stray.mask, file);
    return { ...planned, shown };
  }

  const had = maskUsesIn(masked).map((use, at) => ({ ...use, value: values[at] }));
  const has = maskUsesIn(text);
  if (planned.leavesMasks && had.length === has.length && has.every(({ mask }, at) => mask === had[at]?.mask))
    has.forEach((use, at) => (use.value = had[at]?.value));
  else
    for (const mask of new Set(has.map((use) => use.mask)))
      assignValues(file, only(mask, had), only(mask, has), !isSourceOf(secrets, file));
  const hasLostOne = [...new Set(had.map(({ mask }) => mask))].some(
    (mask) => only(mask, has).length < only(mask, had).length,
  );
  if (hasLostOne && lookalikesIn(text) > lookalikesIn(masked))
    throw new Error(
      `That would overwrite a secret in ${file} with a mask, so nothing was changed. Keep each mask as Read shows it.`,
    );
  return { ...planned, bytes: withSecretsRestored(file, fresh, has, secrets), shown };
}

/** A file in an encoding of one byte a character shows a secret with U+FFFD for each of its letters beyond ASCII. */
export function asDecoded(secrets: Secrets): Secrets {
  const garbled = secrets
    .filter(({ form }) => /^[ -\xFF]+$/.test(form) && /[ -~]/.test(form) && /[\x80-\xFF]/.test(form))
    .map((secret) => ({ ...secret, form: Buffer.from(secret.form, 'latin1').toString() }));
  return [...secrets, ...garbled];
}

function isSourceOf(known: Secrets, file: string): boolean {
  return isSecretFile(file) || known.some((secret) => secret.file === file);
}

function maskUsesIn(text: string): MaskUse[] {
  return masksIn(text).map((span) => {
    const end = text.indexOf('\n', span.end);
    return { ...span, line: text.slice(text.lastIndexOf('\n', span.start) + 1, end === -1 ? undefined : end).trim() };
  });
}

function only(mask: string, uses: MaskUse[]): MaskUse[] {
  return uses.filter((use) => use.mask === mask);
}

/** Such as `[REDACTED]`. */
function lookalikesIn(text: string): number {
  return (text.match(/redacted/gi)?.length ?? 0) - masksIn(text).length;
}

/** Gives the uses that one mask `has` the values that it `had`. Where those differ, a line that is unchanged decides. */
function assignValues(file: string, had: MaskUse[], has: MaskUse[], mayRepeat: boolean): void {
  const { mask = '' } = has[0] ?? {};
  const hasOneValue = new Set(had.map((use) => use.value)).size === 1;
  if (has.length > had.length && !(mayRepeat && hasOneValue)) throw strayMask(mask, file);
  const left = new Set(had);
  for (const line of new Set(has.map((use) => use.line))) {
    const [from = [], to = []] = [had, has].map((uses) => uses.filter((use) => use.line === line));
    if (from.length !== to.length) continue;
    to.forEach((use, at) => (use.value = from[at]?.value));
    for (const use of from) left.delete(use);
  }
  const [value, other] = new Set((hasOneValue ? had : [...left]).map((use) => use.value));
  const open = has.filter((use) => use.value === undefined);
  if (open.length > 0 && other !== undefined) {
    throw new Error(
      `${mask} stands for several secrets in ${file}, and it is not clear which you mean, so nothing was changed. ` +
        'Use Edit, with no mask in old_string or new_string.',
    );
  }
  for (const use of open) use.value = value;
}

function withSecretsRestored(file: string, fresh: TextFile, uses: readonly MaskUse[], known: Secrets): Buffer {
  const secrets: Span[] = [];
  let shift = 0;
  const bytes = fresh.splice(uses, ({ start, end, mask, value }, replaced) => {
    const text = fresh.decode(value ?? replaced);
    if (!firstMaskIn(text)) secrets.push({ start: start + shift, end: start + shift + text.length, mask });
    shift += text.length - (end - start);
    return value ?? replaced;
  });

  // A secret may be known only by the name or the URL around it.
  const shown = decodeText(bytes) ?? '';
  const own = isSourceOf(known, file) ? secretsInFile(file, shown) : [];
  const spans = spansIn(shown, [...known.filter((secret) => secret.file !== file), ...own]);
  const bare = secrets.find(({ start, end }) => !spans.some((span) => span.start <= start && end <= span.end));
  if (!bare) return bytes;
  throw new Error(
    `${bare.mask} would no longer be known as a secret in ${file}, so nothing was changed. ` +
      'Keep the name or the URL around it, or use a name with SECRET, TOKEN, KEY or PASSWORD in it.',
  );
}

function strayMask(mask: string, file: string): Error {
  return new Error(
    `${mask} only stands for a secret, and cannot be copied, so ${file} was not changed. A mask may stay where the file ` +
      'has it. Elsewhere, have the code read the variable, or write a placeholder and tell the user.',
  );
}
