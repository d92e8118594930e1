/** The fixed pieces of a pattern, between each two of which any text may stand. */
type Pieces = readonly string[];

/** `*` stands for any text. No regular expression is built, so no pattern can make the match slow. */
export function matchesWildcard(pattern: string, text: string): boolean {
  return fits(pattern.split('*'), text);
}

/** Whether some text fits both. */
export function overlap(a: Pieces, b: Pieces): boolean {
  const [startA = '', startB = '', endA = '', endB = ''] = [a[0], b[0], a.at(-1), b.at(-1)];
  if (a.length === 1) return fits(b, startA);
  if (b.length === 1) return fits(a, startB);
  return (startA.startsWith(startB) || startB.startsWith(startA)) && (endA.endsWith(endB) || endB.endsWith(endA));
}

function fits([start = '', ...middle]: Pieces, text: string): boolean {
  const end = middle.pop();
  if (end === undefined) return text === start;
  if (!text.startsWith(start)) return false;
  let at = start.length;
  for (const piece of middle) {
    const found = text.indexOf(piece, at);
    if (found < 0) return false;
    at = found + piece.length;
  }
  return text.slice(at).endsWith(end);
}
