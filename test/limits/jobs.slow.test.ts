import { execFileSync } from 'node:child_process';
import { assertJobFits, jobSchema, needsItemFile } from '../../src/core/job';
import { readJobFile } from '../../src/features/batch/job/job-file';
import { plan, userError } from '../features/batch/job/planning';
import { scratch } from '../support/scratch';
import { aliasBomb, holds, limitOn, nested, times } from './table';

const START = 'prompt: p\nitems: [a]\n';
const job = (text: string) => readJobFile(scratch({ 'job.yaml': text }).path('job.yaml'));
const listed = (file: string, text: string) => plan({ items: { file } }, { cwd: scratch({ [file]: text }).dir });
const printed = (output: string) => plan({ items: { command: 'list' } }, { output });

const LIST = 'An item file, or the output of `items.command`';
holds('A job file, with aliases written out', /job\.yaml is over/, (size) => job(`${START}#`.padEnd(size, 'a')));
const fitted = (fields: object) => assertJobFits(jobSchema.parse({ prompt: 'p', items: ['a'], ...fields }));
/** The prompt with which a job of these fields takes `size` characters as JSON. */
const filling = (size: number, fields = {}) =>
  'p'.repeat(size - JSON.stringify({ prompt: '', isolation: 'worktree', concurrency: 8, ...fields }).length);
holds('A job without its items, as JSON', /without its items/, (size) => fitted({ prompt: filling(size) }));
holds('A job with a `repo`, and its list of items', /file in its repo/, (size) =>
  fitted({ repo: '/app', prompt: filling(size, { repo: '/app', items: ['a'] }) }),
);
holds(LIST, /a\.txt is over/, (size) => listed('a.txt', 'a\n# '.padEnd(size, 'a')));
holds(LIST, /items\.command is over/, (size) => printed('a'.padEnd(size)));
holds('Its lines, blank ones too', /a\.csv has over/, (size) => listed('a.csv', `item\na${'\n'.repeat(size - 1)}`));
holds('Items', /more than/, (size) => listed('a.json', JSON.stringify(times(size, String))));
holds('Columns', /a\.csv:1 has over/, (size) =>
  listed('a.csv', `item,${times(size - 1, (at) => `c${at}`).join()},,\na`),
);
holds('Columns', /list of items has over/, (size) =>
  plan({ items: times(size - 1, (at) => ({ item: at, [`c${at}`]: 1 })) }),
);
holds('An item', /the item is over/, (size) => plan({ items: ['a'.repeat(size)] }));
holds('A table, down to its last item', /a\.csv has over/, (size) =>
  listed('a.csv', `item,b\n${',\n'.repeat(size - 2)}a,b\n,\n`),
);
holds('Its separators, down to its last item', /a\.csv has over/, (size) =>
  listed('a.csv', `item,b\na${','.repeat(size - 1)}\n,\n`),
);
holds("A column's name", /name of the column/, (size) => listed('a.csv', `item,${'c'.repeat(size)}\na,b`));
holds("A column's value", /note is over/, (size) => plan({ items: [{ item: 'a', note: 'a'.repeat(size) }] }));
holds('A template', /prompt: It has over/, (size) => plan({ prompt: '{{item}}'.repeat(size) }));

holds('Nesting', /job\.yaml:3: The job is nested/, (size) => job(`${START}outputSchema: { a: ${nested(size - 2)} }`));
holds('Nesting', /job\.yaml:5: The job is nested/, (size) =>
  job(`${START}outputSchema:\n a:\n  ${'- '.repeat(size - 2)}b`),
);
holds('Nesting', /a\.json:1 is nested/, (size) => listed('a.json', `[{"item": "a", "b": ${nested(size - 2)}}]`));
holds('YAML', /The job has over .* tokens/, (size) => job(START + '\n'.repeat(size - 12)));
holds('YAML aliases', /The job uses aliases/, (size) => job(`${START}allowedTools: [&a a${', *a'.repeat(size)}]`));
holds('Items', /job\.yaml has more than/, (size) => job(`prompt: p\nitems: [${times(size, String).join()}]`));
holds('One name in a glob', /stars/, (size) =>
  plan({ items: { glob: '*a'.repeat(size) } }, { cwd: scratch({ aaaaaaaaaa: '' }).dir }),
);
holds('Groups in a glob', /^protect: .* groups/, (size) => plan({ protect: '@(a)'.repeat(size) }));
holds('One name in a glob', /^protect: .* stars/, (size) => plan({ protect: '*a'.repeat(size) }));

