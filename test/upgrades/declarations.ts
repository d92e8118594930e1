// Reads the compiler's own output, in which a statement starts at the margin and each import takes one line.
import fs from 'node:fs';
import path from 'node:path';
import { ROOT } from './releases';

const DIST = path.join(ROOT, 'dist');

/** What lies beyond these is reached only through traits that the built-in tools alone use. */
const PUBLIC = [
  'worker/index',
  'src/core/',
  'src/client/',
  'src/agent/tools/define-tool',
  'src/agent/tools/tool-context',
  'src/platform/files/image',
  'src/engines/permissions/request',
  'src/agent/state/entries',
];

const DECLARED = /^(?:export )?(?:declare )?(?:interface|type|class|function|const) (\w+)/;

function moduleAt(name: string) {
  const text = fs
    .readFileSync(path.join(DIST, `${name}.d.ts`), 'utf8')
    .replace(/ *\/\*\*[^]*?\*\/\n?/g, '')
    // A class is exported only as a type, so no program can call its constructor.
    .replace(/^ +(private |constructor\().*\n/gm, '');
  const statements = text.trim().split(/\n(?=[a-z])/);
  const origins = new Map<string, string>();
  for (const [, names, from] of text.matchAll(/^(?:import|export) (?:type )?\{(.*)\} from '(\..*)';/gm)) {
    const target = path.join(path.dirname(name), from);
    const origin = fs.existsSync(path.join(DIST, `${target}.d.ts`)) ? target : `${target}/index`;
    for (const one of names.split(',')) origins.set(one.trim().replace(/^type /, ''), origin);
  }
  return { statements, origins };
}

/** Each member of a union of names gets a line, and it makes no difference where a comment was. */
function laidOut(statement: string): string {
  return statement
    .replace(/^(export )?(declare )?/, '')
    .replace(/\s+(?=[|{])/g, ' ')
    .replace(/^(type \w+ =) ('\w+'(?: \| '\w+')+);$/, (_, start, names) =>
      [start, ...names.split(' | ')].join('\n    | '),
    );
}

/** The exports of `entry`, and then, by name, each declaration that they reach. Moving one changes nothing. */
export function declarationsFrom(entry: string): string {
  const found = new Map<string, string>();
  function reach(name: string, text: string) {
    const { statements, origins } = moduleAt(name);
    for (const word of new Set(text.replace(/'[^']*'/g, '').match(/[A-Za-z_]\w*(?![\w?]*:)/g))) {
      const origin = origins.get(word);
      if (origin && PUBLIC.some((start) => origin.startsWith(start))) reach(origin, word);
      const statement = statements.find((one) => DECLARED.exec(one)?.[1] === word);
      // The schemas have snapshots of their own, which can be read.
      if (!statement || found.has(`${word} ${name}`) || /^[^=]*\bconst [^]*\bz\.Zod/.test(statement)) continue;
      found.set(`${word} ${name}`, laidOut(statement));
      reach(name, statement);
    }
  }

  const exported = moduleAt(entry)
    .statements.filter((statement) => statement.startsWith('export '))
    .flatMap(
      (statement) => DECLARED.exec(statement)?.[1] ?? /\{(.*)\}/.exec(statement)[1].match(/\b(?!type\b)\w+/g) ?? [],
    )
    .toSorted();
  reach(entry, exported.join(' '));
  const declarations = [...found.keys()].toSorted().map((key) => found.get(key));
  return [exported.map((name) => `export ${name}`).join('\n'), ...declarations].join('\n\n');
}
