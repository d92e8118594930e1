import { z } from 'zod';
import { absolutePath } from '../../platform/files/paths';
import { MAX_CHANGE_MB } from '../../platform/files/size-limit';
import { TextFile, withLf } from '../../platform/files/text-file';
import { existingPath } from '../../platform/sandbox/file-access';
import { firstMaskIn } from '../../platform/secrets/redaction';
import { changeOnce } from './change-once';
import { defineTool } from './define-tool';
import type { Plan } from './masked-change';
import { previewChange } from './preview';
import { replace } from './replace';

const inputSchema = z.object({
  file_path: z.string().min(1).describe('The absolute path of the file'),
  old_string: z.string().describe('The text to replace'),
  new_string: z.string().describe('The text to put in its place, taken literally'),
  replace_all: z.boolean().optional().describe('Replace every occurrence'),
});

export const edit = defineTool({
  name: 'Edit',
  description:
    'Replaces exact text in a file that you have Read. Copy old_string as Read shows it, tabs included and line ' +
    'numbers left out, with just enough context to occur once. Encoding and line ends are kept for you. ' +
    `For files of up to ${MAX_CHANGE_MB} MB.`,
  input: inputSchema,
  subject: (input) => input.file_path,
  validate({ old_string, new_string }) {
    if (old_string === '') return 'old_string is empty. Give the text to replace, or use Write to create a file.';
    if (withLf(old_string) === withLf(new_string)) {
      return 'old_string and new_string are the same, so there is nothing to change. To convert line ends, use Bash.';
    }
    if (!old_string.isWellFormed() || !new_string.isWellFormed()) {
      return 'old_string or new_string holds half of a surrogate pair. Send whole characters.';
    }
    return undefined;
  },
  sanitise: (input, { state, sandbox }) => ({
    ...input,
    file_path: existingPath(sandbox, absolutePath(state.cwd, input.file_path)),
  }),
  access: (input) => ({ kind: 'edit', paths: [input.file_path] }),
  isIdempotent: true,
  dryRun: (input, context) => previewChange(input.file_path, context, planOf(input)),
  run: (input, context) => changeOnce(input.file_path, context, planOf(input)),
});

function planOf({ file_path: file, old_string, new_string, replace_all = false }: z.infer<typeof inputSchema>): Plan {
  return (current, masks) => {
    if (!current) throw new Error(`${file} does not exist. Check the path, or use Write to create it.`);
    const text = TextFile.from(file, current);
    if (!text) throw new Error(`${file} is a binary file, which Edit cannot change. Use Bash.`);
    const { bytes, where } = replace(text, old_string, new_string, replace_all, masks);
    return { bytes, message: `Replaced ${where} in ${file}.`, leavesMasks: !firstMaskIn(old_string + new_string) };
  };
}
