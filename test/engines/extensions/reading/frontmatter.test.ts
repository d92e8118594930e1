import { parseMarkdown } from '../../../../src/engines/extensions/frontmatter';
import { markdown } from './places';

test.each<[string, string, object]>([
  ['an unquoted colon', 'description: Use when: asked\nmaxTurns: 3', { description: 'Use when: asked', maxTurns: 3 }],
  ['a hash in a description', 'description: Fixes bug #12', { description: 'Fixes bug #12' }],
  ['a hint in one pair of brackets', 'argument-hint: [note: optional]', { 'argument-hint': '[note: optional]' }],
  ['a hint in two', 'argument-hint: [a] [b]', { 'argument-hint': '[a] [b]' }],
  ['a bare star', 'tools: *', { tools: '*' }],
  ['globs that look like aliases', 'paths:\n  - **/*.ts\n  - *.js', { paths: ['**/*.ts', '*.js'] }],
  ['a description that starts with a quote', 'description: "Ship" it', { description: '"Ship" it' }],
  ['full-width colons', 'name：天气\ndescription：查询：今天', { name: '天气', description: '查询：今天' }],
  ['a key in Chinese', 'description: 写作\n作者: 李', { description: '写作', 作者: '李' }],
  ['no space after a colon', 'name:one\nmodel: haiku', { name: 'one', model: 'haiku' }],
  ['tabs for indentation', 'metadata:\n\tacme:\n\t\tlevel: 2', { metadata: { acme: { level: 2 } } }],
  ['JSON at the margin', 'metadata:\n{\n  "acme": { "level": 2 }\n}', { metadata: { acme: { level: 2 } } }],
  ['a folded description beside a slip', 'description: >\n  a\n  b\ntools: *', { description: 'a b\n', tools: '*' }],
  ['comments and empty values', '# note\nmodel:\ntools: *\n# more', { tools: '*' }],
  [
    'a dialogue that would pass for keys',
    'description: Reviews. Examples:\nuser: "a"\nassistant: "b"\nmodel: opus',
    { description: 'Reviews. Examples: user: "a" assistant: "b"', model: 'opus' },
  ],
  [
    'a dialogue at the margin',
    'description: Reviews. Examples:\n<example>\nuser: "a"\nassistant: "b"\nuser: "c"\n</example>\nmodel: opus',
    { description: 'Reviews. Examples: <example> user: "a" assistant: "b" user: "c" </example>', model: 'opus' },
  ],
])('frontmatter with %s is read as it was meant', (_, frontmatter, fields) => {
  expect(parseMarkdown(markdown(frontmatter))).toEqual({ fields, body: 'Body.' });
});

test('blank lines may come before the fence, and a rule in the body is no fence', () => {
  expect(parseMarkdown('\n\n--- \nname: a\n---\nOne\n---\nTwo')).toEqual({
    fields: { name: 'a' },
    body: 'One\n---\nTwo',
  });
});

test('a file may have empty frontmatter, or none', () => {
  expect(parseMarkdown('---\n---\nText')).toEqual({ fields: {}, body: 'Text' });
  expect(parseMarkdown('Text\n---\na: b\n---')).toEqual({ body: 'Text\n---\na: b\n---' });
});

test.each([
  ['no closing fence', '---\nname: a\nText', /never ends/],
  ['an unclosed list', markdown('name: [a\ndescription: b'), /The name .* not valid YAML/],
  ['an unclosed quote', markdown('description: "a'), /The description .* not valid YAML/],
  ['a key given twice', markdown('tools: Read\ntools: Bash'), /tools twice/],
  ['no keys', markdown('just words'), /"key: value" lines/],
  ['a restriction indented by mistake', markdown('description: a\n  tools: Read'), /tools indented under description/],
  ['an alias that holds itself', markdown('hooks: &a\n  b: *a'), /The hooks .* nested/],
])('frontmatter with %s is refused with its cause', (_, text, cause) => {
  expect(() => parseMarkdown(text)).toThrow(cause);
});
