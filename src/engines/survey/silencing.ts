// Finds the ways in which a change could be rid of a finding without fixing it.
import path from 'node:path';
import type { Silencing } from '../../core/job';
import {
  isCheckSetting,
  isTestFile,
  originalManifest,
  type ReadVersion,
  withScripts,
  wordsOf,
} from '../checks/check-files';
import { newSuppressions } from './suppressions';

/** What tells a linter to look elsewhere, or to accept what it finds, beyond the settings of any check. */
const IGNORE_LIST =
  /^\.[\w-]*ignore$|^\.(?:editorconfig|gitattributes|clangd|bandit|semgrep\.ya?ml)$|^compile_flags\.txt$|(?:^|[._-])(?:baseline|suppressions)(?:\.(?:json|xml|neon|txt|ya?ml|toml))?$|^\.betterer\./;
const PROGRAM = /^(?:node|tsx|ts-node|bun|deno|python[\d.]*|ruby|perl|php|(?:ba|z)?sh)$/;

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
}

export async function silencingIn({ files, read, command, isOfTests }: SurveyedChange): Promise<SilencingFound[]> {
  const commands = files.length > 0 ? await withScripts(command, read) : command;
  const found: SilencingFound[] = [];
  for (const file of files) {
    const [before, after] = [(await read('before', file))?.toString(), (await read('after', file))?.toString()];
    if (before === after) continue;
    const note = (kind: Silencing, what: string): void => void found.push({ kind, file, what });
    if (isSetting(file, commands)) note('settings', 'changes how the survey runs, or what it looks at');
    else if (await originalManifest(file, read)) note('settings', 'changes scripts or the settings of tools');
    else if (after === undefined) note('deletions', 'is deleted or renamed');
    else if (before?.trim() && !after.trim()) note('deletions', 'is emptied');
    else if (isOfTests && before !== undefined && isTestFile(file))
      note('settings', 'changes the tests that the survey runs');
    else for (const added of newSuppressions(file, before ?? '', after)) note('suppressions', `adds \`${added}\``);
  }
  return found;
}

function isSetting(file: string, commands: string): boolean {
  if (IGNORE_LIST.test(path.basename(file)) || isCheckSetting(file, commands)) return true;
  const words = wordsOf(commands);
  return words.some((word, at) => path.normalize(word) === file && (at === 0 || PROGRAM.test(words[at - 1] ?? '')));
}
