/** As in git, a file is binary if it has a NUL within this many bytes of its start. */
export const SNIFF_BYTES = 8000;

export interface Encoding {
  readonly name: 'utf-8' | 'utf-16le' | 'utf-16be';
  readonly bom: Buffer;
  /** For what follows the BOM. Bytes that are not valid become U+FFFD. */
  readonly decode: (bytes: Buffer) => string;
  readonly encode: (text: string) => Buffer;
}

function encoding(name: Encoding['name'], encode: Encoding['encode']): Encoding {
  const decoder = new TextDecoder(name, { ignoreBOM: true });
  return { name, bom: encode('\uFEFF'), decode: (bytes) => decoder.decode(bytes), encode };
}

const UTF8 = encoding('utf-8', (text) => Buffer.from(text));
const WITH_BOM = [
  UTF8,
  encoding('utf-16le', (text) => Buffer.from(text, 'utf16le')),
  encoding('utf-16be', (text) => Buffer.from(text, 'utf16le').swap16()),
];
const WITHOUT_BOM = { ...UTF8, bom: Buffer.alloc(0) };

/** The encoding of a file of `size` bytes that begins with `start`, or undefined if it is binary. */
export function encodingOf(start: Buffer, size = start.length): Encoding | undefined {
  const found = WITH_BOM.find(({ bom }) => start.subarray(0, bom.length).equals(bom)) ?? WITHOUT_BOM;
  if (found.name !== 'utf-8' && size % 2 === 1) return undefined;
  return found.decode(start.subarray(0, SNIFF_BYTES)).includes('\0') ? undefined : found;
}

/** A file's text, or undefined if it is binary. */
export function decodeText(bytes: Buffer): string | undefined {
  const found = encodingOf(bytes);
  return found?.decode(bytes.subarray(found.bom.length));
}
