import { z } from 'zod';
import { plural } from '../../core/text';
import { absolutePath } from '../../platform/files/paths';
import { TextFile } from '../../platform/files/text-file';
import { inScratch } from '../../platform/sandbox/path-rules';
import { changeOnce, type ChangeService, previewChange } from './change-once';
import { type BuiltInTool, defineTool } from './define-tool';
import type { ChangePlanner } from './masked-change';

export const write: BuiltInTool<ChangeService | 'sandbox'> = defineTool({
  name: 'Write',
  description:
    'Creates a file and any missing folders, or replaces all of a file that you have Read. A replaced file keeps its ' +
    'mode, encoding and CRLF line ends.',
  input: z.object({
    file_path: z.string().min(1).describe('The absolute path of the file'),
    content: z.string().describe('The whole content'),
  }),
  subject: (input) => input.file_path,
  validate: ({ content }) =>
    content.isWellFormed() ? undefined : 'content holds half of a surrogate pair. Send whole characters.',
  sanitise: (input, { state, sandbox }) => ({
    ...input,
    file_path: inScratch(sandbox, absolutePath(state.cwd, input.file_path)),
  }),
  access: (input) => ({ kind: 'edit', paths: [input.file_path] }),
  isIdempotent: true,
  dryRun: ({ file_path: file, content }, context) => previewChange(file, context, plannerFor(file, content)),
  run: ({ file_path: file, content }, context) => changeOnce(file, context, plannerFor(file, content)),
});

function plannerFor(file: string, content: string): ChangePlanner {
  return (current) => {
    const existing = current && TextFile.from(file, current);
    const bytes = existing ? existing.rewrite(content) : Buffer.from(content);
    return { bytes, message: `${current ? 'Replaced' : 'Created'} ${file} (${plural(bytes.length, 'byte')}).` };
  };
}
