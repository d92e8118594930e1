import fc from 'fast-check';
import { byFullName, serverNameFor, serverOf } from '../../../src/engines/mcp/names';
import { directoryOf, rank } from '../../../src/engines/mcp/search';
import { definitionOf, inputProblem } from '../../../src/engines/mcp/tools';

const define = (inputSchema: object, description = 'Does it.') =>
  definitionOf('mcp__a__b', { name: 'b', description, inputSchema });

test('whatever they are called, tools get names of their own that the API accepts and that lead to their server', () => {
  const name = fc.oneof(
    fc.string({ unit: fc.constantFrom('a', '_', '.', '-', '天'), minLength: 1, maxLength: 3 }),
    fc.string({ minLength: 120, maxLength: 200 }),
  );
  fc.assert(
    fc.property(name, fc.uniqueArray(name), (given, names) => {
      const server = serverNameFor(given);
      const tools = names.map((one) => ({ name: one }));
      const named = [...byFullName(server, tools)];

      expect(named).toHaveLength(names.length);
      expect(named).toEqual([...byFullName(server, tools.toReversed())]);
      for (const [full] of named)
        expect([full, serverOf(full)]).toEqual([expect.stringMatching(/^[\w-]{1,128}$/), server]);
    }),
  );
});

test('a union at the top of a schema becomes one object, and the description says so', async () => {
  const branch = (key: string) => ({ properties: { [key]: { type: 'string' } }, required: [key] });

  const { input_schema, description } = await define({ anyOf: [branch('id'), branch('name')] });

  expect(input_schema).toEqual({ type: 'object', properties: { id: { type: 'string' }, name: { type: 'string' } } });
  expect(description).toContain('simplified');
});

test.each([
  ['of an older draft', { type: 'array', items: [{ type: 'string' }] }],
  ['with a type that does not exist', { type: 'text' }],
  ['that is huge', { enum: Array.from({ length: 10_000 }, (_, n) => `value ${n}`) }],
])('of a schema %s, the names of the properties are kept', async (_, odd) => {
  const { input_schema } = await define({ type: 'object', properties: { odd, 'filter[]': {} } });

  expect(input_schema).toEqual({ type: 'object', properties: { odd: {} } });
});

test('a description is cut, and never in the middle of an emoji', async () => {
  const { description } = await define({}, `\ud83d${'😀'.repeat(50_000)}`);

  expect(description.length).toBeLessThanOrEqual(4000);
  expect(description.isWellFormed()).toBe(true);
});

test('an input that cannot be checked safely is left to the server', async () => {
  const flaw = (text: object, value: unknown) =>
    inputProblem('t', { name: 't', inputSchema: { properties: { text } } }, { text: value });

  expect(await flaw({ type: 'string' }, 1)).toContain('input/text must be string');
  expect(await flaw({ type: 'string' }, 'x'.repeat(300_000))).toBeUndefined();
  expect(await flaw({ pattern: '^(a+)+$' }, `${'a'.repeat(80)}!`)).toBeUndefined();
  expect(await flaw({ $ref: '#/nowhere' }, 1)).toBeUndefined();
});

test('a keyword counts most in a name, and one with a plus must match', () => {
  const tools = new Map([
    ['mcp__chat__post', { name: 'post', description: 'Posts a message, such as about an issue.' }],
    ['mcp__git__createIssue', { name: 'createIssue', description: 'Opens one.' }],
    ['mcp__maps__weather', { name: 'weather', description: '查询城市天气' }],
  ]);

  expect(rank(tools, 'Issues')).toEqual(['mcp__git__createIssue', 'mcp__chat__post']);
  expect(rank(tools, '+chat issue')).toEqual(['mcp__chat__post']);
  expect(rank(tools, '天气')).toEqual(['mcp__maps__weather']);
  expect(rank(tools, '(.*')).toEqual([]);
});

test('a huge server does not push a small one out of the directory', () => {
  const known = Array.from({ length: 5000 }, (_, n) => `mcp__big__tool_number_${n}`);
  const servers = [
    { name: 'big', known },
    { name: 'small', known: ['mcp__small__one', 'mcp__small__two'] },
  ];

  const directory = directoryOf(servers);

  expect(directory).toMatch(/more tools; search by keywords\)\n- small: one, two$/);
  expect(directory.length).toBeLessThan(13_000);
  expect(directoryOf(servers.toReversed())).toBe(directory);
});
