import path from 'node:path';
import { usersMessages, type View } from './conversation';

const MAX_LISTED_FILES = 200;

/** Where the work stands. Empty if there is nothing to say. */
export function briefingFor({ toolState, setup, parts }: View): string {
  const { todos, progress, tasks, changedFiles, cwd } = toolState;
  const files = changedFiles.slice(-MAX_LISTED_FILES).map((file) => path.relative(setup.root, file));
  const unlisted = changedFiles.length - files.length;
  const sections = {
    'Your todo list': todos.map(({ status, content }) => `[${status}] ${content}`).join('\n'),
    'Your progress file': progress,
    'Files changed so far': [...files, ...(unlisted > 0 ? [`and ${unlisted} earlier ones`] : [])].join('\n'),
    'Running in the background': tasks.map(({ id, summary }) => `${id}: ${summary}`).join('\n'),
    'Working directory': cwd === setup.root ? '' : cwd,
    'Your task':
      usersMessages({ parts }).length > 1
        ? "The user's messages stand above, word for word. Go by the latest, and do not return to one that is finished."
        : '',
  };
  return Object.entries(sections)
    .filter(([, body]) => body !== '')
    .map(([title, body]) => `${title}:\n${body}`)
    .join('\n\n');
}
