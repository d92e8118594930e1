import { digest } from '../files/digest';

const LEGIBLE_CHARS = 48;

/** Makes any text fit to name a file or a ref. The digest tells apart texts that read alike. */
export function slug(text: string, scope = ''): string {
  const legible = text.replace(/\W+/g, '-').slice(0, LEGIBLE_CHARS).replace(/^-|-$/g, '');
  return `${legible || 'x'}-${digest([scope, text])}`;
}
