import { z } from 'zod';
import { todoSchema } from '../../core/effects';
import { oneLine, plural } from '../../core/text';
import { type BuiltInTool, defineTool, SESSION_ONLY } from './define-tool';

const MAX_TODOS = 100;

export const todoWrite: BuiltInTool = defineTool({
  name: 'TodoWrite',
  description:
    'Replaces your todo list. Use it for work of three steps or more. Keep one step in progress, and mark each one completed as soon as it is.',
  input: z.object({ todos: z.array(todoSchema).max(MAX_TODOS) }),
  subject: ({ todos }) => todos.find(({ status }) => status === 'in_progress')?.content ?? plural(todos.length, 'step'),
  ...SESSION_ONLY,
  run({ todos }) {
    const completed = todos.filter(({ status }) => status === 'completed').length;
    return { text: `${completed} of ${plural(todos.length, 'step')} completed.`, effects: [{ kind: 'todos', todos }] };
  },
});

const MAX_PROGRESS_CHARS = 12_000;

export const progress: BuiltInTool<'outputs'> = defineTool({
  name: 'Progress',
  description:
    'Replaces your progress file, which you are shown again whenever older turns leave your context. In long work, keep in it what is done, what you have learned, and what comes next.',
  input: z.object({ content: z.string().max(MAX_PROGRESS_CHARS) }),
  subject: ({ content }) => oneLine(content),
  ...SESSION_ONLY,
  async run({ content }, { outputs }) {
    await outputs.replace('progress', content);
    return { text: 'Saved.', effects: [{ kind: 'progress', text: content }] };
  },
});
