import { isUtf8 } from 'node:buffer';

/*
 * Decoding loses nothing, so text that is decoded and encoded again gives the same bytes. A "stray" byte, one that is
 * not part of valid UTF-8, is held as the lone surrogate U+DC00 + byte, which no valid UTF-8 decodes to. The model sees
 * it as Latin-1. So one bad byte does not garble a UTF-8 file, and a Latin-1 file needs no detection to be read.
 */
const STRAY_BASE = 0xdc00;
const STRAYS = /([\uDC80-\uDCFF]+)/gu;
/** Over bytes read as Latin-1: a valid multi-byte sequence (RFC 3629, section 4), or else a stray. */
const SEQUENCE_OR_STRAY = new RegExp(
  [
    /[\xC2-\xDF][\x80-\xBF]/,
    /(?:\xE0[\xA0-\xBF]|[\xE1-\xEC\xEE\xEF][\x80-\xBF]|\xED[\x80-\x9F])[\x80-\xBF]/,
    /(?:\xF0[\x90-\xBF]|[\xF1-\xF3][\x80-\xBF]|\xF4[\x80-\x8F])[\x80-\xBF]{2}/,
    /[\x80-\xFF]/,
  ]
    .map((alternative) => alternative.source)
    .join('|'),
  'g',
);

/** As in git, a file is binary if it has a NUL within this many bytes of its start. */
export const SNIFF_BYTES = 8000;

export interface Encoding {
  readonly bom: Buffer;
  /** Whether its units take two bytes. */
  readonly isWide: boolean;
  readonly decode: (bytes: Buffer) => string;
  readonly encode: (text: string) => Buffer;
  /** How many of these bytes can be decoded without waiting for the ones that follow. */
  readonly settled: (bytes: Buffer) => number;
  /** Decoded text as the model sees it: well-formed, and of the same length. */
  readonly show: (text: string) => string;
}

const UTF8: Encoding = {
  bom: Buffer.alloc(0),
  isWide: false,
  decode: (bytes) =>
    isUtf8(bytes)
      ? bytes.toString()
      : bytes
          .toString('latin1')
          .replace(SEQUENCE_OR_STRAY, (unit) =>
            unit.length > 1 ? Buffer.from(unit, 'latin1').toString() : asStray(unit),
          ),
  // Node's Latin-1 encoder keeps the low byte of each code unit, which for a stray is the byte that it stands for.
  encode: (text) => Buffer.concat(text.split(STRAYS).map((run, i) => Buffer.from(run, i % 2 ? 'latin1' : 'utf8'))),
  settled: (bytes) =>
    bytes.length - (/[\xC2-\xF4][\x80-\xBF]*$/.exec(bytes.subarray(-3).toString('latin1'))?.[0].length ?? 0),
  show: (text) => text.replace(STRAYS, (run) => Buffer.from(run, 'latin1').toString('latin1')).toWellFormed(),
};

const UTF16LE: Encoding = {
  bom: Buffer.from([0xff, 0xfe]),
  isWide: true,
  decode: (bytes) => bytes.toString('utf16le'),
  encode: (text) => Buffer.from(text, 'utf16le'),
  settled: (bytes) => bytes.length - (bytes.length % 2),
  show: (text) => text.toWellFormed(),
};

const UTF16BE: Encoding = {
  ...UTF16LE,
  bom: Buffer.from([0xfe, 0xff]),
  decode: (bytes) => UTF16LE.decode(Buffer.from(bytes.subarray(0, UTF16LE.settled(bytes))).swap16()),
  encode: (text) => UTF16LE.encode(text).swap16(),
};

const MARKED = [{ ...UTF8, bom: Buffer.from('\uFEFF') }, UTF16LE, UTF16BE];

/** The encoding of a file of `size` bytes that begins with `start`, or undefined if it is binary. */
export function encodingOf(start: Buffer, size = start.length): Encoding | undefined {
  const encoding = MARKED.find(({ bom }) => start.subarray(0, bom.length).equals(bom)) ?? UTF8;
  if (encoding.isWide && size % 2 === 1) return undefined;
  return encoding.decode(start.subarray(0, SNIFF_BYTES)).includes('\0') ? undefined : encoding;
}

/** Decodes a file, less its BOM, wherever its chunks happen to end. A last call without a chunk gives what is left. */
export function chunkDecoder(encoding: Encoding): (chunk?: Buffer) => string {
  let held: Buffer | undefined;
  return (chunk) => {
    if (!chunk) return held ? encoding.decode(held) : '';
    const bytes = held ? Buffer.concat([held, chunk]) : chunk.subarray(encoding.bom.length);
    const settled = encoding.settled(bytes);
    held = bytes.subarray(settled);
    return encoding.decode(bytes.subarray(0, settled));
  };
}

/** A Latin-1 character as the single byte that stands for it. */
export function asStray(char: string): string {
  return String.fromCharCode(STRAY_BASE + char.charCodeAt(0));
}

/** Whether decoded text has more strays than it has other characters beyond ASCII. */
export function isMostlyStray(text: string): boolean {
  const beyondAscii = text.replace(/\p{ASCII}+/gu, '');
  return beyondAscii.replace(STRAYS, '').length < beyondAscii.length / 2;
}
