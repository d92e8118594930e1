import { analyse } from './analysis';
import type { Script } from './script';
import { loadSyntaxReader, type ReadSyntax } from './syntax';

export interface ShellParser {
  /** Never throws: whatever cannot be analysed is among the script's `doubts`. */
  parse(command: string): Script;
}

/** Initialising tree-sitter twice at once would leave one of the grammars in a discarded wasm instance. */
let loading: Promise<ReadSyntax> | undefined;

export async function loadShellParser(): Promise<ShellParser> {
  const readSyntax = await (loading ??= loadSyntaxReader());
  // A call is asked about its command a dozen times on its way.
  let last: { command: string; script: Script } | undefined;
  return {
    parse(command) {
      if (last?.command !== command) last = { command, script: analyse(command, readSyntax) };
      return last.script;
    },
  };
}
