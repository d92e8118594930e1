// Which files a command names. Unlike a read-only proof this is lenient: it reads past options that it does not know,
// and so serves to find a reason against a command, never one for it.

import path from 'node:path';
import { PROGRAMS } from './read-only';
import { literal, literalValue, setOf, type SimpleCommand, type Word } from './script';

export interface FileUse {
  /** To `list` is to learn names and sizes, but no content. */
  readonly use: 'list' | 'read' | 'edit';
  readonly word: Word;
  /** Whether all that is under a folder is used too. */
  readonly isDeep?: boolean;
  /** What is copied, moved or linked to `word`, and keeps its name if that is a folder. */
  readonly receives?: readonly Word[];
}

const READERS = setOf(`. base64 cat cksum cmp column comm cut diff file head hexdump jq less md5sum more nl od paste rev
  sha1sum sha256sum sort source strings tac tail uniq wc xxd`);
const SEARCHERS = setOf('egrep fgrep grep rg');
const WRITERS = setOf('chgrp chmod chown mkdir rm rmdir shred tee touch truncate unlink');
const COPIERS = setOf('cp install ln mv rsync');
const OUTPUT_OPTIONS = new Map(
  Object.entries({ curl: ['-o', '--output'], sort: ['-o', '--output'], wget: ['-O', '--output-document'] }),
);

export function fileUsesOf({ words: [first, ...words] }: SimpleCommand): FileUse[] {
  const program = path.posix.basename(literalValue(first) ?? '');
  const outputs = valuesOf(words, OUTPUT_OPTIONS.get(program) ?? []);
  return [...usesOf(program, words), ...each('edit', outputs)];
}

/** The value of a word, as far as it is known. */
export function likelyValue(word: Word): string {
  return word.kind === 'computed' ? (word.sketch ?? '…') : word.value;
}

function usesOf(program: string, words: readonly Word[]): FileUse[] {
  const proved = PROGRAMS.get(program)?.(words);
  const isRecursive = hasFlag(words, 'rR', '--recursive');
  if (READERS.has(program)) return each('read', proved ?? operandsOf(words), program === 'diff');
  if (WRITERS.has(program)) return each('edit', operandsOf(words), isRecursive);
  if (COPIERS.has(program)) return copied(program, words);
  if (SEARCHERS.has(program)) {
    const isDeep = isRecursive || program === 'rg';
    const files = proved ?? afterScript(words);
    return each('read', files.length === 0 && isDeep ? [literal('.')] : files, isDeep);
  }
  switch (program) {
    case 'awk':
    case 'perl':
    case 'sed':
      return each(program !== 'awk' && hasFlag(words, 'i', '--in-place') ? 'edit' : 'read', afterScript(words));
    case 'dd':
      return [...each('read', attached(words, 'if=')), ...each('edit', attached(words, 'of='))];
    case 'git':
      return each('read', proved ?? [], words.map(literalValue).includes('grep'));
    case 'find': {
      const expression = words.findIndex((word) => /^[-!(]/.test(likelyValue(word)));
      const starts = expression < 0 ? words : words.slice(0, expression);
      return each(words.map(literalValue).includes('-delete') ? 'edit' : 'list', starts);
    }
    case 'cd':
      return [];
    default:
      return each('list', proved ?? (program === 'ls' ? operandsOf(words) : []));
  }
}

function copied(program: string, words: readonly Word[]): FileUse[] {
  const [folder] = program === 'rsync' ? [] : valuesOf(words, ['-t', '--target-directory']);
  const operands = operandsOf(words);
  const target = folder ?? (operands.length > 1 ? operands.at(-1) : literal('.')) ?? literal('.');
  const sources = operands.filter((word) => word !== target);
  // A link is a second name by which its source can be changed.
  const use = program === 'mv' || program === 'ln' ? 'edit' : 'read';
  return [...each(use, sources, program !== 'ln'), { use: 'edit', word: target, receives: sources }];
}

function each(use: FileUse['use'], words: readonly Word[], isDeep = false): FileUse[] {
  return words.map((word) => ({ use, word, isDeep }));
}

function operandsOf(words: readonly Word[]): Word[] {
  const end = words.findIndex((word) => literalValue(word) === '--');
  return words.filter((word, at) => (end >= 0 && at > end) || !/^(?:-|$)/.test(likelyValue(word)));
}

/** The script or pattern is the first operand, unless options give it. */
function afterScript(words: readonly Word[]): Word[] {
  const scripts = valuesOf(words, ['-e', '--expression', '--regexp']);
  const operands = operandsOf(words).filter((word) => !scripts.includes(word));
  return scripts.length > 0 || hasFlag(words, 'f', '--file') ? operands : operands.slice(1);
}

function hasFlag(words: readonly Word[], letters: string, long: string): boolean {
  const short = new RegExp(`^-[A-Za-z0-9]*[${letters}]`);
  return words.map(likelyValue).some((text) => short.test(text) || text.split('=')[0] === long);
}

function valuesOf(words: readonly Word[], options: readonly string[]): Word[] {
  const following = words.filter((_, at) => options.includes(literalValue(words[at - 1]) ?? ''));
  return [...following, ...options.flatMap((name) => attached(words, name.startsWith('--') ? `${name}=` : name))];
}

function attached(words: readonly Word[], prefix: string): Word[] {
  return words
    .filter((word) => likelyValue(word).startsWith(prefix) && likelyValue(word) !== prefix)
    .map((word) => {
      const rest = likelyValue(word).slice(prefix.length);
      return word.kind === 'computed' ? { ...word, sketch: rest } : literal(rest);
    });
}
