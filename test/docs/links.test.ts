import fs from 'node:fs';
import path from 'node:path';
import { createProgram } from '../../src/cli/program';
import { PAGES, ROOT, textOf, USERS_PAGES } from './pages';

const anchorsOf = (page: string) =>
  [...textOf(page).matchAll(/^#+ (.*)/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );

test.each(PAGES)('every link in %s leads somewhere', (page) => {
  const prose = textOf(page).replace(/^```[^]*?^```|`[^`\n]*`/gm, '');
  const broken = [...prose.matchAll(/(?:\]\(|<img src=")(?!https?:)([^)#"]*)#?([^)"]*)/g)].filter(
    ([, file, anchor]) => {
      const target = file ? path.join(path.dirname(page), file) : page;
      return !fs.existsSync(path.join(ROOT, target)) || (anchor !== '' && !anchorsOf(target).includes(anchor));
    },
  );

  expect(broken.map(([link]) => link)).toEqual([]);
});

test('the index links to every page but those of the examples', () => {
  const linked = [...textOf('docs/README.md').matchAll(/\]\((.*?)\)/g)].map(([, file]) => path.join('docs', file));

  expect(PAGES.filter((page) => !/README\.md$|^docs\/examples\//.test(page) && !linked.includes(page))).toEqual([]);
});

test('every command line in the manual, run by a walk or not, names a command and flags that exist', () => {
  const { commands } = createProgram();
  const lines = USERS_PAGES.flatMap((page) => [
    ...textOf(page)
      .replaceAll('\\\n', '')
      .matchAll(/(?:^|`|\$ |\$\()longhaul ([a-z]+)([^`#|\n]*)/gm),
  ]);
  const wrong = lines.filter(([, name, rest]) => {
    const command = commands.find((one) => one.name() === name);
    if (!command) return name !== 'help';
    const known = [command, ...command.commands].flatMap(({ options }) => options.map(({ long }) => long));
    const flags = rest.replace(/"[^"]*"|'[^']*'/g, '').match(/(?<!\S)--[\w-]+/g) ?? [];
    return flags.some((flag) => flag !== '--help' && !known.includes(flag));
  });

  expect(lines.length).toBeGreaterThan(50);
  expect(wrong.map(([line]) => line)).toEqual([]);
});

test('every test file that a page names exists', () => {
  const named = PAGES.flatMap((page) => textOf(page).match(/(?<=`)test\/[\w./-]+\.ts(?=`)/g) ?? []);

  expect(named).not.toEqual([]);
  expect(named.filter((file) => !fs.existsSync(path.join(ROOT, file)))).toEqual([]);
});

test('the diagram of the state machine names every transition', () => {
  const source = textOf('src/core/state.ts').split('export type Terminal =')[0];
  const reasons = [...source.matchAll(/'([a-z_]+)'/g)].map(([, reason]) => reason);

  expect(reasons.length).toBeGreaterThan(30);
  expect(reasons.filter((reason) => !textOf('docs/contributing/architecture.md').includes(reason))).toEqual([]);
});
