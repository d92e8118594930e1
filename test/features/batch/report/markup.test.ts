import { pageOf } from './overnight';

const captured = (html: string, pattern: RegExp) => [...html.matchAll(pattern)].map(([, text]) => text);

test('an unfinished batch and a failed final check are told at the top', () => {
  const page = pageOf([{ status: 'pending' }], { problem: 'The final check failed.' });
  expect(page).toMatch(/<header>.*1 item had not ended.*The final check failed.*<\/header>/s);
});

test('a diff is coloured by what each line does, even one that looks like a header', () => {
  const diff =
    '--- a/x.sql\n+++ b/x.sql\n@@ -1,2 +1,2 @@\n--- old\n+++ new\n same\n--- a/y\n+++ b/y\n@@ -1 +0,0 @@\n-gone\n';
  const page = pageOf([{ diff }]);
  expect(captured(page, /class="removed">([^<]*)/g)).toEqual(['--- old\n', '-gone\n']);
  expect(captured(page, /class="added">([^<]*)/g)).toEqual(['+++ new\n']);
});

test('marks that would reorder text are shown instead of obeyed', () => {
  expect(captured(pageOf([{ item: 'a\u202Eb' }]), /class="name">([^<]*)/g)).toEqual(['a\uFFFDb']);
});

test('only an http or https address becomes a link', () => {
  const others = ['javascript:ran=1', ' JAVA\nSCRIPT:ran=1', 'data:text/html,a', 'file:///a', '//localhost'];
  const items = [...others, 'https://localhost/a'].map((link) => ({ link }));
  expect(captured(pageOf(items, { link: others[0] }), /class="web-ui" href="([^"]*)/g)).toEqual([
    'https://localhost/a',
  ]);
});
