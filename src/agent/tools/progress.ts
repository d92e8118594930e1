import { z } from 'zod';
import { oneLine } from '../../core/text';
import { defineTool } from './define-tool';

const MAX_CHARS = 12_000;

export const progress = defineTool({
  name: 'Progress',
  description:
    'Replaces your progress file, which you are shown again whenever older turns leave your context. In long work, keep in it what is done, what you have learned, and what comes next.',
  input: z.object({ content: z.string().max(MAX_CHARS) }),
  subject: ({ content }) => oneLine(content),
  access: () => ({ kind: 'harmless' }),
  isReadOnly: () => true,
  isIdempotent: true,
  async run({ content }, { outputs }) {
    await outputs.replace('progress', content);
    return { text: 'Saved.', effects: [{ kind: 'progress', text: content }] };
  },
});
