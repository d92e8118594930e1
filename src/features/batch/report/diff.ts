import { markup, type Markup } from './markup';

type Kind = 'file' | 'hunk' | 'added' | 'removed' | 'context';

/** One element for each run of like lines, since one for each line is too many for a large batch. */
export function colouredDiff(diff: string): Markup {
  const runs: { kind: Kind; text: string }[] = [];
  const lines = diff.replace(/\n$/, '').split('\n');
  for (const [index, line] of lines.entries()) {
    const run = runs.at(-1);
    const opensFile =
      line.startsWith('--- ') && lines[index + 2]?.startsWith('@@') && lines[index + 1]?.startsWith('+++ ');
    const kind = opensFile ? 'file' : kindOf(line, run?.kind);
    if (run?.kind === kind) run.text += `${line}\n`;
    else runs.push({ kind, text: `${line}\n` });
  }
  return markup`${runs.map(({ kind, text }) => markup`<span class="${kind}">${text}</span>`)}`;
}

/** The first character is not enough: a removed SQL comment starts with `---`, as a file's name does. */
function kindOf(line: string, previous: Kind | undefined): Kind {
  if (line.startsWith('@@')) return 'hunk';
  if (line.startsWith('diff ') || previous === 'file') return 'file';
  if (line.startsWith('+')) return 'added';
  return line.startsWith('-') ? 'removed' : 'context';
}
