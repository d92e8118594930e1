import fc from 'fast-check';
import { loadShellParser, type ShellParser } from '../../../src/platform/shell/parser';
import { proveReadOnly } from '../../../src/platform/shell/read-only';
import { literalValues, type ParsedScript } from '../../../src/platform/shell/script';
import { composed, HIDING_CONTEXTS, PLAIN_CONTEXTS, SEED, TREACHEROUS_CONTEXTS } from './compositions';

const RUNS = { seed: SEED, numRuns: 400 };
const ALL_CONTEXTS = [...HIDING_CONTEXTS, ...TREACHEROUS_CONTEXTS];
const TOUCHES = ['touch m', `t'ou'ch "m"`, 'to\\uch m', 'command touch m', 'nice -n 1 touch m', 'touch 2>&1 m'];
const WRITES = [...TOUCHES, 'echo a > m', 'sort -o m a', 'uniq a m', 'find . -fprint m', 'git branch m'];

let parser: ShellParser;
beforeAll(async () => {
  parser = await loadShellParser();
});

const touches = ({ commands }: ParsedScript) =>
  commands.some(({ words }) => literalValues(words)?.join(' ') === 'touch m');

test('a hidden command is found, however it is nested', () => {
  const property = fc.property(composed(TOUCHES, HIDING_CONTEXTS), (command) => {
    expect(touches(parser.parse(command))).toBe(true);
  });
  fc.assert(property, RUNS);
});

test('where the grammar misses a command, the script has a doubt', () => {
  const property = fc.property(composed([...TOUCHES, '\\touch m', 'tou\\\nch m'], ALL_CONTEXTS), (command) => {
    const script = parser.parse(command);
    expect(touches(script) || script.ambiguities.length > 0).toBe(true);
  });
  fc.assert(property, RUNS);
});

test('no composition that holds a writing command is proved read-only', () => {
  const commands = fc.oneof(composed(WRITES, PLAIN_CONTEXTS), composed(WRITES, ALL_CONTEXTS));
  const property = fc.property(commands, (command) => {
    expect(proveReadOnly(parser.parse(command))).toBeUndefined();
  });
  fc.assert(property, RUNS);
});

test('a plain composition of a reading command is proved, and keeps its path', () => {
  const property = fc.property(composed(['cat ../a', 'wc -l <../a'], PLAIN_CONTEXTS), (command) => {
    expect(proveReadOnly(parser.parse(command))?.paths).toEqual(['../a']);
  });
  fc.assert(property, RUNS);
});

test('no text makes the parser or the proof throw', () => {
  const unit = fc.constantFrom(...'a \n\\\'"`$(){}[]<>|&;#=*\0\ud83d'.split(''), '<<E', 'eval ', 'cd ', 'git ');
  const property = fc.property(fc.string({ unit, maxLength: 30, size: 'max' }), (command) => {
    expect(() => proveReadOnly(parser.parse(command))).not.toThrow();
  });
  fc.assert(property, RUNS);
});
