// The images and PDFs in a context: what they weigh, and how they leave it.
import type Anthropic from '@anthropic-ai/sdk';
import type { Media } from '../../platform/files/media';
import type { CallResult, Part } from '../state/entries';

const IMAGE_TOKENS = 1600;
/** Its text and its picture. At this weight, compaction comes before the API's limit on the pages of a request. */
const PAGE_TOKENS = 3500;
/** Of base64, between two answers. Half of what a request may have. */
const MAX_NEW_BYTES = 16_000_000;
const NO_ROOM = '[Not shown: there was no room for it this turn. Read it by itself, or fewer pages of it.]';

/** A result, or a file that the user attached. */
export type MediaHolder = Pick<CallResult, 'text' | 'image' | 'media'>;

export function mediaOf({ image, media = [] }: MediaHolder): readonly Media[] {
  return image ? [{ mediaType: image.media_type, data: image.data }] : media;
}

/** The oldest first. */
export function mediaHoldersIn(parts: readonly Part[]): MediaHolder[] {
  const all = parts.flatMap((part): readonly MediaHolder[] => (part.kind === 'round' ? part.results : [part]));
  return all.filter((holder) => mediaOf(holder).length > 0);
}

export function mediaTokens(holder: MediaHolder): number {
  return mediaOf(holder).reduce((sum, one) => sum + ('pages' in one ? one.pages * PAGE_TOKENS : IMAGE_TOKENS), 0);
}

export function mediaBytes(holder: MediaHolder): number {
  return mediaOf(holder).reduce((sum, { data }) => sum + data.length, 0);
}

export function withoutMedia<T extends MediaHolder>(holder: T, note: string): T {
  return { ...holder, image: undefined, media: undefined, text: `${holder.text}\n${note}` };
}

/** What the model has yet to see cannot be compacted, so it must leave room for the rest. */
export function withMediaWithin<T extends MediaHolder>(holders: readonly T[], maxTokens: number): T[] {
  let [tokens, bytes] = [0, 0];
  return holders.map((holder) => {
    const [moreTokens, moreBytes] = [tokens + mediaTokens(holder), bytes + mediaBytes(holder)];
    if (moreTokens > maxTokens || moreBytes > MAX_NEW_BYTES) return withoutMedia(holder, NO_ROOM);
    [tokens, bytes] = [moreTokens, moreBytes];
    return holder;
  });
}

export function mediaBlocks(holder: MediaHolder): (Anthropic.ImageBlockParam | Anthropic.DocumentBlockParam)[] {
  return mediaOf(holder).map(({ mediaType: media_type, data }) =>
    media_type === 'application/pdf'
      ? { type: 'document', source: { type: 'base64', media_type, data } }
      : { type: 'image', source: { type: 'base64', media_type, data } },
  );
}
