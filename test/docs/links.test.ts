import fs from 'node:fs';
import path from 'node:path';
import { PAGES, ROOT, textOf } from './pages';

const anchorsOf = (page: string) =>
  [...textOf(page).matchAll(/^#+ (.*)/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );

test.each(PAGES)('every link in %s leads somewhere', (page) => {
  const prose = textOf(page).replace(/^```[^]*?^```|`[^`\n]*`/gm, '');
  const broken = [...prose.matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)].filter(([, file, anchor]) => {
    const target = file ? path.join(path.dirname(page), file) : page;
    return !fs.existsSync(path.join(ROOT, target)) || (anchor !== '' && !anchorsOf(target).includes(anchor));
  });

  expect(broken.map(([link]) => link)).toEqual([]);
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
