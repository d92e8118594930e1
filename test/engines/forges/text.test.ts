import fc from 'fast-check';
import { marked } from 'marked';
import { parseCodeowners, readCodeowners } from '../../../src/engines/forges/codeowners';
import { codeSpan, inertLine, inertMarkdown, markerIn, withMarker } from '../../../src/engines/forges/inert-text';
import { checkout } from './checkout';

describe('CODEOWNERS', () => {
  test.each([
    ['*', ['a', 'x/a'], []],
    ['*.js', ['a.js', 'x/.a.js'], ['a.jsx', 'a.JS']],
    ['apps/', ['apps/a', 'x/apps/y/a'], ['apps', 'myapps/a']],
    ['/docs', ['docs', 'docs/x/a'], ['x/docs/a']],
    ['docs/*', ['docs/a'], ['docs/x/a', 'x/docs/a']],
    ['**/logs', ['logs/a', 'x/y/logs/a'], ['catalogs/a']],
    ['a/**/b?', ['a/b1', 'a/x/y/b1/c'], ['a/b', 'x/a/b1']],
    ['/app/[id]/my\\ page+', ['app/[id]/my page+'], ['app/i/my page']],
    ['!a', [], ['a', 'b']],
  ])("GitHub's %s", async (pattern, owned, others) => {
    const ownersOf = await parseCodeowners(`${pattern} @one`, 'github');
    expect([...owned, ...others].filter((file) => ownersOf(file).length > 0)).toEqual(owned);
  });

  test('on GitHub the last line wins, even if it names nobody', async () => {
    const ownersOf = await parseCodeowners(
      '# All\n* @Zed @org/Team a@example.com # not @this\n/vendor/\n*.md typo',
      'github',
    );
    expect([ownersOf('a.md'), ownersOf('vendor/a')]).toEqual([['@org/team', '@zed', 'a@example.com'], []]);
  });

  test('on Gitea the lines add up, and each is a regular expression over the whole path', async () => {
    const lines = [
      '.*\\\\.go @go#no',
      '!docs/.* @code',
      'src/ @never',
      '(?i)my\\ \\#[[:digit:]] bare',
      '( @broken',
      'docs/.*',
    ];
    const ownersOf = await parseCodeowners(lines.join('\n'), 'gitea');
    expect(['src/a.go', 'docs/ago', 'MY #1'].map(ownersOf)).toEqual([['@code', '@go'], [], ['@bare', '@code']]);
  });

  test.each([
    ['gitea', '(a+)+(a*)*b'],
    ['github', `${'*a'.repeat(40)}?b`],
  ] as const)('a pattern that backtracking would never finish is answered on %s', async (kind, pattern) => {
    expect((await parseCodeowners(`${pattern} @one`, kind))(`${'a'.repeat(200)}c`)).toEqual([]);
  });

  test('each forge reads its own first file, however that was saved', async () => {
    const { git, base } = checkout({
      '.github/CODEOWNERS': '\uFEFF*\t@hub  \r\n\r\n',
      'docs/CODEOWNERS': Buffer.from('\uFEFF.* @tea\r\n', 'utf16le'),
      '.gitea/CODEOWNERS': '.* @later',
    });
    const none = checkout();

    expect((await readCodeowners(git, base, 'github'))('a')).toEqual(['@hub']);
    expect((await readCodeowners(git, base, 'gitea'))('a')).toEqual(['@tea']);
    expect((await readCodeowners(none.git, none.base, 'gitea'))('a')).toEqual([]);
  });
});

describe('inert text', () => {
  const PIECES = [
    '@a',
    '@org/team',
    'Fixes #1',
    'o/r#2',
    'GH-3',
    '!4',
    'https://h.example/o/r/issues/5',
    'www.h.example',
    '<img src=x>',
    '&commat;a',
    '&#64;a',
    '![x](y)',
    '[x]: y',
    '<!-- longhaul:m -->',
    '/approve',
    '[skip ci]',
    '`',
    '```',
    '~~~',
    '\\',
    '\n',
    '\r',
    '\n\n',
    '    ',
    '\t',
    ' ',
    '# ',
    '- ',
    '1. ',
    '> ',
    '===',
    '|',
    '*',
    '@',
    '#',
    '\0',
    '\u202E',
    'a',
  ];
  const texts = fc.array(fc.constantFrom(...PIECES)).map((pieces) => pieces.join(''));
  const LIVE = /@\w|[#!]\d|GH-\d|\/issues\/\d|^\s*\/approve(\s|$)|\[skip ci\]|<!--|\u202E/m;
  const tagsIn = (markdown: string) => [...new Set(marked.parse(markdown, { async: false }).match(/(?<=<)\w+/g) ?? [])];

  test('mentions nobody, closes nothing and forges no marker, in any form', () => {
    fc.assert(
      fc.property(texts, (text) => {
        for (const inert of [inertLine, inertMarkdown, codeSpan]) {
          expect(inert(text)).not.toMatch(LIVE);
          expect(markerIn(`\n${inert(text)}`)).toBeUndefined();
        }
      }),
      { numRuns: 500 },
    );
  });

  test('renders as nothing but words or code', () => {
    fc.assert(
      fc.property(texts, (text) => {
        expect(tagsIn(`${inertMarkdown(text)}\n\nEnd.`).filter((tag) => tag !== 'br')).toEqual(['p']);
        expect(tagsIn(`In ${codeSpan(text)}.`)).toEqual(['p', 'code']);
      }),
      { numRuns: 500 },
    );
  });

  test('reads as it was written', () => {
    const text = 'Use @types/node in a_b.ts (see #12), 2 * 3 < 7.';
    const shown = marked
      .parseInline(inertMarkdown(text), { async: false })
      .replaceAll('\u2060', '')
      .replace('&lt;', '<');
    expect(shown).toBe(text);
  });

  test('a marker counts only at the end, so a quotation has none', () => {
    const body = withMarker('Done.', 'fix/1');
    expect([body, `${body}\r\n`, `${body.replace(/^/gm, '> ')}\n\nThanks.`].map(markerIn)).toEqual([
      'fix/1',
      'fix/1',
      undefined,
    ]);
    expect(() => withMarker('Done.', '--> x')).toThrow('cannot be a marker');
  });
});
