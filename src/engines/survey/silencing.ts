// Finds the ways in which a change could be rid of a finding without fixing it.
import type { Silencing } from '../../core/job';
import { isTestFile, type ReadVersion } from '../checks/check-files';
import { addedCasts } from './casts';
import { newSuppressions } from './suppressions';
import { settingsOf } from './survey-settings';

/** Comments, and what is left in a file to keep it a module. */
const NOT_CODE =
  /\/\*[^]*?(?:\*\/|$(?![^]))|^[ \t]*(?:\/\/.*|#(?: .*)?|export \{\s*\};?|pass|['"]use strict['"];?)[ \t]*$/gm;
/** Rust keeps its tests in source files. */
const INLINE_TEST = /#\[(?:\w+::)?test\b/g;

export interface SilencingFound {
  readonly kind: Silencing;
  readonly file: string;
  /** Follows the file's name in a sentence. */
  readonly what: string;
}

interface SurveyedChange {
  /** The changed files, from the survey's working directory. */
  readonly files: readonly string[];
  readonly read: ReadVersion;
  readonly command: string;
  /** The survey's findings are failed tests. */
  readonly isOfTests?: boolean | undefined;
  /** Such a file is what the survey looks at, though its script may name it. */
  readonly hasFindings?: (file: string) => boolean;
}

export async function silencingIn({
  files,
  read,
  command,
  isOfTests,
  hasFindings,
}: SurveyedChange): Promise<SilencingFound[]> {
  if (files.length === 0) return [];
  const { changeIn, checksTypes } = await settingsOf(command, read, hasFindings);
  const found: SilencingFound[] = [];
  const sources: { file: string; before?: string; after?: string }[] = [];
  for (const file of files) {
    const [before, after] = [(await read('before', file))?.toString(), (await read('after', file))?.toString()];
    if (before === after) continue;
    const note = (kind: Silencing, what: string | undefined): void => {
      if (what) found.push({ kind, file, what });
    };
    const setting = await changeIn(file);
    note('settings', setting);
    if (setting) continue;
    if (checksTypes) sources.push({ file, before, after });
    note('deletions', deletionIn(before ?? '', after));
    if (after === undefined) continue;
    for (const what of newSuppressions(file, before ?? '', after)) note('suppressions', what);
    if (isOfTests && before !== undefined && changesTests(file, before, after))
      note('settings', 'changes the tests that the survey runs');
  }
  for (const [file, cast] of addedCasts(sources)) found.push({ kind: 'casts', file, what: `adds \`${cast}\`` });
  return found;
}

function deletionIn(before: string, after: string | undefined): string | undefined {
  if (after === undefined) return 'is deleted or renamed';
  const hasCode = (text: string): boolean => text.replace(NOT_CODE, '').trim() !== '';
  const isEmptied = after.trim() === '' ? before.trim() !== '' : hasCode(before) && !hasCode(after);
  return isEmptied ? 'is emptied' : undefined;
}

function changesTests(file: string, before: string, after: string): boolean {
  const countIn = (text: string): number => text.match(INLINE_TEST)?.length ?? 0;
  return isTestFile(file) || countIn(after) < countIn(before);
}
