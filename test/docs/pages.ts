import fs from 'node:fs';
import path from 'node:path';

export const ROOT = path.join(__dirname, '../..');

export const PAGES = [
  'README.md',
  ...fs
    .readdirSync(path.join(ROOT, 'docs'), { recursive: true, encoding: 'utf8' })
    .filter((name) => name.endsWith('.md') && !name.includes('.claude'))
    .map((name) => `docs/${name}`),
];

export const TUTORIAL = 'docs/tutorial.md';

export const USERS_PAGES = PAGES.filter((page) => !page.startsWith('docs/contributing/'));

export const textOf = (page: string) => fs.readFileSync(path.join(ROOT, page), 'utf8');

export const blocksOf = (page: string, language: string) =>
  [...textOf(page).matchAll(new RegExp(`^\`\`\`${language}\n([^]*?)^\`\`\``, 'gm'))].map(([, code]) => code);
