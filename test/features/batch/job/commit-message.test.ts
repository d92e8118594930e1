import { jobSchema } from '../../../../src/core/job';
import { commitMessageOf } from '../../../../src/features/batch/job/commit-message';

function messageOf(job: object, item = 'packages/a', columns = {}) {
  const fields = { item, name: item.split('/').at(-1) ?? '', ...columns };
  return commitMessageOf(jobSchema.parse({ items: [item], ...job }), fields);
}

describe('the default', () => {
  test.each([
    ['Replace var with let in {{item}}. Keep the tests green.', 'Replace var with let in packages/a'],
    ['please port {{item}}\nto ESM:\n- imports\n- exports', 'Port packages/a to ESM'],
    ['# Task\nYou are a careful engineer. Add types to {{item}}!', 'Add types to packages/a'],
    ['Drop old APIs, e.g. substr, in {{item}}.', 'Drop old APIs, e.g. substr, in packages/a'],
    ['Migrate {{name}} to ESM.', 'Migrate a to ESM (packages/a)'],
    ['Upgrade to Node 22.1. The package is {{item}}.', 'Upgrade to Node 22.1 (packages/a)'],
    [
      'Convert {{item}} from callbacks to promises and update all of the callers that it has',
      'Convert packages/a from callbacks to promises and update all',
    ],
    [
      'Replace every deprecated call of the logging library with the structured logger in {{item}}',
      'Replace every deprecated call of the logging library (packages/a)',
    ],
    ['{{item}}', 'packages/a'],
    ['...', 'Update packages/a'],
  ])('for %j is %j', (prompt, subject) => {
    expect(messageOf({ prompt })).toBe(subject);
  });

  test('for a codemod says so', () => {
    expect(messageOf({ codemod: 'fix {{item}}' })).toBe('Apply the codemod to packages/a');
  });

  test('comes from the stage that does the work', () => {
    const stages = [
      { prompt: 'List the risks in {{item}}.' },
      { prompt: 'Fix the risks in {{item}}: {{previous}}' },
      { prompt: 'Review {{item}}.' },
    ];
    expect(messageOf({ stages })).toBe('Fix the risks in packages/a');
  });

  test('is not ended by a full stop in the item', () => {
    expect(messageOf({ prompt: 'Fix {{item}} now.' }, 'a. B')).toBe('Fix a. B now');
  });

  test('names the end of a long path, and all of it below', () => {
    const item = `${'deeply/nested/'.repeat(8)}index.ts`;
    const [subject = '', body] = messageOf({ prompt: 'Add types to {{item}}.' }, item).split('\n\n');
    expect(subject).toBe('Add types (…/nested/deeply/nested/deeply/nested/index.ts)');
    expect(body).toBe(`Item: ${item}`);
  });

  test('stays within 72 characters and names the item, wherever the cut falls', () => {
    for (let words = 0; words < 30; words++) {
      for (const item of ['a', 'src/two words.ts', 'x'.repeat(48)]) {
        const message = messageOf({ prompt: `Do a ${'😀b '.repeat(words)}{{item}} again and again` }, item);
        expect(message.length).toBeLessThanOrEqual(72);
        expect(message.slice('Do a'.length)).toContain(item);
        expect(message.isWellFormed()).toBe(true);
      }
    }
  });
});

describe('commitMessage', () => {
  test('is filled, with its body', () => {
    const job = { prompt: 'Fix', commitMessage: 'fix({{name}}): use let\n\nFor {{owner}}, not \\{{item}}.\n' };
    expect(messageOf(job, 'packages/a', { owner: 'web' })).toBe('fix(a): use let\n\nFor web, not {{item}}.');
  });

  test('gets no line in its subject and no control character from a value', () => {
    const job = { prompt: 'Fix', commitMessage: 'Fix {{note}}\n\n{{note}}' };
    expect(messageOf(job, 'a', { note: 'one\r\n\ntwo\x1b[2J' })).toBe('Fix one two [2J\n\none\n\ntwo[2J');
  });

  test('gives way to the default subject if it comes out empty', () => {
    expect(messageOf({ prompt: 'Fix {{item}}', commitMessage: '{{title}}' }, 'a', { title: '' })).toBe('Fix a');
  });
});
