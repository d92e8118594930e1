import { z } from 'zod';
import { Memory } from '../../engines/memory/memory';
import { isName } from '../../engines/memory/names';
import { namesOf } from '../../engines/memory/recall';
import {
  afterWrite,
  assertAllowed,
  assertLasts,
  isNote,
  MAX_FILE_CHARS,
  WRITE_TOOL,
  writeSchema,
} from '../../engines/memory/write';
import { redacted } from '../../platform/secrets/redaction';
import { type BuiltInTool, defineTool } from './define-tool';
import type { ContextWith } from './tool-context';

const UNCHANGED = 'Nothing changed: it says that already, or has no such entry to remove.';

export const memoryRead: BuiltInTool<'policy' | 'projectRoot'> = defineTool({
  name: 'MemoryRead',
  description: 'Reads a memory file.',
  input: z.object({ file: z.string() }),
  subject: ({ file }) => file,
  access: () => ({ kind: 'harmless' }),
  isReadOnly: () => true,
  isConcurrencySafe: () => true,
  maxResultChars: MAX_FILE_CHARS,
  async run({ file }, context) {
    const memory = memoryOf(context);
    const text = isName(file) ? await memory.read(file, Date.now()) : '';
    if (text.trim() !== '') return { text };
    const files = await memory.list();
    const known = files.length > 0 ? `The memory files are: ${namesOf(files)}` : 'There are no memory files yet.';
    return { text: `Nothing is stored under that name. ${known}`, isError: !files.includes(file) };
  },
});

export const memoryWrite: BuiltInTool<'policy' | 'projectRoot' | 'knownSecrets' | 'outputs'> = defineTool({
  name: WRITE_TOOL,
  description:
    'Saves for later sessions what the repository cannot tell them. No secrets. MEMORY.md indexes the notes; ' +
    'user/profile.yaml and all user/ files span projects. MEMORY.md merges by ## heading and YAML by key (empty deletes). ' +
    'Any other .md is a note, replaced whole: read it first.',
  input: writeSchema,
  subject: ({ file }) => file,
  async validate(write, { knownSecrets }) {
    assertAllowed(write, await knownSecrets());
    assertLasts(write);
    return undefined;
  },
  isIdempotent: true,
  isDestructive: () => false,
  dryRun: (write, context) =>
    memoryOf(context).preview(write.file, (text) => afterWrite(text, write, context.sessionId, Date.now())),
  async run(write, context) {
    const { sessionId, toolUseId, outputs, knownSecrets } = context;
    let copy: string | undefined;
    const hasChanged = await memoryOf(context).change(write.file, `${sessionId}/${toolUseId}`, async (text) => {
      // The model may not have read the note. In a session of release 0.1.0, it was even told that writes merge.
      if (isNote(write.file) && text.trim() !== '')
        copy = await outputs.keep(`${toolUseId}.replaced`, redacted(text, await knownSecrets()));
      return afterWrite(text, write, sessionId, Date.now());
    });
    if (!hasChanged) return { text: UNCHANGED };
    return { text: copy ? `Replaced ${write.file}. What it held before is in ${copy}` : `Saved ${write.file}.` };
  },
});

function memoryOf({ policy, projectRoot }: ContextWith<'policy' | 'projectRoot'>): Memory {
  return new Memory(policy.home, projectRoot);
}
