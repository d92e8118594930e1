import { markdown, whole } from './markdown';
import { DIALOGUE, isOneOf, NOTES } from './names';
import type { Format } from './stamp';
import { yaml } from './yaml';

export function formatOf(file: string): Format {
  if (isOneOf(file, NOTES, DIALOGUE)) return whole;
  return /\.md$/i.test(file) ? markdown : yaml;
}
