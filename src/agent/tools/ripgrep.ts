import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs/promises';
import path from 'node:path';
import { rgPath } from '@vscode/ripgrep';
import { ignoring } from '../../core/errors';
import { head } from '../../core/text';
import { isReadDenied, maySearchThrough } from '../../engines/permissions/path-checks';
import { linksBelow } from '../../platform/files/links';
import { realPath } from '../../platform/files/paths';
import { assertRegular } from '../../platform/files/regular-file';
import { isSecretFile } from '../../platform/secrets/secret-files';
import { nearMissOfPath } from './near-misses';
import type { ContextWith } from './tool-context';

const TIME_LIMIT_MS = 60_000;
/** Room for the longest path and the longest line that is shown. */
const MAX_RECORD_CHARS = 8192;
const MAX_COMPLAINT_CHARS = 2000;
const MAX_LINKED_FOLDERS = 500;
const EXIT_TROUBLE = 2;
const ALWAYS = ['--no-config', '--no-messages', '--hidden', '--glob=!.git', '--null'];

interface RipgrepOptions {
  flags: string[];
  /** One absolute path, or several. */
  within: string | readonly string[];
  /** What ends each record of the output. */
  separator: '\0' | '\n';
  signal: AbortSignal;
  timeLimitMs?: number;
}

/** Hands each record to `take` until that returns false. Resolves to a warning if the search was not complete. */
export async function ripgrep(options: RipgrepOptions, take: (record: string) => boolean): Promise<string | undefined> {
  const { flags, within, separator, signal, timeLimitMs = TIME_LIMIT_MS } = options;
  if (typeof within === 'string') await assertSearchable(within);
  signal.throwIfAborted();
  const child = spawn(rgPath, [...ALWAYS, ...flags, '--', ...[within].flat()], {
    cwd: '/',
    // These two locate the user's global gitignore.
    env: { HOME: process.env.HOME, XDG_CONFIG_HOME: process.env.XDG_CONFIG_HOME },
    stdio: ['ignore', 'pipe', 'pipe'],
    timeout: timeLimitMs,
    signal,
  });

  let complaint = '';
  child.stderr.setEncoding('utf8').on('data', (text: string) => {
    complaint = head(complaint + text, MAX_COMPLAINT_CHARS);
  });
  let unfinished = '';
  let satisfied = false;
  let failure: unknown;
  child.stdout.setEncoding('utf8').on('data', (text: string) => {
    if (satisfied) return;
    const records = (unfinished + text).split(separator);
    unfinished = head(records.pop() ?? '', MAX_RECORD_CHARS);
    try {
      satisfied = !records.every(take);
    } catch (error) {
      // Thrown from here, it would end the process.
      [satisfied, failure] = [true, error];
    }
    if (satisfied) child.kill();
  });
  await once(child, 'close');

  if (failure) throw failure;
  if (satisfied) return undefined;
  if (child.killed) return `The search was stopped after ${timeLimitMs / 1000} s and is incomplete. Narrow the path.`;
  if (child.signalCode) throw new Error(`The search was ended by ${child.signalCode}. Narrow the path.`);
  if (child.exitCode !== EXIT_TROUBLE) return undefined;
  // With --no-messages, ripgrep is silent about single files and speaks only of what stops it from starting.
  if (complaint) throw new Error(`The search could not start. Correct the input and try again.\n${complaint.trim()}`);
  return 'Some files or folders could not be read, and were left out.';
}

/** With a `context`, the error says what may have been meant. */
export async function assertSearchable(within: string, context?: ContextWith<'policy'>): Promise<void> {
  const stats = await fs.stat(within).catch(ignoring('ENOENT', 'ENOTDIR'));
  if (!stats) {
    const nearMiss = context && (await nearMissOfPath(within, context));
    throw new Error(`${within} does not exist.${nearMiss || ' Check the path, or search from a folder above it.'}`);
  }
  if (!stats.isDirectory()) assertRegular(within, stats);
}

/** The symbolic links that a search may name. ripgrep would either pass over them all, or follow them anywhere. */
export async function linksUnder(
  within: string,
  context: ContextWith<'policy'>,
): Promise<{ links: string[]; warning: string | undefined }> {
  const { links, isComplete } = await linksBelow(within, context);
  return {
    links: links.filter((link) => !isReadDenied(context.policy, link, within)),
    warning: isComplete ? undefined : 'Symbolic links were not looked for everywhere. Narrow the path to include them.',
  };
}

/** Searches the files under a path, and then those that its links lead to, as far as that needs no further right. */
export async function ripgrepWithLinks(
  options: RipgrepOptions & { within: string },
  context: ContextWith<'policy'>,
  take: (record: string) => boolean,
): Promise<string | undefined> {
  const { within, flags } = options;
  await assertSearchable(within, context);
  let hasRoom = true;
  const ofFiles = await ripgrep(options, (record) => (hasRoom = take(record)));
  if (!hasRoom) return ofFiles;
  const { links, warning: ofLinks } = await linksUnder(within, context);
  const warning = ofFiles ?? ofLinks;
  const followed = new Set<string>();
  // Under another name, a secret file's values would not be masked.
  for (const link of links)
    if (maySearchThrough(context.policy, link, within) && !isSecretFile(await realPath(link))) followed.add(link);
  // A path that ripgrep is given escapes its filters of type and of binary files, so it gets the links' folders.
  const folders = [...new Set([...followed].map((link) => path.dirname(link)))].sort().slice(0, MAX_LINKED_FOLDERS);
  if (folders.length === 0) return warning;
  let isWanted = false;
  await ripgrep({ ...options, within: folders, flags: [...flags, '--follow', '--max-depth=1'] }, (record) => {
    // A record that names no file belongs with the one before it.
    if (record.startsWith('/')) isWanted = followed.has(record.split('\0')[0] ?? '');
    return !isWanted || take(record);
  });
  return warning;
}

/** Kept free for the closing notices. */
const NOTICE_CHARS = 400;

/** One page of a search's results, bounded by count and by size. */
export class SearchResults {
  readonly rows: string[] = [];
  isCut = false;
  private readonly offset: number;
  private readonly limit: number;
  private room: number;
  private offered = 0;

  constructor(bounds: { offset?: number; limit: number; maxChars: number }) {
    this.offset = bounds.offset ?? 0;
    this.limit = bounds.limit;
    this.room = bounds.maxChars - NOTICE_CHARS;
  }

  get isEmpty(): boolean {
    return this.offered === 0;
  }

  /** False once the page is full. */
  add(row: string): boolean {
    if (this.offered++ < this.offset) return true;
    this.room -= row.length + 1;
    this.isCut = this.rows.length === this.limit || this.room < 0;
    if (!this.isCut) this.rows.push(row);
    return !this.isCut;
  }

  render(words: { none: string; cut: (shown: number) => string; warning: string | undefined }): string {
    const empty = this.offered > 0 ? `The results end at offset ${this.offered}. Use a lower offset.` : words.none;
    const notices = [this.isCut && words.cut(this.rows.length), words.warning].filter(Boolean);
    return [this.rows.join('\n') || empty, ...notices.map((notice) => `[${notice}]`)].join('\n\n');
  }
}
