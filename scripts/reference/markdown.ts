// The pieces of a reference page, written as the formatter would leave them.

/** Something that the reference explains: a flag, a field or a variable. */
export interface ReferenceEntry {
  readonly term: string;
  readonly text: string | undefined;
}

export const code = (text: string): string => `\`${text}\``;

export function listed(names: readonly string[]): string {
  return new Intl.ListFormat('en-GB').format(names.map(code));
}

/** The command line's descriptions are phrases in lower case. */
export function sentence(phrase: string): string {
  return phrase && `${phrase.charAt(0).toUpperCase()}${phrase.slice(1)}.`;
}

/** Neighbours with the same text share a line. */
export function bullets(entries: readonly ReferenceEntry[], indent = ''): string[] {
  const lines: { terms: string[]; text: string }[] = [];
  for (const { term, text } of entries) {
    if (!text) throw new Error(`${term} has no description. Give it one where it is declared.`);
    const last = lines.at(-1);
    if (last?.text === text) last.terms.push(term);
    else lines.push({ terms: [term], text });
  }
  return lines.map(({ terms, text }) => `${indent}- ${terms.map(code).join(', ')}: ${text}`);
}

export function table(header: readonly string[], rows: readonly (readonly string[])[]): string {
  const widths = header.map((name, at) => Math.max(name.length, ...rows.map((row) => row[at]?.length ?? 0)));
  return [header, widths.map((width) => '-'.repeat(width)), ...rows]
    .map((cells) => `| ${cells.map((cell, at) => cell.padEnd(widths[at] ?? 0)).join(' | ')} |`)
    .join('\n');
}

/** Replaces what stands between `<!--generated:NAME-->` and `<!--end-->`, for each section. */
export function filled(page: string, sections: Readonly<Record<string, string>>): string {
  return Object.entries(sections).reduce((text, [name, content]) => {
    const place = new RegExp(`(?<=<!--generated:${name}-->)[^]*?(?=<!--end-->)`);
    if (!place.test(text)) throw new Error(`No page has a place for the section ${name}.`);
    return text.replace(place, () => `\n\n${content}\n\n`);
  }, page);
}
