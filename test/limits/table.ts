import { textOf } from '../docs/pages';

/** The manual leaves out those that only pathological input meets. */
const UNSTATED = [
  ["A message, or all of a session's input, as JSON", '1,500,000 bytes'],
  ['`.mcp.json`, or a file for `--mcp-config`', '4 MB'],
  ['`~/.claude.json`', '64 MB'],
  ['One allow, ask or deny list', '10,000 rules'],
  ['Exceptions in one list', '100 rules with `!`'],
  ['Its frontmatter, with aliases written out', '65,536 characters'],
  ['`@` mentions in all instructions', '5,000 mentions'],
  ['Folders under one such as `skills/`', '5,000 folders'],
  ['Files under one such as `skills/`', '10,000 files'],
  ['A job with a `repo`, and its list of items', '400,000 characters'],
  ['Its lines, blank ones too', '1,100,000 lines'],
  ['A table, down to its last item', '100,000 rows'],
  ['Its separators, down to its last item', '2,000,000 separators'],
  ['Columns', '200 columns'],
  ['An item', '4,096 characters'],
  ["A column's name", '1,000 characters'],
  ["A column's value", '32,000 characters'],
  ['A template', '1,000 placeholders'],
  ['Nesting', '100 levels'],
  ['JSON', '1,000,000 values'],
  ['YAML', '1,000,000 tokens'],
  ['YAML aliases', '20,000 uses'],
  ["A glob, also in a tool's call", '4,096 characters'],
  ['One name in a glob', '8 stars'],
  ['Groups in a glob', '100 pairs of parentheses'],
  ['Matching an intricate glob', '2 s'],
  ['Its syntax tree', '200 levels'],
  ['Wrappers such as `sudo`, `eval` and `sh -c`', '8 wrappers'],
];

const STATED = textOf('docs/reference/tools.md')
  .split('\n')
  .map((line) =>
    line
      .split('|')
      .slice(1)
      .map((cell) => cell.trim()),
  );

/** A limit as the manual states it, in bytes if it is in MB, and as an error should write it. */
export function limitOn(input: string) {
  const [, limit = ''] = [...STATED, ...UNSTATED].find(([name]) => name === input) ?? [];
  const [, figure, unit] = /^([\d,]+) (\w+)/.exec(limit) ?? [];
  if (!figure) throw new Error(`docs/reference/tools.md has no figure for ${input}.`);
  const count = Number(figure.replaceAll(',', ''));
  return unit === 'MB' ? { most: count * 2 ** 20, figure: `${figure} MB` } : { most: count, figure };
}

/** `attempt` brings input of a size, and throws or gives a notice if that is refused. */
export function holds(input: string, cause: RegExp, attempt: (size: number) => unknown, kind = 'UserError') {
  const outcome = async (size: number) => {
    try {
      const { notices = [] } = ((await attempt(size)) ?? {}) as { notices?: string[] };
      return notices.join('\n');
    } catch (error) {
      if ((error as Error).name !== kind) throw error;
      return (error as Error).message;
    }
  };
  test(`${input}: the stated limit passes, and one more is refused with ${cause}`, async () => {
    const { most, figure } = limitOn(input);
    expect(await outcome(most)).toBe('');
    const refusal = await outcome(most + 1);
    expect(refusal).toMatch(cause);
    expect(refusal).toMatch(new RegExp(` ${figure}\\b(?!,\\d)`));
    expect(refusal.length).toBeLessThan(1000);
  });
}

export const times = <T>(count: number, make: (at: number) => T) => Array.from({ length: count }, (_, at) => make(at));

export const nested = (depth: number) => '['.repeat(depth) + ']'.repeat(depth);

/** Each level is nine of the one before, so the last is 9^20 of `seed`. */
export const aliasBomb = (seed: string, level = (aliases: string) => `[${aliases}]`) =>
  [
    `a0: &a0 ${seed}`,
    ...times(20, (at) => `a${at + 1}: &a${at + 1} ${level(times(9, () => `*a${at}`).join(', '))}`),
  ].join('\n');
