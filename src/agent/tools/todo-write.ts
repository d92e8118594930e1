import { z } from 'zod';
import { todoSchema } from '../../core/effects';
import { plural } from '../../core/text';
import { defineTool } from './define-tool';

const MAX_TODOS = 100;

export const todoWrite = defineTool({
  name: 'TodoWrite',
  description:
    'Replaces your todo list. Use it for work of three steps or more. Keep one step in progress, and mark each one completed as soon as it is.',
  input: z.object({ todos: z.array(todoSchema).max(MAX_TODOS) }),
  subject: ({ todos }) => todos.find(({ status }) => status === 'in_progress')?.content ?? plural(todos.length, 'step'),
  access: () => ({ kind: 'harmless' }),
  isReadOnly: () => true,
  isIdempotent: true,
  run({ todos }) {
    const completed = todos.filter(({ status }) => status === 'completed').length;
    return { text: `${completed} of ${plural(todos.length, 'step')} completed.`, effects: [{ kind: 'todos', todos }] };
  },
});
