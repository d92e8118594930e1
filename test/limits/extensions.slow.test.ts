import fs from 'node:fs';
import { markdownUnder } from '../../src/engines/extensions/discovery';
import { parseMarkdown } from '../../src/engines/extensions/frontmatter';
import { findInstructions } from '../../src/engines/extensions/instructions';
import { machine, markdown } from '../engines/extensions/reading/places';
import { scratch } from '../support/scratch';
import { aliasBomb, holds, limitOn, nested, times } from './table';

function instructions(files: Record<string, string>, excludes: string[] = []) {
  const { places } = machine(
    Object.fromEntries(Object.entries(files).map(([name, text]) => [`work/app/${name}`, text])),
  );
  return findInstructions(places, { isDenied: () => false, excludes });
}

holds('A Markdown file', /CLAUDE\.md\. It is over/, (size) => instructions({ 'CLAUDE.md': 'a'.repeat(size) }));
holds('All instructions together', /c\.md.* in all/, (size) =>
  instructions({
    '.claude/rules/a.md': 'a'.repeat(900_000),
    '.claude/rules/b.md': 'b'.repeat(900_000),
    '.claude/rules/c.md': 'c'.repeat(size - 1_800_000),
  }),
);
holds('A chain of imports', /imports deep/, (size) => {
  const chain = times(size, (at) => [`${at + 1}.md`, at + 1 < size ? `@${at + 2}.md` : 'End']);
  return instructions({ 'CLAUDE.md': '@1.md', ...Object.fromEntries(chain) });
});
holds('`@` mentions in all instructions', /more\.md.*mentions/, (size) =>
  instructions({ 'CLAUDE.md': '@more.md', 'more.md': times(size - 1, (at) => `@user${at}`).join(' ') }),
);
holds("A glob, also in a tool's call", /a glob may have/, (size) =>
  instructions({ 'CLAUDE.md': 'a' }, ['a'.repeat(size)]),
);

describe('a large tree', () => {
  /** Grows from one attempt to the next, since making it is what takes the time. */
  function growing(make: (path: string) => void) {
    let [folder, count] = ['', 0];
    return (size: number) => {
      for (folder ||= scratch().dir; count < size; count++) make(`${folder}/${count}.md`);
      return markdownUnder(folder);
    };
  }
  holds(
    'Files under one such as `skills/`',
    /Only the first .* files/,
    growing((file) => fs.writeFileSync(file, '')),
  );
  holds('Folders under one such as `skills/`', /Only the first .* folders/, growing(fs.mkdirSync));
});

const FRONTMATTER = 'Its frontmatter, with aliases written out';
holds(FRONTMATTER, /frontmatter is over/, (size) => parseMarkdown(markdown('description: '.padEnd(size - 1, 'a'))));
holds('Nesting', /hooks in its frontmatter.* nested/, (size) => parseMarkdown(markdown(`hooks: ${nested(size - 1)}`)));

test.each(['[a]', '[]'])('frontmatter that multiplies %s by aliases is refused', (seed) => {
  expect(() => parseMarkdown(markdown(aliasBomb(seed)))).toThrow(
    `${limitOn(FRONTMATTER).figure} characters with its aliases`,
  );
});

test('the colons of a description are no nesting', () => {
  const description = 'user: hello '.repeat(300).trim();
  expect(parseMarkdown(markdown(`description: ${description}\nmodel: opus`)).fields).toEqual({
    description,
    model: 'opus',
  });
});
