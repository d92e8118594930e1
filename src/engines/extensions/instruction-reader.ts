import fs from 'node:fs/promises';
import path from 'node:path';
import { UserError } from '../../core/errors';
import { plural } from '../../core/text';
import { compileGlob } from '../../platform/files/compile-glob';
import { assertGlobFits } from '../../platform/files/glob-limits';
import { withHome } from '../../platform/files/real-paths';
import { MB } from '../../platform/files/size-limit';
import type { Found, Instruction } from './definitions';
import { readText, realWithin, skipped } from './files';
import { scanMarkup } from './markup';

const MAX_HOPS = 4;
/** In all the files together. Each costs a look at the disk. */
const MAX_MENTIONS = 5000;
const MAX_TOTAL_MB = 2;
/** Anything else that names no file is taken for a package or a person. */
const SURELY_A_PATH = /^(?:\.\.?|~)\/|\.md$/i;

export interface InstructionOptions {
  /** By a Read rule. It is asked about both the spelled and the real path. */
  isDenied(file: string): boolean;
  /** The globs of `claudeMdExcludes`. */
  readonly excludes: readonly string[];
}

export interface Candidate {
  readonly file: string;
  readonly confinedTo?: string;
  /** No setting excludes what an administrator wrote. */
  readonly isManaged?: boolean;
  /** The part of the file's text that applies, if any does. Left out: all of it. */
  readonly select?: (text: string) => string | undefined;
}

/** Reads instructions with their imports, each file once. */
export class InstructionReader {
  readonly #seen = new Set<string>();
  readonly #notices: string[] = [];
  readonly #excludes: ((file: string) => boolean)[];
  #room = MAX_TOTAL_MB * MB;
  #mentionsLeft = MAX_MENTIONS;

  constructor(
    private readonly places: { root: string; userHome: string },
    private readonly options: InstructionOptions,
  ) {
    this.#excludes = options.excludes.filter(Boolean).map((glob) => {
      assertGlobFits(glob);
      const matches = compileGlob(withHome(places.userHome, glob), { dot: true, nonegate: true });
      return (file) => matches(file) || matches(path.relative(places.root, file));
    });
  }

  /** One after another, so that it is always the same file that brings in a shared import. */
  async readAll({ found: candidates, notices }: Found<Candidate>): Promise<Found<Instruction>> {
    const found: Instruction[] = [];
    for (const candidate of candidates) {
      const text = await this.#read(candidate, 0);
      if (text) found.push({ file: candidate.file, text });
    }
    return { found, notices: [...new Set([...notices, ...this.#notices])] };
  }

  async #read(candidate: Candidate, hops: number): Promise<string> {
    const { file, confinedTo, isManaged, select } = candidate;
    const isExcluded = (one: string): boolean => !isManaged && this.#excludes.some((matches) => matches(one));
    try {
      if (isExcluded(file)) return '';
      const real = await realWithin(confinedTo, file);
      if (this.#seen.has(real) || isExcluded(real)) return '';
      if (hops > MAX_HOPS) throw new UserError(`It is over ${MAX_HOPS} imports deep. Import it from higher up.`);
      if (!isManaged && (this.options.isDenied(file) || this.options.isDenied(real))) {
        throw new UserError('A permission rule denies reading it.');
      }
      // Before it is read, so that a file that is refused is not read again for each mention.
      this.#seen.add(real);
      const whole = await readText(real);
      const selected = select ? select(whole) : whole;
      if (selected === undefined) {
        this.#seen.delete(real);
        return '';
      }
      const { text, mentions } = scanMarkup(selected);
      this.#spend(text);
      const parts = [text];
      for (const mention of this.#toTry(mentions, file))
        parts.push(await this.#import(mention, real, candidate, hops + 1));
      return parts.filter(Boolean).join('\n\n');
    } catch (error) {
      this.#notices.push(skipped(file, error));
      return '';
    }
  }

  async #import(mention: string, from: string, { confinedTo, isManaged }: Candidate, hops: number): Promise<string> {
    const file = path.resolve(path.dirname(from), withHome(this.places.userHome, mention));
    const stats = await fs.stat(file).catch(() => undefined);
    if (!stats && SURELY_A_PATH.test(mention)) {
      this.#notices.push(`${from} imports @${mention}, which was not found. Correct the path, or put it in backticks.`);
    }
    if (!stats || stats.isDirectory()) return '';
    const text = await this.#read({ file, confinedTo, isManaged }, hops);
    return text && `Imported from ${file}:\n${text}`;
  }

  #toTry(mentions: readonly string[], file: string): string[] {
    const tried = mentions.slice(0, this.#mentionsLeft);
    this.#mentionsLeft -= tried.length;
    if (tried.length < mentions.length) {
      const limit = plural(MAX_MENTIONS, '@ mention');
      this.#notices.push(`With ${file}, the instructions have over ${limit}. The rest are not tried as imports.`);
    }
    return tried;
  }

  #spend(text: string): void {
    const bytes = Buffer.byteLength(text);
    if (bytes > this.#room)
      throw new UserError(`With it, the instructions would be over ${MAX_TOTAL_MB} MB in all. Shorten them.`);
    this.#room -= bytes;
  }
}
