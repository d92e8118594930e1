import { Ajv2020 } from 'ajv/dist/2020';
import fc from 'fast-check';
import { definitionOf } from '../../../src/engines/mcp/tools';

const define = (inputSchema: object) => definitionOf('mcp__a__b', { name: 'b', description: 'Does it.', inputSchema });
const ajv = new Ajv2020({ strict: false });
const TEXT = { type: 'string' };
const action = (name: string, more: object = {}) => ({
  type: 'object',
  properties: { action: { const: name }, ...more },
  required: ['action', ...Object.keys(more)],
});
const [browse, create, destroy] = [
  action('browse'),
  action('create', { id: TEXT }),
  action('destroy', { id: { type: 'integer' } }),
];
const ref = (name: string) => ({ $ref: `#/$defs/${name}` });

test('a tagged union offers every action, and the description says what each takes', async () => {
  const { input_schema, description } = await define({
    oneOf: [{ ...browse, description: 'Lists all.' }, create, destroy],
  });

  expect(input_schema).toEqual({
    type: 'object',
    properties: {
      action: { type: 'string', enum: ['browse', 'create', 'destroy'] },
      id: { anyOf: [TEXT, { type: 'integer' }] },
    },
    required: ['action'],
  });
  expect(description).toContain(
    '\n- {action: "browse"} Lists all.\n- {action: "create", id}\n- {action: "destroy", id}\n',
  );
});

test.each<[string, object]>([
  ['references', { anyOf: ['browse', 'create', 'destroy'].map(ref), $defs: { browse, create, destroy } }],
  [
    'a reference at the top',
    { $ref: '#/definitions/a~1b', definitions: { 'a/b': { oneOf: [browse, create, destroy] } } },
  ],
  [
    'nested unions',
    { allOf: [{ required: ['action'] }, { oneOf: [browse, { anyOf: [create, ref('d')] }] }], $defs: { d: destroy } },
  ],
  [
    'properties of its own',
    { properties: { action: TEXT }, additionalProperties: true, oneOf: [browse, create, destroy] },
  ],
  [
    'a pointer into a branch',
    {
      anyOf: [
        browse,
        create,
        action('destroy', { id: { anyOf: [{ $ref: '#/anyOf/1/properties/id' }, { type: 'integer' }] } }),
      ],
    },
  ],
  [
    'a reference to itself',
    { anyOf: [browse, create, ref('loop')], $defs: { loop: { anyOf: [destroy, action('all', { id: ref('loop') })] } } },
  ],
])('a union with %s admits each action, and no unknown one', async (_, schema) => {
  const { input_schema, description } = await define(schema);
  const admits = ajv.compile(input_schema);

  expect(Object.keys(input_schema).filter((key) => /Of$|\$ref/.test(key))).toEqual([]);
  const inputs = [
    { action: 'browse' },
    { action: 'create', id: 'a' },
    { action: 'destroy', id: 1 },
    { action: 'other' },
  ];
  expect(inputs.map((input) => admits(input))).toEqual([true, true, true, false]);
  expect(description).toContain('{action: "destroy", id}');
});

test('a union that is too large still names its alternatives, and an endless one ends', async () => {
  const large = action('large', { value: { enum: Array.from({ length: 10_000 }, (_, n) => `value ${n}`) } });
  const $defs = Object.fromEntries(
    Array.from({ length: 60 }, (_, n) => [n, { anyOf: [ref(`${n + 1}`), ref(`${n + 1}`), ref('0')] }]),
  );

  expect((await define({ oneOf: [browse, large] })).description).toContain(
    '{action: "browse"}\n- {action: "large", value}',
  );
  expect((await define({ ...ref('0'), $defs })).input_schema).toEqual({ type: 'object', properties: {} });
});

test('whatever a mixture of unions admits, the offered schema admits too', async () => {
  const key = fc.constantFrom('a', 'b', 'c');
  const value = fc.constantFrom<unknown>('x', 'y', 1);
  const property = fc.oneof(
    value.map((one) => ({ const: one })),
    fc.constant(TEXT),
  );
  const { node } = fc.letrec((tie) => {
    const list = fc.array(tie('node'), { minLength: 1, maxLength: 3 });
    const own = { properties: fc.dictionary(key, property), required: fc.uniqueArray(key, { maxLength: 1 }) };
    const mixed = fc.record({ ...own, oneOf: list, anyOf: list, allOf: list }, { requiredKeys: [] });
    // A key that an alternative leaves open is offered only as the others describe it, so each leaf closes itself.
    const leaf = fc.record(own).map((one) => ({ ...one, additionalProperties: false }));
    return {
      node: fc.oneof(
        { maxDepth: 2 },
        leaf,
        mixed.filter((one) => one.oneOf ?? one.anyOf ?? one.allOf),
      ),
    };
  });
  await fc.assert(
    fc.asyncProperty(
      node,
      fc.array(fc.dictionary(key, value), { minLength: 20, maxLength: 20 }),
      async (schema, inputs) => {
        const admits = ajv.compile((await define(schema)).input_schema);
        expect(inputs.filter(ajv.compile(schema)).filter((input) => !admits(input))).toEqual([]);
      },
    ),
    { numRuns: 60 },
  );
});
