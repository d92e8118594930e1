import { type Encoding, encodingOf } from './encoding';

const UNDECODED = '\uFFFD';
const LINE_END = /(\r\n?|\n)/;

/** Bytes, at one character each, so that they can be cut, joined and compared cheaply. */
export type ByteString = string;

/** A file's text, and its bytes. Decoding may lose some of those, so every change is made to the bytes. */
export class TextFile {
  /** Everything after the BOM, as Read shows it. */
  readonly shown: string;
  private readonly isValid: boolean;
  private characters: Set<string> | undefined;

  /** Undefined for a binary file. */
  static from(name: string, bytes: Buffer): TextFile | undefined {
    const encoding = encodingOf(bytes);
    return encoding && new TextFile(name, encoding, bytes.subarray(encoding.bom.length));
  }

  private constructor(
    readonly name: string,
    private readonly encoding: Encoding,
    private readonly body: Buffer,
  ) {
    this.shown = encoding.decode(body);
    this.isValid = !this.shown.includes(UNDECODED) || encoding.encode(this.shown).equals(body);
  }

  /** The file with other bytes in the place of each range of `shown`. The ranges are in order, and do not overlap. */
  splice<Range extends { readonly start: number; readonly end: number }>(
    ranges: readonly Range[],
    replacement: (range: Range, replaced: ByteString) => ByteString,
  ): Buffer {
    const [bytes, offsetOf] = [this.body.toString('latin1'), this.offsetFinder()];
    let [result, copied] = ['', 0];
    for (const range of ranges) {
      const [from, to] = [offsetOf(range.start), offsetOf(range.end)];
      result += bytes.slice(copied, from) + replacement(range, bytes.slice(from, to));
      copied = to;
    }
    return Buffer.concat([this.encoding.bom, Buffer.from(result + bytes.slice(copied), 'latin1')]);
  }

  /** The file with wholly new content, in its encoding and with the line end that most of its lines have. */
  rewrite(content: string): Buffer {
    const ends = lineEndsOf(this.shown);
    const isCrlf = ends.filter((end) => end === '\r\n').length > ends.length / 2;
    const body = this.encoding.bom.length > 0 ? content.replace(/^\uFEFF/, '') : content;
    const text = isCrlf ? body.replace(/\r?\n/g, '\r\n') : body;
    return this.splice([{ start: 0, end: this.shown.length }], (_, replaced) => this.encode(text, replaced));
  }

  /** Throws if `text` would damage the file. A line that is carried over from the `replaced` bytes keeps them. */
  encode(text: string, replaced: ByteString = ''): ByteString {
    const encoded = (part: string): ByteString => this.encoding.encode(part).toString('latin1');
    if (this.isValid) return encoded(text);
    const carried = this.bytesByLine(replaced);
    const lines = text.split(LINE_END).map((line) => carried.get(line) ?? encoded(this.writable(line)));
    return lines.join('');
  }

  decode(bytes: ByteString): string {
    return this.encoding.decode(Buffer.from(bytes, 'latin1'));
  }

  /** Lines that look alike, and are not, have no bytes here. */
  private bytesByLine(replaced: ByteString): Map<string, ByteString | undefined> {
    const lines = new Map<string, ByteString | undefined>();
    for (const bytes of new Set(this.encoding.name === 'utf-8' ? replaced.split(LINE_END) : [])) {
      const line = this.decode(bytes);
      lines.set(line, lines.has(line) ? undefined : bytes);
    }
    return lines;
  }

  /** Without a BOM, such a file may be in any encoding. Only ASCII, and what it has already, are sure to fit. */
  private writable(line: string): string {
    const isForeign = (char: string): boolean =>
      this.encoding.bom.length === 0 && !(this.characters ??= new Set(this.shown)).has(char);
    const char = line.match(/\P{ASCII}/gu)?.find((one) => one === UNDECODED || isForeign(one));
    if (char === undefined) return line;
    const advice =
      char === UNDECODED
        ? `"${char}" only stands for bytes that cannot be shown. Make smaller edits that leave it out`
        : `"${char}" could be written in the wrong encoding. Use an escape sequence`;
    throw new Error(
      `${this.name} is not valid ${this.encoding.name.toUpperCase()}, so nothing was changed: ${advice}, ` +
        'or convert the file first with iconv.',
    );
  }

  /** Maps places in `shown`, asked for in rising order, to offsets in the body. */
  private offsetFinder(): (index: number) => number {
    const { shown, body, encoding } = this;
    if (encoding.name !== 'utf-8') return (index) => 2 * index;
    let [reached, offset] = [0, 0];
    // One U+FFFD stands for up to three bytes.
    const undecodedBytes = (): number =>
      [3, 2].find((n) => body.toString('utf8', offset, offset + n) === UNDECODED) ?? 1;
    return (index) => {
      // Half of a surrogate pair has no bytes of its own.
      const end = /[\uDC00-\uDFFF]/.test(shown.charAt(index)) ? index + 1 : index;
      for (const [run] of shown.slice(reached, end).matchAll(/\uFFFD|[^\uFFFD]+/g)) {
        offset += run === UNDECODED ? undecodedBytes() : Buffer.byteLength(run);
      }
      reached = end;
      return offset;
    };
  }
}

export function lineEndsOf(text: string): string[] {
  return text.match(/\r?\n/g) ?? [];
}

export function withLf(text: string): string {
  return text.replaceAll('\r\n', '\n');
}
