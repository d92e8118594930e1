import { asStray, type Encoding, encodingOf, isMostlyStray } from './encoding';

/** A file's content as text, with what it takes to write text back in the same manner. */
export class TextFile {
  /** Everything after the BOM, decoded without loss. */
  readonly text: string;
  /** The same, character for character, as Read shows it. */
  readonly shown: string;
  private readonly isLatin1: boolean;

  /** Undefined for a binary file. */
  static from(name: string, bytes: Buffer): TextFile | undefined {
    const encoding = encodingOf(bytes);
    return encoding && new TextFile(name, encoding, bytes.subarray(encoding.bom.length));
  }

  private constructor(
    readonly name: string,
    private readonly encoding: Encoding,
    body: Buffer,
  ) {
    this.text = encoding.decode(body);
    this.shown = encoding.show(this.text);
    this.isLatin1 = encoding.bom.length === 0 && isMostlyStray(this.text);
  }

  /**
   * The model's text as this file would hold it, at the same length. Where a file mixes encodings, a character that
   * was in the `replaced` text keeps the bytes that it had there.
   */
  spell(text: string, replaced: string): string {
    if (this.text === this.shown || this.encoding.isWide) return text;
    const present = new Set(replaced);
    return text.replace(/\P{ASCII}/gu, (char) => {
      if (present.has(char)) return char;
      if (char <= '\xFF') return this.isLatin1 || present.has(asStray(char)) ? asStray(char) : char;
      if (!this.isLatin1) return char;
      throw new Error(
        `${this.name} is not UTF-8. It is read as Latin-1, which has no "${char}", so nothing was changed. ` +
          'Use an escape sequence or another character, or convert the file first with iconv.',
      );
    });
  }

  bytesOf(text: string): Buffer {
    return Buffer.concat([this.encoding.bom, this.encoding.encode(text)]);
  }

  /** The bytes for wholly new content, in this file's encoding and with the line end that most of its lines have. */
  rewrite(content: string): Buffer {
    const ends = lineEndsOf(this.text);
    const isCrlf = ends.filter((end) => end === '\r\n').length > ends.length / 2;
    const body = this.encoding.bom.length > 0 ? content.replace(/^\uFEFF/, '') : content;
    return this.bytesOf(this.spell(isCrlf ? body.replace(/\r?\n/g, '\r\n') : body, this.text));
  }
}

export function lineEndsOf(text: string): string[] {
  return text.match(/\r?\n/g) ?? [];
}

export function withLf(text: string): string {
  return text.replaceAll('\r\n', '\n');
}
