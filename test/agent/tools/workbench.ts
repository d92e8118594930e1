import fs from 'node:fs';
import type { Tool } from '../../../src/agent/tools/define-tool';
import { edit } from '../../../src/agent/tools/edit';
import { read } from '../../../src/agent/tools/read';
import type { ToolContext } from '../../../src/agent/tools/tool-context';
import { applyEffect, initialToolState } from '../../../src/core/effects';
import { secretsUnder } from '../../../src/platform/secrets/secret-files';
import { Journal } from '../../../src/platform/store/journal';
import { FileRecords } from '../../../src/platform/store/records';
import { scratch } from '../../support/scratch';

/** A folder of real files, and a session that calls tools on them as the pipeline does and remembers their effects. */
export function workbench(files: Record<string, string | Buffer> = {}) {
  const folder = scratch(files);
  const records = new FileRecords(scratch().dir);
  let state = initialToolState(folder.dir);
  let calls = 0;
  const diffs: string[] = [];

  const context = (overrides: Partial<ToolContext> = {}) =>
    ({
      toolUseId: `toolu_${++calls}`,
      root: folder.dir,
      state,
      policy: { rules: [], root: folder.dir, extraRoots: [], home: records.folder, outputFolders: [] },
      knownSecrets: async (named) => secretsUnder(folder.dir, named),
      journal: new Journal(records),
      signal: new AbortController().signal,
      showDiff: (diff) => void diffs.push(diff),
      ...overrides,
    }) as ToolContext;

  async function call<Input>(tool: Tool<Input>, written: Input, overrides?: Partial<ToolContext>) {
    const now = context(overrides);
    const input = tool.input.parse(written);
    const problem = await tool.validate(input, now);
    if (problem) throw new Error(problem);
    const output = await tool.run(tool.sanitise(input, now), now);
    state = (output.effects ?? []).reduce(applyEffect, state);
    return output;
  }

  const bytes = (name: string) => fs.readFileSync(folder.path(name));

  return {
    ...folder,
    records,
    diffs,
    context,
    call,
    bytes,
    names: () => fs.readdirSync(folder.dir).sort(),
    text: async <Input>(tool: Tool<Input>, input: Input) => (await call(tool, input)).text,
    /** Reads a file, edits it, and returns its new bytes. */
    async edited(file_path: string, old_string: string, new_string: string, replace_all = false) {
      await call(read, { file_path });
      await call(edit, { file_path, old_string, new_string, replace_all });
      return bytes(file_path);
    },
  };
}

export const utf8 = (text: string) => Buffer.from(text);
export const latin1 = (text: string) => Buffer.from(text, 'latin1');
export const utf16le = (text: string) => Buffer.from(`\uFEFF${text}`, 'utf16le');
export const utf16be = (text: string) => utf16le(text).swap16();
