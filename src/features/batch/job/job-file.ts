import { existsSync } from 'node:fs';
import path from 'node:path';
import { type Document, isAlias, isCollection, isMap, isNode, isPair, isScalar, isSeq, visit } from 'yaml';
import type { z } from 'zod';
import { codeOf, messageOf, UserError } from '../../../core/errors';
import { type Job, jobSchema } from '../../../core/job';
import { MAX_LISTED_PROBLEMS } from '../../../core/parse';
import { oneLine } from '../../../core/text';
import { decodeText } from '../../../platform/files/encoding';
import { type Flaw, lineAt } from '../../../platform/files/flaw';
import { absolutePath } from '../../../platform/files/paths';
import { MB, readSmallFile } from '../../../platform/files/regular-file';
import { readYaml, type Yaml } from '../../../platform/files/yaml';
import { hintFor } from './key-hints';
import { assertFewEnough } from './row';

const MAX_JOB_MB = 8;
/** Under these keys `007`, `1.10` and `true` are text. */
export const TEXT_KEYS: ReadonlySet<string> = new Set([
  'items',
  'dependsOn',
  'branch',
  'verify',
  'setup',
  'codemod',
  'finalCheck',
  'base',
  'commitMessage',
  'regenerate',
  'testReport',
  'models',
  'playbook',
]);
/** In these, `#12` is more likely the number of an issue than a comment. */
const PROSE_KEYS = new Set(['prompt', 'commitMessage']);
const QUOTE_IT = 'Put the whole value in quotes.';
const MOVE_THE_ITEMS = 'Move its items to a file, and name that as items.file.';

/** Reads YAML, and so JSON too. */
export async function readJobFile(file: string): Promise<Job> {
  return parseJob(await readJobText(file, MAX_JOB_MB, MOVE_THE_ITEMS), file);
}

/** For the text that `file` has, or is to have. */
export function parseJob(text: string, file: string): Job {
  const refusal = (problems: Flaw[]): UserError =>
    new UserError(problems.map(({ offset, message }) => `${file}:${lineAt(text, offset)}: ${message}`).join('\n'));

  const yaml = readYaml(text, { merge: true, maxChars: MAX_JOB_MB * MB });
  if ('message' in yaml) {
    throw refusal([{ ...yaml, message: `The job ${yaml.message}. ${yaml.isDepth ? 'Flatten it.' : MOVE_THE_ITEMS}` }]);
  }
  const { document } = yaml;
  const misread = misreading(yaml, text) ?? syntaxProblem(document, text);
  if (misread) throw refusal([misread]);
  const items = document.get('items');
  if (isSeq(items)) assertFewEnough(items.items.length, file);
  keepAsWritten(document);
  let value: unknown;
  try {
    value = yaml.value();
  } catch (error) {
    throw refusal([{ offset: 0, message: messageOf(error) }]);
  }
  const { data: job, error } = jobSchema.safeParse(value);
  if (!job) {
    const problems = error.issues.slice(0, MAX_LISTED_PROBLEMS).flatMap((issue) => problemsOf(issue, document));
    throw refusal(problems.slice(0, MAX_LISTED_PROBLEMS));
  }
  return withFilesFound(job, path.dirname(path.resolve(file)));
}

/** A file that a job names is beside the job, or else in the current folder. With a `repo`, the items' is in that. */
function withFilesFound(job: Job, folder: string): Job {
  const found = (name: string): string | undefined =>
    [folder, process.cwd()].map((place) => absolutePath(place, name)).find((file) => existsSync(file));
  const { items, playbook } = job;
  const isListedHere = 'file' in items && !job.repo && !job.repos;
  return {
    ...job,
    items: isListedHere ? { file: found(items.file) ?? absolutePath(process.cwd(), items.file) } : items,
    ...(playbook !== undefined && { playbook: found(playbook) ?? playbook }),
  };
}

