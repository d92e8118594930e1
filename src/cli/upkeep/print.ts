import { printable } from '../terminal';

/** A result for the terminal. It may hold paths and names from a repository, which can be any text. */
export function print(text: string): void {
  console.log(printable(text));
}
