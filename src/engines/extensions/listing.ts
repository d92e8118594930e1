import { oneLine } from '../../core/text';

/** A shorter description would tell the model nothing. */
const MIN_DESCRIPTION_BYTES = 20;
const ELLIPSIS = '…';

/** One line for each entry, in the order given, within a budget of UTF-8 bytes. */
export function formatListing(entries: readonly { name: string; description: string }[], budgetBytes: number): string {
  const lines = entries.map(({ name, description }) => ({
    start: `- ${oneLine(name, Infinity)}`,
    description: oneLine(description, Infinity),
  }));
  const described = (bytes: number): string =>
    lines.map(({ start, description }) => (description ? `${start}: ${cut(description, bytes)}` : start)).join('\n');
  const named = (count: number): string =>
    [
      ...lines.slice(0, count).map(({ start }) => start),
      ...(count < lines.length ? [`(${lines.length - count} more not listed)`] : []),
    ].join('\n');
  const fullest = (render: (size: number) => string, least: number, most: number): string | undefined => {
    const fits = (size: number): boolean => Buffer.byteLength(render(size)) <= budgetBytes;
    if (fits(most)) return render(most);
    if (!fits(least)) return undefined;
    while (most - least > 1) {
      const middle = Math.floor((least + most) / 2);
      if (fits(middle)) least = middle;
      else most = middle;
    }
    return render(least);
  };
  const longest = lines.reduce((most, { description }) => Math.max(most, Buffer.byteLength(description)), 0);
  return (
    fullest(described, MIN_DESCRIPTION_BYTES, Math.max(longest, MIN_DESCRIPTION_BYTES)) ??
    fullest(named, 0, lines.length) ??
    ''
  );
}

function cut(text: string, bytes: number): string {
  if (Buffer.byteLength(text) <= bytes) return text;
  const { read } = new TextEncoder().encodeInto(text, new Uint8Array(bytes - Buffer.byteLength(ELLIPSIS)));
  return text.slice(0, read) + ELLIPSIS;
}
