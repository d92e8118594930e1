/** For JSON and YAML. Their parsers recurse, and so do the schemas and the serialisers that follow. */
export const MAX_NESTING = 100;

/** What is wrong with a text, and where. */
export interface Flaw {
  readonly offset: number;
  readonly message: string;
}

export function lineAt(text: string, offset: number): number {
  let line = 1;
  for (let end = text.indexOf('\n'); end >= 0 && end < offset; end = text.indexOf('\n', end + 1)) line++;
  return line;
}

/** For a parser that makes an error of every flaw, and goes on. Their stacks would take most of its time. */
export function withoutStacks<T>(parse: () => T): T {
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = 0;
  try {
    return parse();
  } finally {
    Error.stackTraceLimit = stackTraceLimit;
  }
}
