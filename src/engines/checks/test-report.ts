import fs from 'node:fs/promises';
import path from 'node:path';
import { succeeds } from '../../core/errors';
import { clip } from '../../core/text';
import { plainText } from '../../platform/commands/plain-output';
import { anchor, globMatcher } from '../../platform/files/glob';
import { absolutePath, foldersDownTo } from '../../platform/files/paths';
import { readSmallFile } from '../../platform/files/regular-file';
import { redacted, type Secrets } from '../../platform/secrets/redaction';
import { testsInNodeSpec } from './node-spec';
import { isJUnit, type TestResult, testsInJUnit, testsInLibtest, testsInTap } from './test-formats';

/** A command's output is capped at 64 MiB, and a notice of what was dropped comes on top. */
const MAX_BYTES = 65 * 1024 * 1024;
const MAX_REPORT_FILES = 20_000;
const MAX_MESSAGE_CHARS = 1000;
/** Only blank lines, comments and npm's banner come before the first line of TAP. */
const TAP_FILE = /^(?:(?:[>#].*)?\r?\n){0,100}(?:TAP version \d|1\.\.\d|(?:not )?ok \d)/;
const SOURCE_FILE = /^[^\s:]+\.(?:[cm]?[jt]sx?|py|rb|php|go|rs|java|kt|cs|exs?|t|bats|sh)$/;

interface ReportSources {
  /** Holds all that the command printed. */
  readonly outputFile: string;
  /** The `testReport` option: a file, a folder or a glob. */
  readonly report?: string | undefined;
  readonly cwd: string;
  /** To mask in a report. The output has none. */
  readonly secrets?: Secrets;
}

/** The tests of a run, from its report or else from its output. Undefined if it left neither. */
export async function readTests(sources: ReportSources): Promise<TestResult[] | undefined> {
  const { outputFile, report, cwd, secrets = [] } = sources;
  const lists: TestResult[][] = [];
  for await (const { text } of reportsAt(report, cwd)) {
    const tests = await (isJUnit(text) ? testsInJUnit(text) : testsInTap(text));
    if (tests) lists.push(tests);
  }
  const found = lists.length > 0 ? lists.flat() : await testsInOutput(await textOf(outputFile));
  return found && locatedTests(found, cwd, secrets);
}

/** With their files, masked, and named alike in every copy of the repository. */
export async function locatedTests(found: readonly TestResult[], cwd: string, secrets: Secrets): Promise<TestResult[]> {
  const relative = await relativeTo(cwd);
  const fileOf = fileFinder(cwd);
  const tests: TestResult[] = [];
  for (const test of found) {
    const name = relative(redacted(plainText(test.name), secrets));
    const file = test.file === undefined ? await fileOf(name) : relative(test.file);
    const message =
      test.message && clip(relative(redacted(plainText(test.message), secrets)).trim(), MAX_MESSAGE_CHARS);
    // A runner that cannot load a file reports one failure under the file's name.
    const isLoadError = test.status === 'failed' && (test.isLoadError || SOURCE_FILE.test(name));
    tests.push({
      name,
      status: test.status,
      ...(file && { file }),
      ...(message && { message }),
      ...(isLoadError && { isLoadError }),
    });
  }
  return tests;
}

export async function testsInOutput(output: string): Promise<TestResult[] | undefined> {
  return (await testsInTap(output)) ?? testsInNodeSpec(output) ?? testsInLibtest(output);
}

/** Removes only files that are reports, so that a mistaken `testReport` costs the user nothing. */
export async function removeReport(report: string | undefined, cwd: string): Promise<void> {
  for await (const { file } of reportsAt(report, cwd)) await fs.rm(file, { force: true });
}

async function* reportsAt(report: string | undefined, cwd: string): AsyncGenerator<{ file: string; text: string }> {
  if (report === undefined) return;
  let bytes = 0;
  for (const file of (await filesAt(report, cwd)).slice(0, MAX_REPORT_FILES)) {
    const text = await textOf(file);
    if (!isJUnit(text) && !TAP_FILE.test(text)) continue;
    if ((bytes += text.length) > MAX_BYTES) return;
    yield { file, text };
  }
}

export async function filesAt(report: string, cwd: string): Promise<string[]> {
  const named = absolutePath(cwd, report);
  const stats = await fs.lstat(named).catch(() => undefined);
  if (stats?.isFile()) return [named];
  if (stats) return (await filesUnder(named, Infinity)).filter((file) => /\.(xml|tap)$/i.test(file));
  const { folder, glob } = anchor(cwd, report.includes('/') ? report : `./${report}`);
  const depth = glob.includes('**') ? Infinity : glob.split('/').length - 1;
  return (await filesUnder(folder, depth)).filter(globMatcher(folder, glob));
}

async function filesUnder(folder: string, depth: number): Promise<string[]> {
  const lists: string[][] = [];
  for (const entry of await fs.readdir(folder, { withFileTypes: true }).catch(() => [])) {
    const file = path.join(folder, entry.name);
    if (entry.isFile()) lists.push([file]);
    else if (entry.isDirectory() && depth > 1 && !/^(\.git|node_modules)$/.test(entry.name))
      lists.push(await filesUnder(file, depth - 1));
  }
  return lists.flat().sort();
}

export async function textOf(file: string): Promise<string> {
  return (await readSmallFile(file, MAX_BYTES).catch(() => undefined))?.toString() ?? '';
}

/** Takes out of a text where this copy of the repository is, so that a test has one name in every copy. */
export async function relativeTo(cwd: string): Promise<(text: string) => string> {
  const prefixes = new Map<string, string>();
  for (const start of new Set([cwd, await fs.realpath(cwd).catch(() => cwd)])) {
    const folders = foldersDownTo(start).slice(1).reverse();
    const marks = await Promise.all(folders.map((folder) => succeeds(fs.lstat(path.join(folder, '.git')))));
    for (const [up, folder] of folders.slice(0, Math.max(0, marks.indexOf(true)) + 1).entries())
      prefixes.set(`${folder}/`, '../'.repeat(up));
  }
  const longestFirst = [...prefixes].sort(([a], [b]) => b.length - a.length);
  return (text) =>
    longestFirst.reduce((rest, [from, to]) => rest.replaceAll(`file://${from}`, to).replaceAll(from, to), text);
}

/** Most runners give no file, but begin a test's name with one or with a Python module. */
function fileFinder(cwd: string): (name: string) => Promise<string | undefined> {
  const known = new Map<string, boolean>();
  return async (name) => {
    const [first = ''] = name.split(/ > |::/);
    const words = /^\w+(\.\w+)*$/.test(first) ? first.split('.') : [];
    const modules = words.map((_, i) => `${words.slice(0, i + 1).join('/')}.py`);
    for (const file of SOURCE_FILE.test(first) ? [first, ...modules] : modules) {
      if (!known.has(file)) known.set(file, await succeeds(fs.stat(path.resolve(cwd, file))));
      if (known.get(file)) return file;
    }
    return undefined;
  };
}
