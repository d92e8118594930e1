/** A thread that cuts some pages out of one PDF. */
import { parentPort, workerData } from 'node:worker_threads';
import { PDFDict, PDFDocument, PDFName, type PDFPage } from 'pdf-lib';

/** Pages count from 1. */
export interface PdfCut {
  readonly bytes: Uint8Array;
  readonly first: number;
  readonly last: number;
  readonly maxBytes: number;
}

export type PdfExcerpt =
  | { readonly kind: 'pages'; readonly bytes: Uint8Array; readonly last: number; readonly total: number }
  | { readonly kind: 'past_the_end'; readonly total: number }
  | { readonly kind: 'too_large' }
  | { readonly kind: 'encrypted' };

/** As many of the pages as fit in `maxBytes`. */
async function cut({ bytes, first, last, maxBytes }: PdfCut): Promise<PdfExcerpt> {
  const source = await PDFDocument.load(bytes, { ignoreEncryption: true, updateMetadata: false });
  if (source.isEncrypted) return { kind: 'encrypted' };
  const pages = source.getPages();
  const total = pages.length;
  if (total === 0) throw new Error('it has no pages');
  if (first > total) return { kind: 'past_the_end', total };
  // A copy would lose what belongs to the whole, such as the values of a form.
  if (first === 1 && last >= total && bytes.length <= maxBytes) return { kind: 'pages', bytes, last: total, total };

  for (const page of pages.slice(first - 1, last)) removeLinks(page);
  for (let count = Math.min(last, total) - first + 1; count > 0; count >>= 1) {
    const excerpt = await PDFDocument.create({ updateMetadata: false });
    const indexes = Array.from({ length: count }, (_, index) => first - 1 + index);
    for (const page of await excerpt.copyPages(source, indexes)) excerpt.addPage(page);
    const saved = await excerpt.save();
    if (saved.length <= maxBytes) return { kind: 'pages', bytes: saved, last: first + count - 1, total };
  }
  return { kind: 'too_large' };
}

/** A link brings along the page that it leads to, so a table of contents would bring the whole book. */
function removeLinks({ node }: PDFPage): void {
  const annotations = node.Annots();
  for (let index = (annotations?.size() ?? 0) - 1; index >= 0; index -= 1) {
    const annotation = annotations?.lookup(index);
    if (annotation instanceof PDFDict && annotation.get(PDFName.of('Subtype')) === PDFName.of('Link'))
      annotations?.remove(index);
  }
}

void cut(workerData as PdfCut).then((excerpt) => parentPort?.postMessage(excerpt));
