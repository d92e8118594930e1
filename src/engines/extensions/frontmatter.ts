// The yaml package reads all frontmatter. What people write is often not quite YAML, and is first given quotes.
import { UserError } from '../../core/errors';
import { isMap } from '../../core/parse';
import { plural } from '../../core/text';
import { readYaml } from '../../platform/files/yaml';

export interface Markdown {
  /** Left out if the file has no frontmatter. */
  readonly fields?: Readonly<Record<string, unknown>>;
  readonly body: string;
}

/** Every turn may parse it again. */
const MAX_FRONTMATTER_CHARS = 65_536;
const OPENING_FENCE = /^\s*---[ \t]*\n/;
/** Here and below, the m flag would also end a line at U+2028, which comes with pasted text. */
const CLOSING_FENCE = /(?<=^|\n)---[ \t]*(?=\n|$)/;
const BEFORE_KEY = /\n(?=[^ \t\n])/;
/** YAML would take `[file]` for a list, and cut `Fixes bug #12` short. */
const PROSE = /^(description|when_to_use|argument-hint|initialPrompt): +(?! |(?:null|~)\s*$)(.+)$/s;
/** The example dialogues in agents' descriptions are seldom indented, and their speakers are no keys. */
const SPEAKER = /^(?:[Uu]ser|[Aa]ssistant|Context|Examples?|[Cc]ommentary):/;
const KEY = /^(?!https?:\/)["']?(\p{L}[\p{L}\d_-]*)["']?[ \t]*[:：][ \t]*/u;
const UNCLOSED = /^\S+: (?:\[[^\]]*|\{[^}]*|"[^"]*|'[^']*)$/;
/** Taken for more of the text above it, such a line would no longer restrict anything. */
const INDENTED_RESTRICTION =
  /\n[ \t]+(tools|disallowedTools|disallowed-tools|permissionMode|disable-model-invocation):/;

/** `text` has Unix line ends. Throws a UserError, which the readers turn into a notice. */
export function parseMarkdown(text: string): Markdown {
  const opening = OPENING_FENCE.exec(text);
  if (!opening) return { body: text.trim() };
  const rest = text.slice(opening[0].length);
  const closing = CLOSING_FENCE.exec(rest);
  if (!closing) throw new UserError('Its frontmatter never ends. Close it with a line of three dashes.');
  if (closing.index > MAX_FRONTMATTER_CHARS) {
    throw new UserError(
      `Its frontmatter is over ${plural(MAX_FRONTMATTER_CHARS, 'character')}. Move text to the body.`,
    );
  }
  return { fields: fieldsIn(rest.slice(0, closing.index)), body: rest.slice(closing.index + closing[0].length).trim() };
}

function fieldsIn(frontmatter: string): Markdown['fields'] {
  const entriesOf = (text: string): string[] => text.split(BEFORE_KEY).map(withPlainProseQuoted);
  const first = parseYaml(entriesOf(frontmatter).join('\n'));
  const isAsMeant = first.fields && !frontmatter.split('\n').some((line) => SPEAKER.test(line));
  const { fields, problem } = isAsMeant ? first : parseYaml(entriesOf(tidied(frontmatter)).map(mended).join('\n'));
  if (!fields) throw new UserError(problem);
  // An empty `tools` is a list of none, and to leave it out would mean all.
  return Object.fromEntries(
    Object.entries(fields).filter(([key, one]) => one !== null && (one !== '' || key === 'tools')),
  );
}

/** Each key gets a plain colon and a space, and every other line is indented, with spaces. */
function tidied(frontmatter: string): string {
  const indented = (line: string): string => ` ${line.replace(/^\t+/, (tabs) => ' '.repeat(tabs.length))}`;
  const lines = frontmatter
    .split('\n')
    .map((line) => (KEY.test(line) && !SPEAKER.test(line) ? line.replace(KEY, '$1: ') : indented(line)));
  return lines.join('\n');
}

/** Quotes a value that YAML refuses, as in `tools: *`, or each item of such a list. */
function mended(entry: string): string {
  if (parseYaml(entry).fields || UNCLOSED.test(entry)) return entry;
  if (PROSE.test(entry)) return withProseQuoted(entry);
  return entry.replaceAll(
    /(^\S+: |\n +- )([^\n]+)/g,
    (_, lead: string, value: string) => lead + JSON.stringify(value.trim().replace(/^\[(.*)\]$/, '$1')),
  );
}

function withPlainProseQuoted(entry: string): string {
  return /^\S+: +[^ \n"'|>#]/.test(entry) ? withProseQuoted(entry) : entry;
}

function withProseQuoted(entry: string): string {
  const [, key, value] = PROSE.exec(entry) ?? [];
  if (!value) return entry;
  const [, misplaced] = INDENTED_RESTRICTION.exec(value) ?? [];
  if (misplaced) throw new UserError(`Its frontmatter has ${misplaced} indented under ${key}. Start it at the margin.`);
  const lines = value.replace(/^[|>][+-]?[ \t]*\n/, '').split('\n');
  const prose = lines.map((line) => line.trim()).filter((line) => line !== '' && !line.startsWith('#'));
  return `${key}: ${JSON.stringify(prose.join(' '))}`;
}

function parseYaml(text: string): { fields?: Markdown['fields']; problem?: string } {
  const partAt = (offset: number): string => {
    const key = text
      .slice(0, offset)
      .match(/(?<=^|\n)[\w-]+(?=:)/g)
      ?.at(-1);
    return key ? `The ${key} in its frontmatter` : 'Its frontmatter';
  };
  const yaml = readYaml(text, { maxChars: MAX_FRONTMATTER_CHARS });
  if ('message' in yaml) throw new UserError(`${partAt(yaml.offset)} ${yaml.message}.`);
  const [error] = yaml.document.errors;
  if (error?.code === 'DUPLICATE_KEY')
    return { problem: `Its frontmatter has ${text.slice(...error.pos)} twice. Remove one.` };
  if (error) return { problem: `${partAt(error.pos[0])} is not valid YAML. ${error.message}.` };
  try {
    // A tag such as !!binary gives what JSON has no type for.
    const value: unknown = JSON.parse(JSON.stringify(yaml.value() ?? {}));
    return isMap(value) ? { fields: value } : { problem: 'Its frontmatter is not made of "key: value" lines.' };
  } catch {
    return { problem: 'Its frontmatter is not valid YAML. A value that starts with * needs quotes.' };
  }
}
