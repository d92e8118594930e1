import { UserError } from '../../core/errors';
import { isMap } from '../../core/parse';
import { plural } from '../../core/text';
import { readYaml } from '../../platform/files/yaml';

export type Fields = Readonly<Record<string, unknown>>;

export interface Markdown {
  /** Left out if the file has no frontmatter. */
  readonly fields?: Fields;
  readonly body: string;
}

/** Every turn may parse it again. */
const MAX_FRONTMATTER_CHARS = 65_536;
const OPENING_FENCE = /^\s*---[ \t]*\n/;
/** Here and below, the m flag would also end a line at U+2028, which comes with pasted text. */
const CLOSING_FENCE = /(?<=^|\n)---[ \t]*(?=\n|$)/;
const ENTRY_START = /(?<=^|\n)(?!https?:\/)(?=["']?\p{L}[\p{L}\d_-]*["']?[ \t]*[:：])/u;
const ENTRY = /^["']?([\p{L}\d_-]+)["']?[ \t]*[:：][ \t]*(.*)$/su;
/** The example dialogues in agents' descriptions are seldom indented, and their speakers are no keys. */
const SPEAKER = /^(?:[Uu]ser|[Aa]ssistant|Context|Examples?|[Cc]ommentary):/;
/** Taken for more of the text above it, such a line would no longer restrict anything. */
const INDENTED_RESTRICTION =
  /\n[ \t]+(tools|disallowedTools|disallowed-tools|permissionMode|disable-model-invocation):/;
/** YAML would take `[file]` for a list, and cut `Fixes bug #12` short. */
const PROSE_KEYS = new Set(['description', 'when_to_use', 'argument-hint', 'initialPrompt']);
const CLOSERS: Readonly<Record<string, string>> = { '[': ']', '{': '}', '"': '"', "'": "'" };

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

function fieldsIn(frontmatter: string): Fields {
  const { value, problem = '' } = parseYaml(frontmatter);
  const fields = isMap(value) ? { ...value, ...proseIn(frontmatter, value) } : keyByKey(frontmatter, problem);
  // An empty `tools` is a list of none, and to leave it out would mean all.
  return Object.fromEntries(
    Object.entries(fields).filter(([key, one]) => one !== null && (one !== '' || key === 'tools')),
  );
}

function proseIn(frontmatter: string, parsed: Fields): Fields {
  const entries = frontmatter.split(/(?<=\n)(?=\S)/).map((entry) => ENTRY.exec(entry) ?? []);
  return Object.fromEntries(
    entries
      .filter(([, key = '', written = '']) => parsed[key] && isProse(key, written))
      .map(([, key = '', written = '']) => [key, asText(written)] as const),
  );
}

/** People write `key: whatever follows`, which often is not YAML. */
function keyByKey(frontmatter: string, problem: string): Fields {
  const entries = new Map<string, string>();
  let last = '';
  for (const entry of frontmatter.split(ENTRY_START)) {
    const [, key, written = ''] = ENTRY.exec(entry) ?? [];
    if (last === 'description' && SPEAKER.test(entry)) {
      entries.set(last, `${entries.get(last)}${entry}`);
    } else if (key) {
      if (entries.has(key)) throw new UserError(`Its frontmatter has ${key} twice. Remove one.`);
      entries.set(key, written);
      last = key;
    } else if (linesOf(entry).length > 0) {
      throw new UserError(`Its frontmatter is not made of "key: value" lines. ${problem}`);
    }
  }
  return Object.fromEntries([...entries].map(([key, written]) => [key, valueOf(key, written)]));
}

function valueOf(key: string, written: string): unknown {
  const {
    value,
    problem = '',
    isTooDeep,
  } = parseYaml(`value: ${written.replaceAll(/\n(\t*)/g, (_, tabs: string) => `\n ${' '.repeat(tabs.length)}`)}`);
  if (isMap(value)) return isProse(key, written) ? asText(written) : value.value;

  if (isTooDeep && !PROSE_KEYS.has(key))
    throw new UserError(`The ${key} in its frontmatter is not valid YAML. ${problem}`);
  const [, misplaced] = INDENTED_RESTRICTION.exec(written) ?? [];
  if (misplaced) throw new UserError(`Its frontmatter has ${misplaced} indented under ${key}. Start it at the margin.`);
  const closer = CLOSERS[written.charAt(0)];
  const isClosed = closer === undefined || written.includes(closer, 1);
  const lines = linesOf(written);
  if (isClosed && PROSE_KEYS.has(key)) return asText(written);
  if (lines.every((line) => line.startsWith('- '))) return lines.map((line) => line.slice('- '.length).trim());
  if (isClosed && lines.length === 1) return asText(written).replace(/^\[(.*)\]$/, '$1');
  throw new UserError(`The ${key} in its frontmatter is not valid YAML. ${problem}`);
}

function isProse(key: string, written: string): boolean {
  return PROSE_KEYS.has(key) && /^[^\n"'|>#]/.test(written);
}

function asText(written: string): string {
  return linesOf(written.replace(/^[|>][+-]?[ \t]*\n/, '')).join(' ');
}

function linesOf(written: string): string[] {
  return written
    .split('\n')
    .map((line) => line.trim())
    .filter((line) => line !== '' && !line.startsWith('#'));
}

function parseYaml(text: string): { value?: unknown; problem?: string; isTooDeep?: true } {
  const yaml = readYaml(text, { maxChars: MAX_FRONTMATTER_CHARS });
  if ('message' in yaml) {
    // To YAML, each colon in a line of prose is one level more.
    if (yaml.isDepth) return { problem: `It ${yaml.message}.`, isTooDeep: true };
    throw new UserError(`Its frontmatter ${yaml.message}.`);
  }
  const [error] = yaml.document.errors;
  if (error) return { problem: `${error.message}.` };
  try {
    // A tag such as !!binary gives what JSON has no type for.
    return { value: JSON.parse(JSON.stringify(yaml.value())) };
  } catch {
    return { problem: 'A value that starts with * needs quotes.' };
  }
}
