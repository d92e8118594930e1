import path from 'node:path';
import { shellQuoted } from '../../core/text';
import { referTo, SLOT } from '../../platform/shell/quoting';
import type { Skill } from './definitions';

/** `written` is the command with its values, for a model that is to run it itself. */
export type Piece = { text: string } | { command: string; env: Record<string, string>; written: string };

/** After a word or a backtick, as in "the `!` and `?` operators", the mark starts no command. */
const INLINE_COMMAND = /(?<![\p{L}\p{N}`\\])!`([^`\n]+)`/u;
const COMMAND_BLOCK = /(?<=^ *)```![ \t]*\n([^]*?)\n *```[ \t]*$/mu;
/** A block hands its arguments on to a script, which wants them as several words. */
const EACH_ARGUMENT = /(?<=\s)\$ARGUMENTS(?=[\s;|&)]|$)/g;
const PLACEHOLDER = /(\\?)\$(?:ARGUMENTS\[(\d+)\]|(\d+)(?!\w|[.,]\d)|([A-Za-z_]\w*)|\{(\w+)(?::-([^{}$`'"\\\n]*))?\})/g;
/** A higher `$N` is a price, unless the body also has the number before it. */
const MAX_LONE_POSITION = 2;
/** A quote counts only where a word or a value starts, and only if it is closed where the word ends. */
const WORD_PART = /(?<=^|[\s="'])(?:"((?:\\.|[^"\\])*)"|'([^']*)')(?![\p{L}\p{N}])|\\([\s"'\\])|(\s+)|./gsu;
/** Means the same to bash inside any quotes and outside them. */
const PLAIN_WORD = /^[\p{L}\p{N}_./:@+-]+$/u;

/** Means the same between double quotes, in backquotes and in a here-document. */
const QUOTABLE = /^[^"$`\\\n]*$/;

interface Value {
  readonly text: string;
  readonly kind: 'argument' | 'constant';
}

type Fill = (template: string, put: (value: Value) => string) => string;

export function inlineCommandsOf(body: string): string[] {
  return partsOf(body).filter((_, index) => index % 2 === 1);
}

/** Text and commands by turns, starting and ending with text. */
function partsOf(body: string, ofBlock = (script: string): string => script): string[] {
  return body.split(COMMAND_BLOCK).flatMap((part, index) => (index % 2 ? ofBlock(part) : part.split(INLINE_COMMAND)));
}

export function variablesOfSkill({ folder, file, plugin }: Skill): Record<string, string> {
  return { ...plugin?.variables, CLAUDE_SKILL_DIR: folder ?? path.dirname(file) };
}

export function splitArguments(text: string): string[] {
  const words: string[] = [];
  let word: string | undefined;
  for (const [part, double, single, escaped, space] of `${text} `.matchAll(WORD_PART)) {
    if (space === undefined) {
      word = (word ?? '') + (double?.replaceAll(/\\(["\\])/g, '$1') ?? single ?? escaped ?? part);
    } else if (word !== undefined) {
      words.push(word);
      word = undefined;
    }
  }
  return word === undefined ? words : [...words, `${word.slice(0, -1)}\\`];
}

/** The body is cut into text and commands before anything is filled in, so no argument can become a command. */
export function expand(skill: Skill, args: string, context: { projectRoot: string; sessionId: string }): Piece[] {
  const all = args.trim();
  const words = splitArguments(all);
  const argument = (text = ''): Value => ({ text, kind: 'argument' });
  const constant = (text: string): Value => ({ text, kind: 'constant' });
  const values = new Map([
    ...words.flatMap((word, index) => (isPosition(index, skill) ? [[String(index), argument(word)] as const] : [])),
    ...skill.argumentNames.map((name, index) => [name, argument(words[index])] as const),
    ['ARGUMENTS', argument(all)],
    ...Object.entries(variablesOfSkill(skill)).map(([name, text]) => [name, constant(text)] as const),
    ['CLAUDE_PROJECT_DIR', constant(context.projectRoot)],
    ['CLAUDE_SESSION_ID', constant(context.sessionId)],
  ]);

  let usesArguments = false;
  const fill: Fill = (template, put) =>
    template.replaceAll(PLACEHOLDER, (written, ...groups: (string | undefined)[]) => {
      const [escape, index, position, name, braced, fallback] = groups;
      const value = index ? argument(words[Number(index)]) : values.get(position ?? name ?? braced ?? '');
      if (escape) return value || position ? put(constant(written.slice(escape.length))) : written;
      if (!value) return written;
      usesArguments ||= value.kind === 'argument';
      if (value.text !== '') return put(value);
      // Not even an empty word, which `git diff $ARGUMENTS` would take for a path.
      return fallback ? put(constant(fallback)) : '';
    });

  const each = words.map((_, index) => `$ARGUMENTS[${index}]`).join(' ');
  const pieces = partsOf(skill.body, (script) => script.trim().replaceAll(EACH_ARGUMENT, () => each)).map(
    (part, index): Piece => (index % 2 ? commandOf(part, fill) : { text: fill(part, ({ text }) => text) }),
  );
  if (all !== '' && !usesArguments) pieces.push({ text: `\n\nARGUMENTS: ${all}` });
  return pieces.filter((piece) => !('text' in piece) || piece.text !== '');
}

function isPosition(index: number, { body, argumentNames }: Skill): boolean {
  const isDeclared = index <= MAX_LONE_POSITION || index < argumentNames.length;
  return isDeclared || body.includes(`$${index - 1}`) || body.includes(`$ARGUMENTS[${index - 1}]`);
}

/** Constants are written out where they can be, so that a permission rule can match the command. */
function commandOf(written: string, fill: Fill): Piece {
  const slots = new Map<string, Value>();
  const slotted = fill(written, (value) => {
    if (value.kind === 'constant' && PLAIN_WORD.test(value.text)) return value.text;
    slots.set(`LONGHAUL_ARGUMENT_${slots.size}`, value);
    return SLOT;
  });
  let command = slots.size > 0 ? referTo([...slots.keys()], slotted) : slotted;
  const env: Record<string, string> = {};
  for (const [variable, { text, kind }] of slots) {
    if (kind === 'constant' && QUOTABLE.test(text)) command = command.replace(`\${${variable}}`, text);
    else env[variable] = text;
  }
  return { command, env, written: Object.entries(env).reduce(withValue, command) };
}

function withValue(command: string, [variable, text]: [string, string]): string {
  if (PLAIN_WORD.test(text)) return command.replace(`\${${variable}}`, text);
  return `${variable}=${shellQuoted(text)}; ${command}`;
}
