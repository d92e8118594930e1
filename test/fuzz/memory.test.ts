import fc from 'fast-check';
import { parse, stringify } from 'yaml';
import { markdown, metadataLine, metadataOnLine } from '../../src/engines/memory/markdown';
import type { EntryMetadata } from '../../src/engines/memory/metadata';
import { yaml } from '../../src/engines/memory/yaml';
import { line, runs, soup } from './runs';

const metadata: EntryMetadata = {
  type: 'user',
  source: 's',
  created: '2026-01-01',
  confidence: 'high',
  expires: 'never',
};
const adding = (content: string) => ({ content, metadata, hasOwnMetadata: false, now: 0 });

test('metadata is read back, and its source cannot end the comment', () => {
  const property = fc.property(soup(['-->', ', expires: 2000-01-01', '}']), (source) => {
    const written = metadataLine({ ...metadata, source });
    expect([metadataOnLine(written), written.split('-->').length]).toEqual([{ ...metadata, source }, 2]);
  });
  fc.assert(property, runs(300));
});

test('a new Markdown entry leaves all that the file held, and a second write changes nothing', () => {
  const file = soup(['\n', '\n## a\n', '\n# b\n', '\n```\n', '- c']).map((text) => `${text}\n`);
  const property = fc.property(file, line, (before, words) => {
    const addition = adding(`## New\nSay ${words}`);
    const after = markdown.merge(before, addition);
    expect([after.startsWith(before), after.endsWith(`Say ${words}\n`)]).toEqual([true, true]);
    expect(markdown.merge(after, addition)).toBe(after);
  });
  fc.assert(property, runs(500));
});

test('merged YAML holds the values of both', () => {
  const map = fc.dictionary(
    fc.constantFrom('a', 'b', 'c d', '1'),
    soup().map((text) => `a${text}z`),
    { minKeys: 1, noNullPrototype: true },
  );
  const property = fc.property(map, map, (before, added) => {
    expect(parse(yaml.merge(stringify(before), adding(stringify(added))))).toEqual({ ...before, ...added });
  });
  fc.assert(property, runs(200));
});
