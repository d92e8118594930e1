import {
  type MemoryAddition,
  type MemoryFormat,
  type ParsedMetadata,
  isExpired,
  NEVER,
  type EntryMetadata,
  metadataIn,
  metadataText,
} from './metadata';

/** Takes the lines that are written without a heading. */
const GENERAL = 'General';

const HEADING = /^ {0,3}(#{1,2})[ \t\u00A0\u3000]+(\S.*)$/;
const FENCE = /^\s*(?:(?:[-*+]|\d+[.)])\s+)?(`{3,}(?=[^`]*$)|~{3,})/;
const ITEM = /^(?:[-*+] |$)/;
const COMMENT = /^\s*<!--(.*)-->\s*$/;

/** A `##` entry, or what lies outside any: the start of the file, and what follows a `#` title. */
interface Section {
  readonly key: string | undefined;
  readonly lines: string[];
}

export const markdown: MemoryFormat = {
  merge(text, addition) {
    const incoming = sectionsOf(withoutMetadata(addition.content));
    if (incoming.hasOpenFence) throw new Error('content opens a code fence that it does not close. Close it.');
    let { sections } = sectionsOf(text);
    for (const [key, group] of byKey(incoming.sections)) {
      sections =
        key === undefined
          ? withLoose(withTitle(sections, group), group, addition)
          : withEntry(sections, key, joined(group), addition);
    }
    const merged = textOf(sections);
    if (keysOf(sectionsOf(merged).sections) !== keysOf(sections)) {
      throw new Error('A code fence in the file is never closed, and would swallow entries. Ask the user to close it.');
    }
    return merged;
  },

  withoutExpired: (text, now) => textOf(sectionsOf(text).sections.filter((section) => !hasExpired(section, now))),

  touchedBy(text, content) {
    const keys = byKey(sectionsOf(content).sections);
    const touched = sectionsOf(text).sections.filter(({ key }) => key !== undefined && keys.has(key));
    return touched.map(({ lines }) => lines.join('\n').trim()).join('\n');
  },
};

export function metadataLine(metadata: EntryMetadata): string {
  return `<!-- ${metadataText(metadata)} -->`;
}

export function metadataOnLine(line: string): ParsedMetadata | undefined {
  return metadataIn(COMMENT.exec(line)?.[1] ?? '');
}

/** Metadata that was copied from a read must not pass for the entry's own. */
function withoutMetadata(text: string): string {
  return text
    .split('\n')
    .filter((line) => !metadataOnLine(line))
    .join('\n');
}

function sectionsOf(text: string): { sections: Section[]; hasOpenFence: boolean } {
  const lines = text === '' ? [] : text.replace(/\n$/, '').split('\n');
  const sections: Section[] = [{ key: undefined, lines: [] }];
  let hasOpenFence = false;
  let fenceEnd = -1;
  for (const [index, line] of lines.entries()) {
    if (index > fenceEnd) {
      const fence = FENCE.exec(line)?.[1];
      // A fence that the user never closed hides nothing, or replacing its entry would take all the later ones too.
      if (fence) fenceEnd = lines.findIndex((later, at) => at > index && closes(later, fence));
      hasOpenFence ||= fence !== undefined && fenceEnd < 0;
      const [, level, title = ''] = HEADING.exec(line) ?? [];
      if (level) sections.push({ key: level === '##' ? keyOf(title) : undefined, lines: [] });
    }
    sections.at(-1)?.lines.push(line);
  }
  return { sections, hasOpenFence };
}

