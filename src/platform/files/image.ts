import type { FileHandle } from 'node:fs/promises';
import { imageSize } from 'image-size';
import { messageOf } from '../../core/errors';
import { plural } from '../../core/text';
import { hashOf } from './regular-file';

/** 5 MB once in base64: the lowest limit among the API's providers. */
const MAX_IMAGE_BYTES = 3_750_000;
const MAX_IMAGE_PIXELS = 8000;

export interface ToolImage {
  mediaType: 'image/png' | 'image/jpeg' | 'image/gif' | 'image/webp';
  /** Base64. */
  data: string;
}

const SIGNATURES: [ToolImage['mediaType'], RegExp][] = [
  ['image/png', /^89504e470d0a1a0a/],
  ['image/jpeg', /^ffd8ff/],
  ['image/gif', /^474946383[79]61/],
  ['image/webp', /^52494646.{8}57454250/],
];
const SIGNATURE_BYTES = 12;

export function imageTypeOf(start: Buffer): ToolImage['mediaType'] | undefined {
  const hex = start.toString('hex', 0, SIGNATURE_BYTES);
  return SIGNATURES.find(([, signature]) => signature.test(hex))?.[0];
}

/** Refuses what the API would: once in the transcript, such an image would fail every later request. */
export async function readImage(
  file: string,
  handle: FileHandle,
  size: number,
  mediaType: ToolImage['mediaType'],
): Promise<{ text: string; image: ToolImage; hash: string }> {
  if (size > MAX_IMAGE_BYTES) throw tooLarge(file, plural(size, 'byte'), plural(MAX_IMAGE_BYTES, 'byte'));
  const bytes = await handle.readFile();
  const { width, height } = dimensionsOf(file, bytes);
  const dimensions = `${width}×${height} pixels`;
  if (Math.max(width, height) > MAX_IMAGE_PIXELS)
    throw tooLarge(file, dimensions, `${plural(MAX_IMAGE_PIXELS, 'pixel')} a side`);
  return {
    text: `${file} (${mediaType}, ${dimensions})`,
    image: { mediaType, data: bytes.toString('base64') },
    hash: hashOf(bytes),
  };
}

function dimensionsOf(file: string, bytes: Buffer): { width: number; height: number } {
  try {
    const { width, height } = imageSize(bytes);
    if (width > 0 && height > 0) return { width, height };
    throw new Error('it has no pixels');
  } catch (cause) {
    throw new Error(`${file} is a damaged image (${messageOf(cause)}). Make it again, or inspect it with Bash.`, {
      cause,
    });
  }
}

function tooLarge(file: string, actual: string, limit: string): Error {
  return new Error(`${file} is an image of ${actual}, over the limit of ${limit}. Make a smaller copy and Read that.`);
}
