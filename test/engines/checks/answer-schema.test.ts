import { compileSchema } from '../../../src/engines/checks/answer-schema';

const COUNT = { type: 'object', properties: { count: { type: 'integer' } }, required: ['count'] };

test.each([
  {},
  { $schema: 'http://json-schema.org/draft-04/schema#' },
  { $schema: 'http://json-schema.org/draft-07/schema#' },
  { $schema: 'https://json-schema.org/draft-07/schema' },
  { $schema: 'https://json-schema.org/draft/2019-09/schema' },
  { $schema: 'https://json-schema.org/draft/2020-12/schema' },
  { $async: true },
])('a schema with %j tells a good answer from a bad one', async (more) => {
  const faultIn = await compileSchema(JSON.stringify({ ...COUNT, ...more }));

  expect([faultIn('{"count": 1}'), faultIn('{}')]).toEqual([undefined, expect.stringContaining("'count'")]);
});

test('a code fence around the answer is allowed, and other words are not', async () => {
  const faultIn = await compileSchema(COUNT);

  expect(faultIn('```json \r\n{"count": 1}\r\n```\n')).toBeUndefined();
  expect(faultIn('Here it is: {"count": 1}')).toContain('not JSON');
});

test.each(['schema.json', 'null', '[]', '{"type": "whole"}', '{"$ref": "#/$defs/absent"}'])(
  '%s is refused as a schema',
  async (given) => {
    await expect(compileSchema(given)).rejects.toThrow('jsonSchema is not a valid JSON Schema');
  },
);
