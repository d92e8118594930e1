import fc from 'fast-check';

type Context = (inner: string) => string;

export const SEED = 20_240_607;

const quoted = (text: string) => `'${text.replaceAll("'", String.raw`'\''`)}'`;

/** Ways to embed a command that leave a read-only one read-only. */
export const PLAIN_CONTEXTS: Context[] = [
  (inner) => `pwd; ${inner}`,
  (inner) => `true && ${inner}`,
  (inner) => `false || ${inner}`,
  (inner) => `echo a | ${inner}`,
  (inner) => `pwd # note\n${inner}`,
  (inner) => `( ${inner}\n)`,
  (inner) => `{ ${inner}\n} 2>/dev/null`,
  (inner) => `if true; then ${inner}\nfi`,
  (inner) => `case a in a) ${inner}\n;; esac`,
  (inner) => `echo "a $( ${inner}\n)"`,
];

export const HIDING_CONTEXTS: Context[] = [
  ...PLAIN_CONTEXTS,
  (inner) => `cat <( ${inner}\n)`,
  (inner) => `x=$( ${inner}\n)`,
  (inner) => `cat <<<"$( ${inner}\n)"`,
  (inner) => `for x in a; do ${inner}\ndone`,
  (inner) => `f() { ${inner}\n}; f`,
  (inner) => `eval ${quoted(inner)}`,
  (inner) => `timeout 5 env A=1 sh -c ${quoted(inner)}`,
  (inner) => `echo a | xargs bash -c ${quoted(inner)}`,
  (inner) => `find . -maxdepth 0 -exec sh -c ${quoted(inner)} \\;`,
];

/** Ways that the grammar gets wrong for some commands or for all. */
export const TREACHEROUS_CONTEXTS: Context[] = [
  (inner) => `echo "\`${inner.replaceAll(/[\\`$]/g, '\\$&')}\`"`,
  (inner) => `cat <<E\n$( ${inner}\n)\nE`,
  (inner) => `cat <<-F\n\t$( ${inner}\n)\nF`,
  (inner) => `echo "\${x:-$( ${inner}\n)}"`,
  (inner) => `echo "\${PWD#$( ${inner}\n)}"`,
  (inner) => `pwd | cat | cat\n${inner}`,
  (inner) => `time { ${inner}\n}`,
];

export function composed(commands: string[], contexts: Context[]) {
  return fc
    .tuple(fc.constantFrom(...commands), fc.array(fc.constantFrom(...contexts), { maxLength: 4 }))
    .map(([command, around]) => around.reduce((inner, context) => context(inner), command));
}
