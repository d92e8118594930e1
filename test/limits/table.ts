import { textOf } from '../docs/pages';

const ROWS = textOf('docs/limits.md')
  .split('\n')
  .map((line) => line.split('|').map((cell) => cell.trim()));

/** A limit as the manual states it, in bytes if it is in MB, and as an error should write it. */
export function limitOn(input: string) {
  const [, figure, unit] = /^([\d,]+) (\w+)/.exec(ROWS.find(([, name]) => name === input)?.[2] ?? '') ?? [];
  if (!figure) throw new Error(`docs/limits.md has no figure for ${input}.`);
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
