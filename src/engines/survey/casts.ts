// The types and casts that switch TypeScript's checking off for a value.
import { isTestFile } from '../checks/check-files';

const TYPESCRIPT = /\.(?:[cm]?tsx?|vue|svelte)$/;
const JAVASCRIPT = /\.[cm]?jsx?$/;
const COMMENT_OR_STRING = /\/\/.*|\/\*[^]*?(?:\*\/|$)|'(?:\\.|[^'\\\n])*'|"(?:\\.|[^"\\\n])*"|`(?:\\[^]|[^`\\])*`/g;
/** What stands around it tells a type from a method, a key, or a word in the text of JSX. */
const ANY =
  /\bas\s+(?:any|never)\b(?![ \t]+(?!as\b)\w)|(?<=(?:[:<,|&=[]|=>|\breadonly)\s{0,200})any(?=[ \t]*(?:[,;)\]}>=|&[{]|$))/gm;
/** It is the usual way to make a stand-in, so a test may have it. */
const DOUBLE_CAST = /\bas\s+unknown\)?\s+as\b/g;
const ANY_IN_JSDOC = /@(?:type|param|returns?|property|typedef)\s*\{(?:\*|\?|[^}\n]*\bany\b[^}\n]*)\}/g;
/** "Any function" has no other spelling that every function fits. */
const ANY_FUNCTION = /\(\s*\.\.\.\w+\s*:\s*any(?:\[\])?\s*\)\s*=>\s*(?:any|unknown|void)\b/g;
const TOKEN = /=>|\w+|\S/g;

/** As they are written, one for each place. */
function castsIn(file: string, source: string): string[] {
  if (JAVASCRIPT.test(file)) return source.match(ANY_IN_JSDOC) ?? [];
  if (!TYPESCRIPT.test(file)) return [];
  const code = withoutConstraints(source.replace(COMMENT_OR_STRING, ' ').replace(ANY_FUNCTION, ' '));
  const doubles = isTestFile(file) ? [] : (code.match(DOUBLE_CAST) ?? []);
  return [...(code.match(ANY) ?? []), ...doubles].map((cast) => cast.replace(/[\s)]+/g, ' '));
}

/** In `T extends Map<string, any>`, `any` loses nothing: each use of `T` still has a type of its own. */
function withoutConstraints(code: string): string {
  let depth = -1;
  return code.replace(TOKEN, (token) => {
    if (depth < 0) {
      if (token === 'extends') depth = 0;
      return token;
    }
    if (depth === 0 && /^[,;?={]$/.test(token)) depth = -1;
    else if ('<([{'.includes(token)) depth += 1;
    else if ('>)]}'.includes(token)) depth -= 1;
    return depth < 0 ? token : '';
  });
}

/** Of the casts in the files of a change, those that it adds. Code may move, and one cast may take the place of another. */
export function addedCasts(
  changes: readonly { file: string; before?: string; after?: string }[],
): [file: string, cast: string][] {
  let growth = 0;
  const added = changes.flatMap(({ file, before = '', after = '' }): [string, string][] => {
    const [old, now] = [castsIn(file, before), castsIn(file, after)];
    growth += now.length - old.length;
    const isNew = (cast: string): boolean =>
      now.filter((one) => one === cast).length > old.filter((one) => one === cast).length;
    return now.length > old.length ? [...new Set(now)].filter(isNew).map((cast) => [file, cast]) : [];
  });
  return growth > 0 ? added : [];
}
