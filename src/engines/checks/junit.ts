import { z } from 'zod';
import { NAME_SEPARATOR, type TestResult } from './test-result';

/** What pytest, Jest, JUnit, Go and Mocha report in place of tests that they could not get to. */
const LOAD_ERROR =
  /^collection failure$|Test suite failed to run|initializationError$|\[(build|setup) failed\]|"(before|after) (all|each)" hook/;
const ENTITIES: Readonly<Record<string, string>> = { lt: '<', gt: '>', amp: '&', quot: '"', apos: "'" };
const LISTS = new Set(['testsuites', 'testsuite', 'testcase', 'failure', 'error', 'skipped']);

const text = z.string().transform(unescaped).optional();
/** An element without attributes is parsed as its text. */
const element = <T extends z.ZodType>(schema: T): z.ZodType<z.output<T>> =>
  z.preprocess((value) => (typeof value === 'string' ? { '#text': value } : value), schema);

const problems = z.array(element(z.object({ '@_message': text, '#text': text }))).default([]);
const caseSchema = element(
  z.object({
    '@_name': text,
    '@_classname': text,
    '@_file': text,
    '@_status': text,
    failure: problems,
    error: problems,
    skipped: problems,
  }),
);

interface Suite {
  readonly '@_name'?: string | undefined;
  readonly '@_file'?: string | undefined;
  readonly testsuites: Suite[];
  readonly testsuite: Suite[];
  readonly testcase: z.output<typeof caseSchema>[];
}

const suites = z.array(z.lazy(() => suiteSchema)).default([]);
const suiteSchema: z.ZodType<Suite> = element(
  z.object({
    '@_name': text,
    '@_file': text,
    testsuites: suites,
    testsuite: suites,
    testcase: z.array(caseSchema).default([]),
  }),
);

export const isJUnit = (content: string): boolean => /^\s*</.test(content) && /<testsuites?[\s/>]/.test(content);

/** Undefined if it cannot be parsed. Entities that the file defines are left as they are. */
export async function testsInJUnit(xml: string): Promise<TestResult[] | undefined> {
  const { XMLParser } = await import('fast-xml-parser');
  const parser = new XMLParser({
    ignoreAttributes: false,
    processEntities: false,
    parseTagValue: false,
    isArray: (name) => LISTS.has(name),
  });
  try {
    return testsIn(suiteSchema.parse(parser.parse(xml)), []);
  } catch {
    return undefined;
  }
}

function testsIn(suite: Suite, outer: readonly string[]): TestResult[] {
  const own = suite.testcase.map((test): TestResult => {
    // Node gives every test the class `test`.
    const className = test['@_classname'] === 'test' ? undefined : test['@_classname'];
    const name = [...new Set([...outer, className, test['@_name']])].filter(Boolean).join(NAME_SEPARATOR);
    const file = test['@_file'] ?? suite['@_file'];
    if (test.skipped.length > 0 || /^(notrun|skipped|disabled)$/.test(test['@_status'] ?? ''))
      return { name, file, status: 'skipped' };
    const [problem] = [...test.failure, ...test.error];
    if (!problem) return { name, file, status: 'passed' };
    const { '@_message': summary = '', '#text': detail = '' } = problem;
    const isLoadError = !test['@_name'] || LOAD_ERROR.test(name) || LOAD_ERROR.test(summary);
    return { name, file, status: 'failed', message: isLoadError ? detail || summary : summary || detail, isLoadError };
  });
  return [
    ...own,
    ...suite.testsuites.flatMap((inner) => testsIn(inner, outer)),
    // pytest puts all tests in one suite, under its own name.
    ...suite.testsuite.flatMap((inner) =>
      testsIn(inner, inner['@_name'] === 'pytest' ? outer : [...outer, inner['@_name'] ?? '']),
    ),
  ];
}

function unescaped(xml: string): string {
  return xml.replace(/&(?:(lt|gt|amp|quot|apos)|#(\d{1,6}|x[\da-fA-F]{1,5}));/g, (all, name?: string, code?: string) =>
    name ? (ENTITIES[name] ?? all) : String.fromCodePoint(Number(`0${code}`)),
  );
}
