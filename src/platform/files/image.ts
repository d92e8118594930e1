import { imageSize } from 'image-size';
import type { Sharp } from 'sharp';
import { messageOf, tryOrUndefined } from '../../core/errors';

/** 5 MB once in base64: the lowest limit among the API's providers. */
const MAX_IMAGE_BYTES = 3_750_000;
/** The API takes more only until a conversation has 20 images, and would then refuse the earlier ones. */
const MAX_IMAGE_PIXELS = 2000;
const JPEG_QUALITY = 80;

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

/** The image within the API's limits: once in the transcript, a larger one would fail every later request. */
export async function fitImage(
  name: string,
  bytes: Buffer,
  mediaType: ToolImage['mediaType'],
): Promise<{ text: string; image: ToolImage }> {
  const refuse = (cause: unknown): never => {
    const why = messageOf(cause).trim();
    const what = /pixel limit/.test(why) ? 'an image with too many pixels to shrink' : `a damaged image (${why})`;
    throw new Error(`${name} is ${what}. Make it again, or inspect it with Bash.`, { cause });
  };
  const { width = 0, height = 0, orientation = 1 } = tryOrUndefined(() => imageSize(bytes)) ?? {};
  if (!(width > 0 && height > 0)) refuse('its size cannot be read');
  const facts = `${mediaType}, ${width}×${height} pixels`;
  // A camera notes the way up beside the pixels, where no model looks.
  if (bytes.length <= MAX_IMAGE_BYTES && Math.max(width, height) <= MAX_IMAGE_PIXELS && orientation <= 1)
    return { text: `${name} (${facts})`, image: { mediaType, data: bytes.toString('base64') } };

  const { default: sharp } = await import('sharp');
  sharp.cache(false);
  const { image, dimensions } = await shrunk(sharp(bytes, { failOn: 'error' }), mediaType).catch(refuse);
  return { text: `${name} (${facts}, shown at ${dimensions}. For more detail, read a cropped copy.)`, image };
}

/** The same for one in base64, whose bytes say what it is. Without an `image`, the text says what is wrong with it. */
export async function fitEncodedImage(encoded: string): Promise<{ text: string; image?: ToolImage }> {
  const bytes = Buffer.from(encoded, 'base64');
  const mediaType = imageTypeOf(bytes);
  if (!mediaType) return { text: 'A damaged image' };
  return fitImage('An image', bytes, mediaType).catch((error: unknown) => ({ text: messageOf(error) }));
}

/** PNG keeps the text of a screenshot sharp, and JPEG makes anything small enough. */
async function shrunk(large: Sharp, was: ToolImage['mediaType']): Promise<{ image: ToolImage; dimensions: string }> {
  const within = { fit: 'inside', withoutEnlargement: true } as const;
  const small = large.autoOrient().resize(MAX_IMAGE_PIXELS, MAX_IMAGE_PIXELS, within);
  const png = was === 'image/jpeg' ? undefined : await small.clone().png().toBuffer({ resolveWithObject: true });
  const { data, info } =
    png && png.data.length <= MAX_IMAGE_BYTES
      ? png
      : await small
          .flatten({ background: 'white' })
          .jpeg({ quality: JPEG_QUALITY })
          .toBuffer({ resolveWithObject: true });
  return {
    image: { mediaType: info.format === 'png' ? 'image/png' : 'image/jpeg', data: data.toString('base64') },
    dimensions: `${info.width}×${info.height}`,
  };
}
