import { acceptance, describeElicitation, elicitationSchema, questionsOf } from '../../../src/engines/mcp/elicitation';

const form = (properties: object, required: string[] = []) =>
  elicitationSchema.parse({ message: 'Say.', requestedSchema: { type: 'object', properties, required } });
const HEROES = [{ const: 'hero-1', title: 'Wonder Woman' }, { const: 'hero-2' }];

test.each([
  [{ type: 'boolean' }, ' Yes ', true],
  [{ type: 'boolean' }, 'false', false],
  [{ type: 'integer', minimum: 1 }, '7', 7],
  [{ type: 'number' }, '0.5', 0.5],
  [{ type: 'string', format: 'date' }, '2027-01-31', '2027-01-31'],
  [{ type: 'string', enum: ['a', 'A'] }, 'A', 'A'],
  [{ type: 'string', oneOf: HEROES }, 'wonder woman', 'hero-1'],
  [{ type: 'array', items: { anyOf: HEROES } }, 'hero-2, Wonder Woman', ['hero-2', 'hero-1']],
  [{ type: 'string', default: 'usual' }, '', 'usual'],
])('for the field %j, "%s" is sent as %j', (field, words, value) => {
  expect(acceptance(form({ field }, ['field']), { field: words })).toEqual({
    action: 'accept',
    content: { field: value },
  });
});

test.each([
  [{ type: 'string' }, { field: ' ' }, 'field needs an answer'],
  [{ type: 'string' }, { feild: 'x' }, 'no field named feild'],
  [{ type: 'boolean' }, { field: 'maybe' }, 'yes or no'],
  [{ type: 'integer' }, { field: '1.5' }, 'whole number'],
  [{ type: 'number', maximum: 3 }, { field: '4' }, '<=3'],
  [{ type: 'string', format: 'email' }, { field: 'me' }, 'email'],
  [{ type: 'string', enum: ['a', 'b'] }, { field: 'c' }, 'one of a, b'],
  [{ type: 'array', maxItems: 1, items: { enum: ['a', 'b'] } }, { field: 'a,b' }, '<=1'],
])('for the field %j, %j is refused: %s', (field, answers, why) => {
  expect(acceptance(form({ field }, ['field']), answers)).toContain(why);
});

test('the fields that need an answer come first, and an optional one that gets none is left out', () => {
  const request = form({ note: { type: 'string' }, sure: { type: 'boolean', title: 'Sure?' } }, ['sure']);

  expect(questionsOf(request)).toEqual([
    { question: 'sure', options: [{ label: 'yes' }, { label: 'no' }] },
    { question: 'note', options: [], isOptional: true },
  ]);
  expect(describeElicitation(request)).toBe('Say.\nsure: Sure?\n  1. yes\n  2. no\nnote (optional)');
  expect(acceptance(request, { sure: 'no' })).toEqual({ action: 'accept', content: { sure: false } });
});

test('a page is shown with its real host, and only one on the web is', () => {
  const request = elicitationSchema.parse({ message: 'Log in.', url: 'https://bank.example@other.example/in' });

  expect(describeElicitation(request)).toContain('this page on other.example.');
  expect(acceptance(request)).toEqual({ action: 'accept' });
  expect(elicitationSchema.safeParse({ message: '', url: 'file:///x' }).success).toBe(false);
});