function closes(line: string, fence: string): boolean {
  return /^(`+|~+)$/.test(line.trim()) && line.trim().startsWith(fence);
}

function keyOf(title: string): string {
  return title.normalize('NFKC').replace(/\s+/g, ' ').trim().replace(/ #+$/, '').toLowerCase();
}

function byKey(sections: Section[]): Map<string | undefined, Section[]> {
  const groups = new Map<string | undefined, Section[]>();
  for (const section of sections) groups.set(section.key, [...(groups.get(section.key) ?? []), section]);
  return groups;
}

function keysOf(sections: Section[]): string {
  return sections.flatMap(({ key }) => key ?? []).join('\n');
}

function textOf(sections: Section[]): string {
  return sections.flatMap(({ lines }) => lines.map((line) => `${line}\n`)).join('');
}

function hasExpired({ key, lines }: Section, now: number): boolean {
  return key !== undefined && isExpired(metadataOnLine(lines.slice(1).find((line) => line.trim() !== '') ?? ''), now);
}

function trimmed(text: string): string {
  return text.replace(/^\s*\n/, '').trimEnd();
}

interface MarkdownEntry {
  readonly heading: string;
  readonly body: string;
}

/** Sections under the same heading are one entry. */
function joined(group: Section[]): MarkdownEntry {
  const bodies = group.map(({ lines }) => trimmed(withoutMetadata(lines.slice(1).join('\n'))));
  return { heading: group[0]?.lines[0] ?? '', body: bodies.filter(Boolean).join('\n\n') };
}

function liveUnder(sections: Section[], key: string, now: number): Section[] {
  return sections.filter((section) => section.key === key && !hasExpired(section, now));
}

function withEntry(sections: Section[], key: string, entry: MarkdownEntry, addition: MemoryAddition): Section[] {
  const others = sections.filter((section) => section.key !== key);
  if (entry.body === '') return others;
  if (!addition.hasOwnMetadata && joined(liveUnder(sections, key, addition.now)).body === entry.body) return sections;

  const found = sections.findIndex((section) => section.key === key);
  const at = found < 0 ? others.length : found;
  const lines = [entry.heading, metadataLine(addition.metadata), ...entry.body.split('\n')];
  const added = { key, lines: at < others.length ? [...lines, ''] : lines };
  return others.map((section, index) => (index === at - 1 ? spaced(section) : section)).toSpliced(at, 0, added);
}

function spaced(section: Section): Section {
  return section.lines.at(-1)?.trim() ? { ...section, lines: [...section.lines, ''] } : section;
}

/** The first title that a file is given goes at its top. */
function withTitle(sections: Section[], loose: Section[]): Section[] {
  const title = loose.map(titleOf).find(Boolean);
  const isPlain = sections.every((section) => section.key !== undefined || section.lines.length === 0);
  return title && isPlain ? [{ key: undefined, lines: [title, ''] }, ...sections] : sections;
}

function titleOf({ lines: [first = ''] }: Section): string | undefined {
  return HEADING.test(first) ? first : undefined;
}

/** Any other title would end the entry that it joins, so it becomes a subheading. */
function looseLinesOf(section: Section, known: readonly string[]): string[] {
  const title = titleOf(section);
  const lines = title ? section.lines.with(0, known.includes(title) ? '' : `##${title.trimStart()}`) : section.lines;
  return trimmed(lines.join('\n')).split('\n');
}

/** Only the items of a flat list stand alone. Any other line takes its meaning from those around it. */
function newIn(lines: readonly string[], known: readonly string[]): readonly string[] {
  if (lines.every((line) => ITEM.test(line))) return lines.filter((line) => line !== '' && !known.includes(line));
  return `\n${known.join('\n')}\n`.includes(`\n${lines.join('\n')}\n`) ? [] : lines;
}

/** Text without a heading replaces nothing. Its new lines join one entry, through which they can be removed again. */
function withLoose(sections: Section[], loose: Section[], addition: MemoryAddition): Section[] {
  const key = keyOf(GENERAL);
  const general = liveUnder(sections, key, addition.now);
  const present = [...sections.filter((section) => section.key === undefined), ...general];
  const known = present.flatMap(({ lines }) => lines);
  const fresh = loose.flatMap((section) => newIn(looseLinesOf(section, known), known));
  if (fresh.length === 0) return sections;
  if (addition.metadata.expires !== NEVER)
    throw new Error('Only an entry can expire. Start content with a ## heading.');
  const body = trimmed([joined(general).body, ...fresh].join('\n'));
  return withEntry(sections, key, { heading: `## ${GENERAL}`, body }, addition);
}

/** A file that is one entry, with its metadata on the first line. */
export const note: MemoryFormat = {
  merge(_, { content, metadata }) {
    const body = withoutMetadata(content).trimEnd();
    return body === '' ? '' : `${metadataLine(metadata)}\n${body}\n`;
  },
  withoutExpired(text, now) {
    if (isExpired(metadataOnLine(text.trimStart().split('\n', 1)[0] ?? ''), now)) return '';
    // The user, or release 0.1.0, may have given its sections dates of their own.
    return sectionsOf(text).sections.some((one) => hasExpired(one, now)) ? markdown.withoutExpired(text, now) : text;
  },
  touchedBy: (text) => text,
};
