import { UserError } from '../../core/errors';
import { plural } from '../../core/text';
import { referTo, SLOT } from '../../platform/shell/quoting';

export function fillText(template: string, fields: Fields): string {
  return replacePlaceholders(template, (name) => valueOf(name, fields));
}

export function fillGlob(template: string, fields: Fields): string {
  const glob = replacePlaceholders(template, (name) =>
    valueOf(name, fields).replace(/[\\*?[\]{}()!|,"^$+]/g, literally),
  );
  // An item that ends in a slash would otherwise make `{{item}}/test.js` protect nothing.
  return glob.replace(/\/{2,}/g, '/');
}

/** picomatch miscounts a run of backslashes, and has a shortcut that mistakes other escapes. Brackets turn that off. */
function literally(char: string): string {
  return char === '\\' ? '[\\x5c]' : `[\\${char}]`;
}

/** The script is the same for every item. A script may also name a variable itself, and then gets it too. */
export function fillShell(template: string, fields: Fields): { script: string; env: Record<string, string> } {
  const variables: string[] = [];
  const slotted = replacePlaceholders(template, (name) => {
    valueOf(name, fields);
    variables.push(variableFor(name));
    return SLOT;
  });
  const script = variables.length > 0 ? referTo(variables, slotted) : slotted;
  const words = new Set(script.match(/\w+/g));
  const all = Object.entries(fields).map(([name, value]) => [variableFor(name), value] as const);
  return { script, env: Object.fromEntries(all.filter(([variable]) => words.has(variable))) };
}

/** A reference that `fillShell` wrote, with the quotes that it added. */
const REFERENCE = /'"\$\{(LONGHAUL_ITEM\w*)\}"\$?'|"\$\{(LONGHAUL_ITEM\w*)\}"|\$\{(LONGHAUL_ITEM\w*)\}/g;

/** Text that quotes a filled script, as a person would have written it. It is for reading, and must never be run. */
export function withValuesShown(text: string, env: Fields = {}): string {
  return text.replace(REFERENCE, (reference, single?: string, bare?: string, double?: string) => {
    return env[single ?? bare ?? double ?? ''] ?? reference;
  });
}

/** The longer prefix keeps a column called `home` or `store` from setting one of Longhaul's own variables. */
export function variableFor(name: string): string {
  const key = keyOf(name).replace(/[a-z]+|\W/gu, (part) =>
    /[a-z]/.test(part) ? part.toUpperCase() : `u${part.codePointAt(0)?.toString(16)}u`,
  );
  return key === 'ITEM' ? 'LONGHAUL_ITEM' : `LONGHAUL_ITEM_${key}`;
}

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

function replacePlaceholders(template: string, replace: (name: string) => string): string {
  if (placeholdersIn(template).length > MAX_PLACEHOLDERS) {
    throw new UserError(`It has over ${plural(MAX_PLACEHOLDERS, 'placeholder')}. Remove some.`);
  }
  return template.replace(ESCAPE_OR_PLACEHOLDER, (_, name?: string) => (name ? replace(name.trim()) : '{{'));
}

export function placeholdersIn(template: string): string[] {
  return [...template.matchAll(ESCAPE_OR_PLACEHOLDER)].flatMap(([, name]) => name?.trim() ?? []);
}

function valueOf(name: string, fields: Fields): string {
  const found = Object.entries(fields).findLast(([key]) => keyOf(key) === keyOf(name));
  if (found) return found[1];
  const known = Object.keys(fields).map((key) => `{{${key}}}`);
  const choice = known.length > 0 ? `Known here: ${known.join(', ')}.` : 'None can stand here.';
  throw new UserError(`{{${name}}} is not a known placeholder. ${choice} To keep the braces, write \\{{${name}}}.`);
}
