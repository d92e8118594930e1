// Real images, PDFs and notebooks, made by the libraries that users' programs would use.
import { randomBytes } from 'node:crypto';
import { PDFDocument } from 'pdf-lib';
import sharp, { type Sharp } from 'sharp';

export const plainImage = (width: number, height: number): Sharp =>
  sharp({ create: { width, height, channels: 3, background: 'red' } });

/** It does not compress. */
export const noisyImage = (side: number): Sharp =>
  sharp(randomBytes(side * side * 3), { raw: { width: side, height: side, channels: 3 } });

/** Page n is 100 + n points wide, by which it can be known in an excerpt. */
export async function pdfOf(pages: number, finish: (pdf: PDFDocument) => unknown = () => undefined) {
  const pdf = await PDFDocument.create();
  for (let page = 1; page <= pages; page += 1) pdf.addPage([100 + page, 100]).drawText(`Page ${page}`);
  await finish(pdf);
  return Buffer.from(await pdf.save());
}

export async function pagesIn({ data }: { data: string }) {
  return (await PDFDocument.load(data)).getPages().map((page) => page.getWidth() - 100);
}

export const codeCell = (source: string, ...outputs: object[]) => ({
  cell_type: 'code',
  execution_count: 1,
  metadata: {},
  source: source.split(/(?<=\n)/),
  outputs,
});

export const printed = (text: string) => ({ output_type: 'stream', name: 'stdout', text: text.split(/(?<=\n)/) });

export const plot = (png: Buffer) => ({
  output_type: 'display_data',
  metadata: {},
  data: { 'image/png': `${png.toString('base64')}\n`, 'text/plain': ['<Figure>'] },
});

export const notebookOf = (...cells: object[]) =>
  JSON.stringify({ cells, metadata: {}, nbformat: 4, nbformat_minor: 5 }, null, 1);
