import { markdown, singleEntry } from './markdown';
import { DIALOGUE, isOneOf, NOTES } from './names';
import type { MemoryFormat } from './stamp';
import { yaml } from './yaml';

export function formatOf(file: string): MemoryFormat {
  if (isOneOf(file, NOTES, DIALOGUE)) return singleEntry;
  return /\.md$/i.test(file) ? markdown : yaml;
}
