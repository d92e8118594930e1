// The long parts of an item, cut to the room that the page has for them.
import type { ItemRecord } from '../../../core/item-record';
import { clip } from '../../../core/text';
import { abridged } from '../../../platform/store/failure-lines';

const MAX_NAMED_FILES = 200;
/** About what the name of a file takes. */
const NAME_CHARS = 40;
const FILE_HEADER = /^diff --git .* "?b\/(.*?)"?\n/gm;

/** The log may hold terminal escapes. */
export interface ItemDetail extends Pick<ItemRecord, 'log' | 'answer' | 'diff' | 'ref'> {
  /** Set if the diff is not whole: the files that it lacks or breaks off in, and how many `more` there are. */
  readonly cut?: { readonly files: readonly string[]; readonly more: number };
  /** The batch that merged it. */
  readonly mergedBy?: string;
}

/** Each part leaves to the next what it does not need of `room`. */
export function detailOf(record: Partial<ItemRecord>, room: number): ItemDetail {
  let left = room;
  const take = (text: string | undefined, parts: number, cut: typeof clip): string | undefined => {
    const kept = text && copyOf(cut(text, Math.floor(left / parts)));
    left -= kept?.length ?? 0;
    return kept;
  };
  const log = take(record.log, 2, abridged);
  const answer = take(record.answer, 2, clip);
  const diff = take(record.diff, 1, clip);
  // A whole patch ends with a newline, and one that was cut with an ellipsis.
  return { log, answer, diff, ref: record.ref, cut: diff?.endsWith('…') ? cutFrom(record, diff, room) : undefined };
}

function cutFrom({ diff = '', files }: Partial<ItemRecord>, shown: string, room: number): ItemDetail['cut'] {
  const whole = filesIn(shown.slice(0, Math.max(0, shown.lastIndexOf('\ndiff --git ') + 1)));
  // A patch's paths start at the top of the repository, and the record's in the job's folder.
  const all = files ?? filesIn(diff);
  const isFromTop = whole.every((file) => all.includes(file));
  const missing = all.filter((file) => !whole.some((one) => one === file || (!isFromTop && one.endsWith(`/${file}`))));
  const named = missing.slice(0, Math.min(MAX_NAMED_FILES, Math.ceil(room / NAME_CHARS))).map(copyOf);
  return { files: named, more: missing.length - named.length };
}

function filesIn(diff: string): string[] {
  return [...diff.matchAll(FILE_HEADER)].map(([, file = '']) => file);
}

/** A slice would keep all of the text that it was cut from in memory. */
function copyOf(text: string): string {
  return Buffer.from(text).toString();
}
