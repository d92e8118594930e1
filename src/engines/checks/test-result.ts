export interface TestResult {
  /** With the names of its suites before it. Several tests may have one name. */
  readonly name: string;
  /** From the check's working directory. */
  readonly file?: string;
  readonly status: 'passed' | 'failed' | 'skipped';
  readonly message?: string;
  /** It stands for a file or suite that could not be loaded or set up, and goes away once that is mended. */
  readonly isLoadError?: boolean;
}

/** Between a suite's name and a test's. */
export const NAME_SEPARATOR = ' > ';