test('a glob within those limits that would match for hours is refused', async () => {
  const planned = plan(
    { items: { glob: `${'{*,a}'.repeat(30)}z` } },
    { cwd: scratch({ 'an-ordinary-name.txt': '' }).dir },
  );
  await expect(planned).rejects.toMatchObject(userError(`over ${limitOn('Matching an intricate glob').figure} s`));
});

test.each([
  ['lists', aliasBomb('[a]'), /The job uses aliases over/],
  ['empty lists', aliasBomb('[]'), /The job uses aliases over/],
  ['merged maps', aliasBomb('{}', (aliases) => `{ <<: [${aliases}] }`), /The job uses aliases over/],
  ['a long text', aliasBomb('a'.repeat(100_000)), /characters with its aliases written out/],
  ['itself', 'outputSchema: &a { not: *a }', /The job is nested over/],
])('a job that multiplies %s by aliases is refused', async (_, text, cause) => {
  await expect(job(START + text)).rejects.toMatchObject(userError(cause));
});

test('a list goes in a file as soon as it and the rest of the job are too long together', () => {
  const { most } = limitOn('A job without its items, as JSON');
  const needed = (size: number) =>
    needsItemFile(jobSchema.parse({ items: ['a'], prompt: filling(size, { items: ['a'] }) }));
  expect([needed(most), needed(most + 1)]).toEqual([false, true]);
});

test('a value is followed through any number of variables', async () => {
  const chain = times(5000, (at) => `v${at}=$v${at + 1}`).join(';');
  const verify = `echo '${chain}'; v5000={{item}}; eval $v0`;
  await expect(plan({ verify })).rejects.toMatchObject(userError('could run a value as shell code'));
});

test('hundreds of items may share their defaults', async () => {
  const rest = times(500, (at) => `  - { <<: *usual, item: p${at} }`).join('\n');
  const { items } = await job(`prompt: p\nitems:\n  - &usual { item: a, team: web }\n${rest}`);
  expect(items[500]).toEqual({ item: 'p499', team: 'web' });
});

test.each([
  ['prompt: ', '['],
  ['prompt:\n', '- '],
  ['prompt: ', '{a: '],
])('a job that opens with %j and a million of %j is refused', async (start, opener) => {
  await expect(job(`${start}${opener.repeat(1e6)}`)).rejects.toMatchObject(userError('is nested over'));
});

test('a pipe or a device is refused as a job and as a list', async () => {
  const pipe = scratch().path('pipe');
  execFileSync('mkfifo', [pipe]);
  for (const file of [pipe, '/dev/zero']) {
    await expect(readJobFile(file)).rejects.toMatchObject(userError('not a regular file'));
    await expect(plan({ items: { file } })).rejects.toMatchObject(userError('not a regular file'));
  }
});

test.each([
  ['Its syntax tree', `echo ${'$('.repeat(20_000)}{{item}}`],
  ['Its syntax tree', `echo ${times(2000, (at) => `$(cat <<E${at}\n`).join('')}{{item}}`],
  ['A command', `echo {{item}}${' '.repeat(200_000)}`],
  ['Wrappers such as `sudo`, `eval` and `sh -c`', `${'nice '.repeat(20)}ls {{item}}`],
])("a job's command is held to the limit on: %s", async (input, verify) => {
  await expect(plan({ verify })).rejects.toMatchObject(
    userError(new RegExp(`^verify: .* over ${limitOn(input).figure} `)),
  );
});
