import type { ListedTool } from './messages';

const EXACT_NAME = 100;
const WORD_OF_NAME = 10;
const PART_OF_NAME = 4;
const WORD_OF_DESCRIPTION = 2;
const PART_OF_DESCRIPTION = 1;

/** The names of the tools that match any keyword, best first. A keyword written as `+word` must match. */
export function rank(tools: ReadonlyMap<string, ListedTool>, query: string): string[] {
  const terms = query.split(/[\s,]+/).filter(Boolean);
  const scored = [...tools].map(([name, tool]) => {
    const scoreOf = scorer(name, tool);
    const scores = terms.map((term) => scoreOf(term.replace(/^\+/, '')));
    const isRuledOut = terms.some((term, index) => term.startsWith('+') && scores[index] === 0);
    return { name, score: isRuledOut ? 0 : scores.reduce((sum, score) => sum + score, 0) };
  });
  return scored
    .filter(({ score }) => score > 0)
    .sort((a, b) => b.score - a.score || a.name.length - b.name.length)
    .map(({ name }) => name);
}

function scorer(fullName: string, { name, description = '' }: ListedTool): (term: string) => number {
  const inName = wordsOf(`${fullName.slice('mcp__'.length)} ${name}`);
  const inDescription = wordsOf(description);
  const points = (word: string, words: readonly string[], whole: number, part: number): number => {
    if (words.includes(word)) return whole;
    return words.some((other) => other.includes(word)) ? part : 0;
  };
  return (term) =>
    wordsOf(term.replace(/^mcp__/, '')).reduce(
      (sum, word) =>
        sum +
        points(word, inName, WORD_OF_NAME, PART_OF_NAME) +
        points(word, inDescription, WORD_OF_DESCRIPTION, PART_OF_DESCRIPTION),
      term === fullName || term === name ? EXACT_NAME : 0,
    );
}

/** Splits snake_case and camelCase too, and drops the s of a plural. */
function wordsOf(text: string): string[] {
  const spaced = text.replace(/(?<=\p{Ll})(?=\p{Lu})/gu, ' ').toLowerCase();
  return (spaced.match(/[\p{L}\p{M}\p{N}]+/gu) ?? []).map((word) => word.replace(/(?<=.{3})s$/, ''));
}
