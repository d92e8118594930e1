import { UserError } from '../../core/errors';
import { plural } from '../../core/text';

export type Fields = Readonly<Record<string, string>>;

/** Only what looks like a name counts, so `style={{ top: 0 }}` and `{{.Id}}` need no escape. */
const ESCAPE_OR_PLACEHOLDER = /\\\{\{|\{\{ *([\p{L}\p{N}_][\p{L}\p{M}\p{N}_. -]{0,100})\}\}/gu;

/** In one template. Each may stand for a whole column's value. */
const MAX_PLACEHOLDERS = 1000;

/** One spelling for `Owner Team`, `owner-team` and `OWNER_TEAM`. */
export function keyOf(name: string): string {
  const words =
    name
      .normalize()
      .toLowerCase()
      .match(/[\p{L}\p{M}\p{N}]+/gu) ?? [];
  return words.join('_');
}

export function replacePlaceholders(template: string, replace: (name: string) => string): string {
  if (placeholdersIn(template).length > MAX_PLACEHOLDERS) {
    throw new UserError(`It has over ${plural(MAX_PLACEHOLDERS, 'placeholder')}. Remove some.`);
  }
  return template.replace(ESCAPE_OR_PLACEHOLDER, (_, name?: string) => (name ? replace(name.trim()) : '{{'));
}

export function placeholdersIn(template: string): string[] {
  return [...template.matchAll(ESCAPE_OR_PLACEHOLDER)].flatMap(([, name]) => name?.trim() ?? []);
}

export function valueOf(name: string, fields: Fields): string {
  const found = Object.entries(fields).findLast(([key]) => keyOf(key) === keyOf(name));
  if (found) return found[1];
  const known = Object.keys(fields).map((key) => `{{${key}}}`);
  const choice = known.length > 0 ? `Known here: ${known.join(', ')}.` : 'None can stand here.';
  throw new UserError(`{{${name}}} is not a known placeholder. ${choice} To keep the braces, write \\{{${name}}}.`);
}
