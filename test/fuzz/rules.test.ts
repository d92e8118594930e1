import fc from 'fast-check';
import { readRule, splitRules } from '../../src/engines/permissions/rule-syntax';
import { compileRules, coversPath } from '../../src/engines/permissions/rules';
import { matchesWildcard } from '../../src/platform/shell/wildcard';
import { line, runs, soup, unlessRefused } from './runs';

const ANCHORS = { roots: ['/no/repo'], userHome: '/no/home', base: '/no/repo' };
const TOOLS = ['Bash', 'Read', 'Edit', 'Write', 'WebFetch', 'Skill', 'Task', 'mcp__a', 'mcp__a__*', '*'];
const inside = soup([
  '*',
  '**',
  '/',
  '!',
  '~',
  '..',
  ':*',
  'domain:',
  'timeout:',
  '[',
  ']',
  '[:alpha:]',
  '\\',
  'a',
  '\0',
]);
const rule = fc.oneof(
  { weight: 4, arbitrary: fc.tuple(fc.constantFrom(...TOOLS), inside).map(([tool, text]) => `${tool}(${text})`) },
  soup([...TOOLS, '(', ')']),
);
const fileName = line.filter((name) => !name.includes('/') && !/^\.\.?$/.test(name));

test('a deny rule is kept, named in a notice or refused, and none makes a match throw', async () => {
  const property = fc.asyncProperty(rule, soup(), async (text, file) => {
    const compiled = await unlessRefused(() => compileRules({ deny: [text] }, 'a file', ANCHORS));
    expect(compiled === undefined).toBe('malformed' in readRule(text, 'deny'));
    const { rules, notices } = compiled ?? { rules: [], notices: ['refused'] };
    expect(rules.length + notices.length).toBe(1);
    for (const one of rules) coversPath(one, `/no/repo/${file}`);
  });
  await fc.assert(property, runs(400));
});

test('an allow rule never stops a session, and never allows tools that it does not name', async () => {
  const property = fc.asyncProperty(rule, async (text) => {
    const { rules } = await compileRules({ allow: [text] }, 'a file', ANCHORS);
    expect(rules.some(({ tool }) => matchesWildcard(tool, 'Bash'))).toBe(rules.length > 0 && /^\s*Bash\b/.test(text));
  });
  await fc.assert(property, runs(400));
});

test('a path rule that spells out a name covers that file, and no other', async () => {
  const property = fc.asyncProperty(
    fileName,
    fc.constantFrom('allow', 'deny'),
    fc.constantFrom('./', '**/', 'd*/'),
    async (name, behaviour, start) => {
      const text = `Read(${start}${name.replaceAll(/[*?[\]\\]/g, '\\$&')})`;
      const { rules } = await compileRules({ [behaviour]: [text] }, 'a file', ANCHORS);
      const covers = (file: string) =>
        rules.some((one) => coversPath(one, `/no/repo/${start === './' ? '' : 'dir/'}${file}`));
      expect([name, `${name}/x`, `${name}x`, 'x'].map(covers)).toEqual([true, true, false, false]);
    },
  );
  await fc.assert(property, runs(400));
});

test('a list of rules splits into the rules that were joined', () => {
  const escaped = line.map((text) => `Bash(${text.replaceAll(/[()\\]/g, '\\$&')})`);
  const rules = fc.array(fc.oneof(fc.constantFrom(...TOOLS), escaped));
  const property = fc.property(rules, fc.constantFrom(',', ' ', ', ', '\n'), (all, separator) => {
    expect(splitRules(all.join(separator))).toEqual(all);
  });
  fc.assert(property, runs(300));
});

test('a wildcard matches as a regular expression would', () => {
  const word = (letters: string) => fc.string({ unit: fc.constantFrom(...letters.split('')), maxLength: 7 });
  const property = fc.property(word('ab*'), word('ab'), (pattern, text) => {
    expect(matchesWildcard(pattern, text)).toBe(new RegExp(`^${pattern.replaceAll('*', '.*')}$`).test(text));
  });
  fc.assert(property, runs(400));
});