/** The first place where YAML takes for its own syntax what was surely meant as text. */
function misreading({ document, sources }: Yaml, text: string): Flaw | undefined {
  let problem: Flaw | undefined;
  const found = (offset: number | undefined, what: string): symbol => {
    problem = { offset: offset ?? 0, message: `YAML ${what}. ${QUOTE_IT}` };
    return visit.BREAK;
  };
  visit(document, {
    Map(_, { range }) {
      if (!range || !text.startsWith('{{', range[0])) return undefined;
      return found(range[0], 'reads a value that starts with {{ as a map');
    },
    Scalar: (_, { tag, range }) => (tag === '!' ? found(range?.[0], 'drops a ! at the start of a value') : undefined),
    Alias: (_, alias) =>
      sources.has(alias) ? undefined : found(alias.range?.[0], 'reads a value that starts with * as an alias'),
    Pair(_, { key, value }) {
      const meant = isAlias(key) ? sources.get(key) : key;
      if (isNode(key) && isCollection(meant) && !text.startsWith('{{', key.range?.[0]))
        return found(key.range?.[0], 'reads a list or a map as a key here');
      if (!isScalar(key) || !PROSE_KEYS.has(String(key.value)) || !isScalar(value) || value.type !== 'PLAIN')
        return undefined;
      const offset = value.range?.[1] ?? 0;
      if (!/^ #\S/.test(text.slice(offset, offset + 3))) return undefined;
      return found(offset, `drops the rest of this ${String(key.value)}, from the #, as a comment`);
    },
  });
  return problem;
}

function syntaxProblem(document: Document, text: string): Flaw | undefined {
  const [error] = [...document.errors, ...document.warnings];
  if (!error) {
    return isMap(document.contents) ? undefined : { offset: 0, message: 'A job is a map, with keys such as prompt.' };
  }
  const [offset] = error.pos;
  if (error.code === 'MULTIPLE_DOCS') return { offset, message: 'A file holds one job, and a second starts here.' };
  const line = text.split('\n')[lineAt(text, offset) - 1] ?? '';
  if (line.startsWith('```')) return { offset, message: 'This line is a Markdown fence. Remove both.' };
  if (/^\s*\/[/*]/.test(line)) return { offset, message: 'A comment starts with # here, also in JSON.' };
  if (/^\s*\u00A0|^[^:]*:\u00A0/.test(line))
    return { offset, message: 'This line has a no-break space where YAML needs a plain one. Replace each.' };
  const hint = /\{\{|: .*: |: [[!@`%]/.test(line) && !text.trimStart().startsWith('{') ? ` ${QUOTE_IT}` : '';
  return { offset, message: `${error.message}.${hint}` };
}

function keepAsWritten(document: Document): void {
  visit(document, {
    Scalar(role, scalar, [, , field, , inner]) {
      const key = isPair(field) && field.key;
      if (!isScalar(key) || !TEXT_KEYS.has(String(key.value))) return;
      const isNothing = scalar.value === null && (role === 'value' || !scalar.source);
      if (isNothing && isPair(inner) && key.value === 'dependsOn') scalar.value = [];
      else if (!isNothing && typeof scalar.value !== 'symbol') scalar.value = scalar.source ?? scalar.value;
    },
  });
}

function problemsOf(issue: z.core.$ZodIssue, document: Document): Flaw[] {
  const problem = (keys: PropertyKey[], message: string): Flaw => ({
    offset: offsetOf(keys, document),
    message: `${oneLine(keys.join('.'))}: ${message}`,
  });
  if (issue.code === 'unrecognized_keys')
    return issue.keys.slice(0, MAX_LISTED_PROBLEMS).map((key) => {
      const hint = hintFor(key, issue.path);
      return problem([...issue.path, key], `is not a known key${hint ? `. ${hint}` : ''}`);
    });
  const isMissing = issue.code !== 'custom' && document.getIn(issue.path) === undefined;
  return [problem(issue.path, isMissing ? 'is missing' : issue.message)];
}

/** Where the field is written, or else the nearest one around it. */
function offsetOf(keys: readonly PropertyKey[], document: Document): number {
  if (keys.length === 0) return 0;
  const parent = document.getIn(keys.slice(0, -1), true);
  const node = isMap(parent)
    ? parent.items.find(({ key }) => isScalar(key) && key.value === keys.at(-1))?.key
    : document.getIn(keys, true);
  return (isNode(node) ? node.range?.[0] : undefined) ?? offsetOf(keys.slice(0, -1), document);
}

/** A job file or an item list, in UTF-8 or in the encoding that its byte order mark names, with Unix line ends. */
export async function readJobText(file: string, maxMb: number, advice: string): Promise<string> {
  const bytes = await readSmallFile(file, maxMb * MB).catch((error: unknown) => {
    const code = codeOf(error);
    if (code === 'ENOENT') throw new UserError(`${file} does not exist.`);
    throw new UserError(code ? `${file} cannot be read: ${messageOf(error)}` : `${file} is not a regular file.`);
  });
  if (!bytes) throw new UserError(`${file} is over ${maxMb} MB. ${advice}`);
  // A binary file is decoded only to say where the trouble is.
  const decoded = decodeText(bytes) ?? bytes.toString();
  const text = decoded.replace(/\r+\n?/g, (ends) => (ends.endsWith('\n') ? '\n' : '\n'.repeat(ends.length)));
  const garbled = text.search(/[\uFFFD\0]/); // oxlint-disable-line no-control-regex
  if (garbled < 0) return text;
  const what = text[garbled] === '\0' ? 'a NUL character' : 'bytes that are not UTF-8';
  throw new UserError(`${file}:${lineAt(text, garbled)} holds ${what}. Save the file as UTF-8 text.`);
}
