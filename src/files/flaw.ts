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
