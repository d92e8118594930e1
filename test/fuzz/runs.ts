import fc from 'fast-check';

/** For a longer search: FUZZ_SEED=1 FUZZ_TIMES=100 npm test -- test/fuzz */
export const runs = (count: number) => ({
  seed: Number(process.env.FUZZ_SEED ?? 20_260_211),
  numRuns: count * Number(process.env.FUZZ_TIMES ?? 1),
});

/** What is special to one syntax or another, or to JavaScript. */
const AWKWARD = [
  ...'aZ7 \t\n\\/.,:;#*?!&|$@%=~^+-_<>()[]{}\'"`é語'.split(''),
  '😀',
  '\u2028',
  '\u00A0',
  '$&',
  '__proto__',
];

/** Text that is dense in a syntax's own `tokens`. */
export const soup = (tokens: readonly string[] = AWKWARD, maxLength = 12) =>
  fc.string({
    unit: fc.oneof({ weight: 3, arbitrary: fc.constantFrom(...tokens) }, fc.constantFrom(...AWKWARD)),
    maxLength,
    size: 'max',
  });

export const line = soup()
  .map((text) => text.replaceAll('\n', ' ').trim())
  .filter(Boolean);

/** Undefined if `work` is refused as a user's mistake. Any other error fails the property. */
export async function unlessRefused<T>(work: () => T | Promise<T>) {
  try {
    return await work();
  } catch (error) {
    if ((error as Error).name !== 'UserError') throw error;
    return undefined;
  }
}
