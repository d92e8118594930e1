import { referTo, SLOT } from '../../platform/shell/quoting';
import { type Fields, keyOf, replacePlaceholders, valueOf } from './placeholders';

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

/** The longer prefix keeps a column called `home` or `store` from setting one of Longhaul's own variables. */
export function variableFor(name: string): string {
  const key = keyOf(name).replace(/[a-z]+|\W/gu, (part) =>
    /[a-z]/.test(part) ? part.toUpperCase() : `u${part.codePointAt(0)?.toString(16)}u`,
  );
  return key === 'ITEM' ? 'LONGHAUL_ITEM' : `LONGHAUL_ITEM_${key}`;
}
