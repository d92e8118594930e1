import { spawnSync } from 'node:child_process';
import fc from 'fast-check';
import { stringify } from 'yaml';
import { jobSchema } from '../../src/core/job';
import { fillShell, fillText } from '../../src/engines/templates/template';
import { readJobFile } from '../../src/features/batch/job/job-file';
import { plan } from '../features/batch/job/planning';
import { scratch } from '../support/scratch';
import { line, runs, soup, unlessRefused } from './runs';

const SHELL = [
  ' ',
  '\n',
  '"',
  "'",
  '`',
  '\\',
  '$',
  '$(echo ',
  ')',
  '$((',
  '))',
  '${x:-',
  '}',
  '<<E\n',
  '\nE\n',
  '#',
  '{{item}}',
  ' {{item}}',
];

describe('templates', () => {
  test('text and values come out as they went in', () => {
    const literal = soup(['{{', '}}', 'item', ' ']).map((text) => `.${text}.`);
    const property = fc.property(fc.array(literal, { maxLength: 4 }), soup(['{{item}}', '$1']), (parts, item) => {
      const template = parts.map((part) => part.replaceAll('{{', '\\{{')).join('{{item}}');
      expect(fillText(template, { item })).toBe(parts.join(item));
    });
    fc.assert(property, runs(1000));
  });

  test('any command is refused, or gives a script that no value changes', async () => {
    const property = fc.asyncProperty(
      soup([...SHELL, 'case a in ', ' esac', '<<-'], 20),
      soup(),
      async (template, item) => {
        const [one, other] = await Promise.all(
          [item, 'a'].map((value) => unlessRefused(() => fillShell(template, { item: value }))),
        );
        expect(one?.script).toBe(other?.script);
        expect(one?.script ?? '').not.toMatch(/\0|\$\{undefined\}/); // oxlint-disable-line no-control-regex
      },
    );
    await fc.assert(property, runs(600));
  });

  test('bash runs no value of a command that a job accepts', async () => {
    const folder = scratch();
    const item = 'a[$(touch ran)]';
    const tokens = fc.constantFrom(
      ...SHELL,
      '; echo ',
      '; x=',
      '$x',
      '; eval ',
      '; [[ 1 -eq ',
      ' ]]',
      '${x[',
      ']}',
      '${x:',
      '${!x}',
    );
    const property = fc.asyncProperty(fc.string({ unit: tokens, maxLength: 6, size: 'max' }), async (rest) => {
      const verify = `x={{item}}; echo ${rest}`;
      fc.pre((await unlessRefused(() => plan({ verify, items: [item] }))) !== undefined);
      const { script, env } = fillShell(verify, { item });
      spawnSync('bash', ['--norc', '-c', script], { cwd: folder.dir, env: { PATH: process.env.PATH, ...env } });
      const hasRun = folder.exists('ran');
      if (hasRun) spawnSync('rm', [folder.path('ran')]);
      expect(hasRun).toBe(false);
    });
    await fc.assert(property, runs(60));
  });
});

describe('files', () => {
  function saving() {
    const folder = scratch();
    return (name: string, text: string) => (folder.write(name, text), folder.path(name));
  }

  test('any job file is refused, or gives a job that is valid input', async () => {
    const save = saving();
    const keys = ['items', 'dependsOn', 'verify', 'stages', 'outputSchema', 'deadline', '<<'].map(
      (key) => `\n${key}: `,
    );
    const text = soup(
      [...keys, '\n  ', '- ', ': ', '? ', '[a]', '{a: b}', '&a ', '*a', '!!set ', '!!omap ', '!!binary ', '1', '~'],
      8,
    );
    const property = fc.asyncProperty(fc.constantFrom('', '\nitems: [a]\n'), text, async (items, rest) => {
      const job = await unlessRefused(() => readJobFile(save('job.yaml', `prompt: p${items}${rest}`)));
      expect(job && jobSchema.parse(JSON.parse(JSON.stringify(job)))).toEqual(job);
    });
    await fc.assert(property, runs(150));
  });

  test('a job that a library wrote as YAML or JSON is read back', async () => {
    const save = saving();
    const text = fc.oneof(
      soup().filter((one) => one.trim() !== ''),
      fc.constantFrom('007', 'null', '1e3', 'true', '<<'),
    );
    const job = fc.record({
      prompt: text,
      verify: text,
      items: fc.array(fc.oneof(text, fc.record({ item: text })), { maxLength: 3 }),
    });
    const property = fc.asyncProperty(
      job,
      fc.constantFrom<(job: object) => string>(stringify, JSON.stringify),
      async (written, format) => {
        expect(await readJobFile(save('job.yaml', format(written)))).toMatchObject(written);
      },
    );
    await fc.assert(property, runs(150));
  });

  test('any item file is refused, or gives items that are not empty', async () => {
    const save = saving();
    const text = soup(
      ['item', 'dependsOn', '\n', '\r', ',', ';', '\t', '"', 'sep=', '{"item":', '"a"', '[', ']', '}', 'null'],
      15,
    );
    const property = fc.asyncProperty(fc.constantFrom('a.csv', 'a.json', 'a.txt'), text, async (name, content) => {
      const planned = (await unlessRefused(() => plan({ items: { file: save(name, content) } }))) ?? [];
      expect(planned.filter(({ item }) => item.trim() === '')).toEqual([]);
    });
    await fc.assert(property, runs(150));
  });

  test('the cells of a table or of JSON lines are read back', async () => {
    const save = saving();
    const quoted = (cell: string) => `"${cell.replaceAll('"', '""')}"`;
    const notes = fc.array(
      fc.oneof(
        line,
        fc.tuple(line, line).map((two) => two.join('\n\n')),
      ),
      { minLength: 1, maxLength: 4 },
    );
    const property = fc.asyncProperty(notes, fc.constantFrom(',', ';', '\t', 'json'), async (all, separator) => {
      const rows = all.map((note, at) => ({ item: `p${at}`, note }));
      const file =
        separator === 'json'
          ? save('a.jsonl', rows.map((row) => JSON.stringify(row)).join('\n'))
          : save(
              'a.csv',
              [['item', 'note'], ...rows.map(Object.values)]
                .map((cells) => cells.map(quoted).join(separator))
                .join('\r\n'),
            );
      expect((await plan({ items: { file } })).map(({ fields }) => fields)).toMatchObject(rows);
    });
    await fc.assert(property, runs(150));
  });
});
