// What a model is shown besides text: images, and the pages of PDFs.
import { once } from 'node:events';
import path from 'node:path';
import { Worker } from 'node:worker_threads';
import { messageOf } from '../../core/errors';
import { formatBytes, oneLine, plural } from '../../core/text';
import type { ToolImage } from './image';
import type { PdfCut, PdfExcerpt } from './pdf-thread';

interface PdfPages {
  readonly mediaType: 'application/pdf';
  /** Base64. */
  readonly data: string;
  readonly pages: number;
}

export type Media = ToolImage | PdfPages;

/** Counted from 1. */
export interface PageRange {
  readonly first: number;
  readonly last?: number;
}

/** A page is sent as its text and as a picture, and so takes as much room as a source file. */
const PDF_PAGES = { usual: 10, most: 20 };
/** The API takes 32 MB in a request, history included, and base64 adds a third. */
const MAX_EXCERPT_BYTES = 10_000_000;
/** Some programs pad a file after its end mark. */
const END_BYTES = 4096;
const PARSER_HEAP_MB = 512;
const PARSER_LIMIT_MS = 60_000;
/** A program that prints a PDF may put a byte order mark or empty lines before it. */
const PDF_START = /^(\xEF\xBB\xBF)?\s*%PDF-\d/;

export function isPdf(start: Buffer): boolean {
  return PDF_START.test(start.toString('latin1'));
}

export async function pagesOfPdf(
  name: string,
  whole: Buffer,
  { first, last = first + PDF_PAGES.usual - 1 }: PageRange,
  signal: AbortSignal,
): Promise<{ text: string; pdf: PdfPages }> {
  const bytes = whole.subarray(whole.indexOf('%PDF-'));
  const wanted = { bytes, first, last: Math.min(last, first + PDF_PAGES.most - 1), maxBytes: MAX_EXCERPT_BYTES };
  const excerpt = await cutInThread(wanted, signal).catch((cause: unknown): PdfExcerpt => {
    signal.throwIfAborted();
    // Where the tables of objects are encrypted too, the parser gets no further than those.
    if (bytes.includes('/Encrypt')) return { kind: 'encrypted' };
    const why = cause instanceof TypeError ? 'its pages cannot be found' : oneLine(messageOf(cause));
    throw new Error(`${name} is a damaged PDF (${why}). Make it again, or try pdftotext in Bash.`, { cause });
  });
  switch (excerpt.kind) {
    case 'encrypted':
      throw new Error(`${name} is an encrypted PDF, which no model takes. Read a copy made with qpdf --decrypt.`);
    case 'past_the_end':
      throw new Error(`${name} has only ${plural(excerpt.total, 'page')}.`);
    case 'too_large':
      throw new Error(`Page ${first} of ${name} is over ${formatBytes(MAX_EXCERPT_BYTES)}. Try pdftoppm in Bash.`);
    case 'pages': {
      const { last: end, total } = excerpt;
      const next = end < total ? ` Read on with pages="${end + 1}-${Math.min(end + PDF_PAGES.usual, total)}".` : '';
      const isWhole = bytes.subarray(-END_BYTES).includes('%%EOF');
      const doubt = isWhole ? '' : ' The file seems to be cut short, so pages may be blank.';
      const data = Buffer.from(excerpt.bytes).toString('base64');
      return {
        text: `${name} (a PDF, pages ${first}-${end} of ${total}.${doubt}${next})`,
        pdf: { mediaType: 'application/pdf', data, pages: end - first + 1 },
      };
    }
  }
}

/** A damaged file can keep the parser busy for ever. In a thread it delays no heartbeat, and can be ended. */
async function cutInThread(workerData: PdfCut, signal: AbortSignal): Promise<PdfExcerpt> {
  const resourceLimits = { maxOldGenerationSizeMb: PARSER_HEAP_MB };
  // The parser prints what it skips.
  const thread = new Worker(path.join(__dirname, 'pdf-thread.js'), { workerData, resourceLimits, stderr: true });
  const limit = AbortSignal.timeout(PARSER_LIMIT_MS);
  try {
    return ((await once(thread, 'message', { signal: AbortSignal.any([signal, limit]) })) as [PdfExcerpt])[0];
  } catch (error) {
    throw limit.aborted ? new Error(`it was not parsed within ${PARSER_LIMIT_MS / 1000} s`) : error;
  } finally {
    void thread.on('error', () => undefined).terminate();
  }
}
