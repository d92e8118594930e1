import type { Format } from './format';
import { markdown } from './markdown';
import { DIALOGUE, isOneOf, NOTES } from './names';
import { whole } from './whole';
import { yaml } from './yaml';

export function formatOf(file: string): Format {
  if (isOneOf(file, NOTES, DIALOGUE)) return whole;
  return /\.md$/i.test(file) ? markdown : yaml;
}
