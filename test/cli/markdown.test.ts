import fc from 'fast-check';
import { renderMarkdown, splitBlocks } from '../../src/cli/view/markdown';
import { roundSummary } from '../../src/cli/view/render';

const tagged = (format, text: string) => `<${String(format)}>${text}</>`;

test.each([
  ['a paragraph that may go on', '', 'One\ntwo\n'],
  ['a paragraph after its blank line', 'One\n\n', 'Tw'],
  ['a heading at once', '# One\n', ''],
  ['a fence with a blank line in it', 'Code:\n\n', '```js\na\n\nb\n\n'],
  ['a longer fence around a shorter one', '', '````md\n```\n\na\n```\n\n'],
  ['a fence that is closed', '~~~\na\n\nb\n~~~\n', 'Th'],
  ['a list that may go on', '', '1. a\n\n2. b\n\n'],
  ['a list that has ended', '- a\n\n', 'Then\n'],
  ['a paragraph that repeats the one before', 'Same\n\n', 'Same\n'],
])('blocks are complete as they should be: %s', (_, complete, rest) => {
  expect(splitBlocks(complete + rest)).toEqual([complete, rest]);
});

test('however an answer is cut into pieces, it is rendered as it would be whole', () => {
  const blocks = [
    '# Title',
    'A *b*\nc.',
    '```\nx\n\n# y\n```',
    '- a\n- b\n\n  c',
    '> q',
    '| a |\n|---|\n| 1 |',
    '    code',
  ];
  fc.assert(
    fc.property(fc.shuffledSubarray(blocks), fc.integer({ min: 1, max: 9 }), (chosen, size) => {
      const whole = chosen.join('\n\n');
      const shown = [];
      let rest = '';
      for (let at = 0; at < whole.length; at += size) {
        const parts = splitBlocks(rest + whole.slice(at, at + size));
        shown.push(parts[0]);
        rest = parts[1];
      }
      const rendered = [...shown, rest].map((part) => renderMarkdown(part, tagged).trimEnd()).filter(Boolean);
      expect(rendered.join('\n\n')).toBe(renderMarkdown(whole, tagged));
    }),
  );
});

test('marks become styles, and everything else stays as it was written', () => {
  const markdown =
    '## A `<b>`\n\n1 < 2 &amp; &#27; \\* [site](https://example.com)\n\n3. x\n   - y\n\n```diff\n-a\n+b\n```';

  expect(renderMarkdown(markdown, tagged).split('\n')).toEqual([
    '<bold,underline>A <cyan><b></></>',
    '',
    '1 < 2 &amp; &#27; * site <dim>(https://example.com)</>',
    '',
    '3. x',
    '   • y',
    '',
    '  <red>-a</>',
    '  <green>+b</>',
  ]);
});

test('quotes that are nested beyond reason are shown as they are', () => {
  const deep = `${'>'.repeat(20_000)} x`;

  expect(renderMarkdown(deep, tagged)).toBe(deep);
});

test('a round is summed up by what its calls did', () => {
  const calls = ['Read', 'Grep', 'Read', 'Glob', 'Deploy'].map((tool) => ({ tool, status: 'ok' as const }));

  expect(roundSummary([...calls, { tool: 'Bash', status: 'denied' }])).toBe(
    'read 2 files, made 2 look-ups, made 1 Deploy call, 1 call did not succeed',
  );
});

test('the definition of a link is shown, though it comes in a later block', () => {
  expect(renderMarkdown('[1]: https://example.com/docs\n', tagged)).toBe('<dim>[1]: https://example.com/docs</>');
});
