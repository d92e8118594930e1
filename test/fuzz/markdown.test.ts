import fc from 'fast-check';
import { stringify } from 'yaml';
import { expand, splitArguments } from '../../src/engines/extensions/arguments';
import type { Skill } from '../../src/engines/extensions/definitions';
import { parseMarkdown } from '../../src/engines/extensions/frontmatter';
import { scanMarkup } from '../../src/engines/extensions/instructions';
import { markdown } from '../engines/extensions/reading/places';
import { line, runs, soup, unlessRefused } from './runs';

const YAML = [
  '\n',
  '\n  ',
  '\n---\n',
  ': ',
  '- ',
  '? ',
  '&a ',
  '*a',
  '<<: ',
  '!!set ',
  '!!binary ',
  '|',
  '>',
  '\ntools: ',
  '\ndescription: ',
];

describe('frontmatter', () => {
  test('any text gives plain JSON or is refused', async () => {
    const property = fc.asyncProperty(soup(YAML, 25), async (frontmatter) => {
      const parsed = (await unlessRefused(() => parseMarkdown(markdown(frontmatter)))) ?? null;
      expect(JSON.parse(JSON.stringify(parsed))).toEqual(parsed);
    });
    await fc.assert(property, runs(500));
  });

  test('what a YAML library writes is read back, and so is the body', () => {
    const some = soup([...YAML, 'a', 'b']).filter(Boolean);
    const fields = fc.record({
      name: some,
      description: line,
      tools: fc.array(some, { maxLength: 3 }),
      metadata: fc.record({ a: some }),
    });
    const property = fc.property(fields, soup(YAML), (written, body) => {
      expect(parseMarkdown(`---\n${stringify(written)}---\n${body}`)).toEqual({ fields: written, body: body.trim() });
    });
    fc.assert(property, runs(500));
  });

  test('a description without quotes stays as it was typed, and costs no other key', () => {
    const property = fc.property(line, (rest) => {
      const description = `Use ${rest}`;
      const { fields } = parseMarkdown(markdown(`name: a\ndescription: ${description}\ntools: Read`));
      expect(fields).toEqual({ name: 'a', description, tools: 'Read' });
    });
    fc.assert(property, runs(400));
  });
});

describe('instructions', () => {
  const text = soup(['\n', '```', '~~~', '<!--', '-->', ' @a.md', '`', '> ', '- ']);

  test('text without a comment is kept whole', () => {
    const property = fc.property(
      text.filter((one) => !one.includes('<!--')),
      (written) => {
        expect(scanMarkup(written).text).toBe(written.trim());
      },
    );
    fc.assert(property, runs(500));
  });

  test('nothing in a code fence is imported or removed', () => {
    const fence = '~'.repeat(50);
    const property = fc.property(text, (code) => {
      const written = `${fence}\n${code}\n${fence}\n@after.md`;
      expect(scanMarkup(written)).toEqual({ text: written, mentions: ['after.md'] });
    });
    fc.assert(property, runs(500));
  });
});

describe("a skill's arguments", () => {
  test('quoted words are split as they were joined', () => {
    const property = fc.property(fc.array(soup(), { maxLength: 4 }), (words) => {
      expect(splitArguments(words.map((word) => `"${word.replaceAll(/["\\]/g, '\\$&')}"`).join(' '))).toEqual(words);
    });
    fc.assert(property, runs(500));
  });

  test('they reach the text as they are, and a command only through its environment', () => {
    const skill = { body: '<$ARGUMENTS>!`ls $ARGUMENTS`', argumentNames: [], file: '/a.md' } as unknown as Skill;
    const args = soup(['!`id`', '$ARGUMENTS', '$0', '${CLAUDE_SKILL_DIR}'])
      .map((text) => text.trim())
      .filter(Boolean);
    const property = fc.property(args, (typed) => {
      expect(expand(skill, typed, { projectRoot: '/', sessionId: 's' })).toMatchObject([
        { text: `<${typed}>` },
        { command: 'ls "${LONGHAUL_ARGUMENT_0}"', env: { LONGHAUL_ARGUMENT_0: typed } },
      ]);
    });
    fc.assert(property, runs(300));
  });
});
