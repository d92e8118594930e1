import { TextFile } from '../../platform/files/text-file';
// A change is planned on a file as the model sees it, with masks. The secrets are then put back.
import { firstMaskIn, masksIn, type Secrets, type Span, spansIn, withMasks } from '../../platform/secrets/redaction';
import { isSecretFile, secretsInFile } from '../../platform/secrets/secret-file';

interface Planned {
  readonly bytes: Buffer;
  readonly message: string;
  /** It has neither moved, added nor removed a mask. */
  readonly leavesMasks?: boolean;
}

/** From a file's bytes, or undefined if there is no file, to its new bytes. `masks` are those that stand for secrets. */
export type Plan = (current: Buffer | undefined, masks: readonly string[]) => Planned;

export interface Change extends Planned {
  /** The file's content with masks. What the model itself wrote is never masked, since somebody may have to judge it. */
  readonly shown: { readonly before: Buffer | undefined; readonly after: Buffer };
}

/** A mask in a text, the line that it is on, and what it stands for. */
interface Place extends Span {
  readonly line: string;
  value?: string;
}

/** `file` is a real path. Throws the reason if the change would write a mask, or uncover a secret. */
export function planChange(file: string, current: Buffer | undefined, plan: Plan, secrets: Secrets): Change {
  const old = current && TextFile.from(file, current);
  const spans = old ? spansIn(old.shown, secrets) : [];
  const values = spans.map(({ start, end }) => old?.text.slice(start, end));
  const masked = withMasks(old?.text ?? '', spans);
  const masks = spans.flatMap(({ mask }, at) => (values[at] === mask ? [] : mask));
  const before = old && masks.length > 0 ? old.bytesOf(masked) : current;
  const planned = plan(before, masks);
  const shown = { before, after: planned.bytes };

  const fresh = TextFile.from(file, planned.bytes);
  const text = fresh?.text ?? planned.bytes.toString();
  if (masks.length === 0 || !fresh) {
    const stray = masksIn(text).find(({ mask }) => masks.includes(mask) || !masked.includes(mask));
    if (stray) throw strayMask(stray.mask, file);
    return { ...planned, shown };
  }

  const had = placesIn(masked).map((place, at) => ({ ...place, value: values[at] }));
  const has = placesIn(text);
  if (planned.leavesMasks && had.length === has.length && has.every(({ mask }, at) => mask === had[at]?.mask))
    has.forEach((place, at) => (place.value = had[at]?.value));
  else
    for (const mask of new Set(has.map((place) => place.mask)))
      pair(file, only(mask, had), only(mask, has), !isSourceOf(secrets, file));
  const hasLostOne = [...new Set(had.map(({ mask }) => mask))].some(
    (mask) => only(mask, has).length < only(mask, had).length,
  );
  if (hasLostOne && lookalikesIn(text) > lookalikesIn(masked))
    throw new Error(
      `That would overwrite a secret in ${file} with a mask, so nothing was changed. Keep each mask as Read shows it.`,
    );
  return { ...planned, bytes: restored(file, fresh, has, secrets), shown };
}

function isSourceOf(known: Secrets, file: string): boolean {
  return isSecretFile(file) || known.some((secret) => secret.file === file);
}

function placesIn(text: string): Place[] {
  return masksIn(text).map((span) => {
    const end = text.indexOf('\n', span.end);
    return { ...span, line: text.slice(text.lastIndexOf('\n', span.start) + 1, end === -1 ? undefined : end).trim() };
  });
}

function only(mask: string, places: Place[]): Place[] {
  return places.filter((place) => place.mask === mask);
}

/** Such as `[REDACTED]`. */
function lookalikesIn(text: string): number {
  return (text.match(/redacted/gi)?.length ?? 0) - masksIn(text).length;
}

/** Gives the places that one mask `has` the values that it `had`. Where those differ, a line that is unchanged decides. */
function pair(file: string, had: Place[], has: Place[], mayRepeat: boolean): void {
  const { mask = '' } = has[0] ?? {};
  const hasOneValue = new Set(had.map((place) => place.value)).size === 1;
  if (has.length > had.length && !(mayRepeat && hasOneValue)) throw strayMask(mask, file);
  const left = new Set(had);
  for (const line of new Set(has.map((place) => place.line))) {
    const [from = [], to = []] = [had, has].map((places) => places.filter((place) => place.line === line));
    if (from.length !== to.length) continue;
    to.forEach((place, at) => (place.value = from[at]?.value));
    for (const place of from) left.delete(place);
  }
  const [value, other] = new Set((hasOneValue ? had : [...left]).map((place) => place.value));
  const open = has.filter((place) => place.value === undefined);
  if (open.length > 0 && other !== undefined) {
    throw new Error(
      `${mask} stands for several secrets in ${file}, and it is not clear which you mean, so nothing was changed. ` +
        'Use Edit, with no mask in old_string or new_string.',
    );
  }
  for (const place of open) place.value = value;
}

function restored(file: string, fresh: TextFile, places: readonly Place[], known: Secrets): Buffer {
  let [text, copied] = ['', 0];
  const secrets: Span[] = [];
  for (const { start, end, mask, value = mask } of places) {
    text += fresh.text.slice(copied, start);
    if (!firstMaskIn(value)) secrets.push({ start: text.length, end: text.length + value.length, mask });
    text += value;
    copied = end;
  }
  const bytes = fresh.bytesOf(text + fresh.text.slice(copied));

  // A secret may be known only by the name or the URL around it.
  const { shown = '' } = TextFile.from(file, bytes) ?? {};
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
