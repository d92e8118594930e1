import { loadShellParser, type ShellParser } from '../../../src/platform/shell/parser';
import { MAX_COMMAND_CHARS, MAX_TREE_DEPTH, MAX_WRAPPER_DEPTH, type Word } from '../../../src/platform/shell/script';

let parser: ShellParser;
beforeAll(async () => {
  parser = await loadShellParser();
});

const show = (word: Word) => (word.kind === 'computed' ? '?' : word.value);
const reasons = (command: string) => parser.parse(command).ambiguities.map(({ reason }) => reason);

describe('commands', () => {
  test.each<[string, string[]]>([
    ['', []],
    ['a; b && c || d | e & f\ng', ['a', 'b', 'c', 'd', 'e', 'f', 'g']],
    ['echo "a && touch m" # ; b', ['echo a && touch m']],
    ['a $(b `c`) <(d)', ['c', 'b ?', 'd', 'a ? ?']],
    ['if a; then b; else (c); fi', ['a', 'b', 'c']],
    ['for x in $(a); do b "$x"; done', ['a', 'b ?']],
    ['case $(a) in x) b;; *) c;; esac', ['a', 'b', 'c']],
    ['f() { a; }', ['a']],
    ['a "${x:-$(b)}" ${y%.ts} ${#z}', ['b', 'a ? ? ?']],
    ['export A=$(a) B=1', ['a', 'export ? B=1']],
    ['[ -f "$x" ] && [[ a == b* ]]', ['[ -f ? ]', '[[ a == b* ]]']],
    ['a $((1 + 2))', ['a ?']],
    ['a <<E\nx $(b) $y\nE\nc', ['a', 'b', 'c']],
    ["a <<'E' | b\n  $(c)\nE", ['a', 'b']],
    [`git commit -m "$(cat <<'EOF'\nFix \`a\` (again)\n\nMore.\nEOF\n)"`, ['cat', 'git commit -m ?']],
    ['a \\\n  b', ['a b']],
    ['a && b >f c 2>&1 d', ['a', 'b c d']],
    ['a <<E b\nx\nE', ['a b']],
    ['timeout -k 1 5 nice -n 3 a', ['timeout -k 1 5 nice -n 3 a', 'nice -n 3 a', 'a']],
    ['sudo -u x /usr/bin/env A=1 a', ['sudo -u x /usr/bin/env A=1 a', '/usr/bin/env A=1 a', 'a']],
    ['command -v a', ['command -v a']],
    ['xargs -n1 a', ['xargs -n1 a', 'a ?']],
    ['xargs -I% a % b', ['xargs -I% a % b', 'a ? b']],
    ["bash -euo pipefail -c 'a | b'", ['bash -euo pipefail -c a | b', 'a', 'b']],
    ['bash build.sh', ['bash build.sh']],
    ["eval a '; b'", ['eval a ; b', 'a', 'b']],
    ['trap a EXIT', ['trap a EXIT', 'a']],
    ['find . -exec a {} \\; -execdir b {} +', ['find . -exec a {} ; -execdir b {} +', 'a ?', 'b ?']],
  ])('%j runs %j', (command, expected) => {
    const { commands, ambiguities } = parser.parse(command);
    expect(commands.map(({ words }) => words.map(show).join(' '))).toEqual(expected);
    expect(ambiguities).toEqual([]);
  });

  test('assignments stay with their command and pass through wrappers', () => {
    const { commands } = parser.parse('A=1 env B=2 a');
    const assigned = commands.map(({ assignments }) => assignments.map(({ name, value }) => `${name}=${show(value)}`));
    expect(assigned).toEqual([['A=1'], ['A=1', 'B=2']]);
  });

  test.each([
    ['timeout 5 a', true],
    ['xargs a', true],
    ['xargs -n1 a', false],
    ['sudo a', false],
    ['./timeout 5 a', false],
    ['nice', false],
  ])('whether %j is a transparent wrapper is %j', (command, expected) => {
    expect(parser.parse(command).commands[0]?.isTransparent).toBe(expected);
  });
});

test.each<[string, Partial<Word>]>([
  [`t'o'"u"ch`, { kind: 'literal', value: 'touch' }],
  [String.raw`'it'\''s'`, { kind: 'literal', value: "it's" }],
  [String.raw`a\ \*`, { kind: 'literal', value: 'a *' }],
  [String.raw`"\$a \b \" é😀 x$"`, { kind: 'literal', value: '$a \\b " é😀 x$' }],
  [String.raw`$'a\tb'`, { kind: 'literal', value: 'a\tb' }],
  ['HEAD~1@{2}', { kind: 'literal', value: 'HEAD~1@{2}' }],
  ['"s*"/[ab]*.ts', { kind: 'glob', prefix: 's*/' }],
  ['"$a"', { kind: 'computed', splits: false }],
  ['~/a', { kind: 'computed', splits: false }],
  [String.raw`$'\x61'`, { kind: 'computed', splits: false }],
  ['$a', { kind: 'computed', splits: true }],
  ['"$@"', { kind: 'computed', splits: true }],
  ['{a,b}', { kind: 'computed', splits: true }],
])('the word %s is %j', (source, expected) => {
  const { commands, ambiguities } = parser.parse(`echo ${source}`);
  expect(commands[0]?.words.slice(1)).toMatchObject([{ source, ...expected }]);
  expect(ambiguities).toEqual([]);
});

test.each([
  ['a <b >c >>d &>e >|f', ['read b', 'write c', 'write d', 'write e', 'write f']],
  ['a 2>&1 >&- >&b >&$c', ['descriptor 1', 'descriptor -', 'write b', 'write ?']],
  ['a <<<b', ['text b']],
  ['a <<E >b\nx\nE', ['text E', 'write b']],
  ['echo $(<a); sh -c "b >c"', ['read a', 'write c']],
])('%j has the redirects %j', (command, expected) => {
  const { redirects } = parser.parse(command);
  expect(redirects.map(({ direction, target }) => `${direction} ${show(target)}`)).toEqual(expected);
});

test.each([
  ['cd x && cd y && a', ['x/y']],
  ['cd x && b 2>&1 | a', ['x']],
  ['cd x; a', ['.', 'x']],
  ['cd x && b || a', ['.', 'x']],
  ['b || cd x && a', ['.', 'x']],
  ['! cd x && a', ['.', 'x']],
  ['(cd x && b) && a', ['.', 'x']],
  ['cd x && cd .. && a', ['x/..', '.']],
  ['cd "$x" && a', undefined],
  ['pushd x && a', undefined],
  ['env -C x a', undefined],
  ['while b; do a; cd x; done', undefined],
  ['f() { a; }; cd x; f', undefined],
])('in %j, `a` may run in %j', (command, expected) => {
  const found = parser.parse(command).commands.filter(({ words }) => words[0]?.source === 'a');
  expect(found.map(({ folders }) => folders)).toEqual([expected]);
});

describe('doubts', () => {
  test.each(['echo "a', 'a &&', 'if a; then b', 'sh -c "a |"'])('%j is a syntax error', (command) => {
    expect(reasons(command)).toContain('syntax-error');
  });

  test.each([
    '$a m',
    '$(echo touch) m',
    'tou*h m',
    't{ouch,m}',
    'eval "$a"',
    'sh -c "$a"',
    'echo a | sh',
    'source /dev/stdin',
    'zsh -c a',
    'env -S "touch m"',
    'timeout $t a',
    'xargs -I% sh -c %',
    'xargs env',
    'find . $a',
    'find . -exec {} \\;',
  ])('%j runs a computed command', (command) => {
    expect(reasons(command)).toContain('computed-command');
  });

  test.each([
    'echo $((x))',
    '((x))',
    'echo ${a[x]}',
    'echo ${a:x}',
    'echo ${!x}',
    'echo ${x@P}',
    '[[ $x -eq 1 ]]',
    '[ $x ]',
    "test -v 'a[$(touch m)]'",
    "printf -v 'a[$(touch m)]' x",
    "read 'a[$(touch m)]'",
    'declare -i x',
    'let x',
    "a >&'$(touch m)'",
    "PS4='$(touch m)'",
    'alias a=touch',
  ])('%j evaluates data as code', (command) => {
    expect(reasons(command)).toContain('evaluated-data');
  });

  test.each([
    'tou\\\nch m',
    'a\n\\touch m',
    'a | b | c\ntouch >f m',
    'a\rb',
    'a \\ #; touch m',
    'a "b"\\c',
    'a `b \\`touch m\\``',
    'a `b` `touch m`',
    'a ${x:-`touch m`}',
    'a ${x#$(touch m)}',
    `a "\${x:-'$(touch m)'}"`,
    'a "$\\\n(touch m)"',
    'a <<E\n`touch m`\nE',
    'a <<E\n  $(touch m)\nE',
    "a <<E\n E\nb '\nE\ntouch m\n'",
    '[ a > m ]',
    'a 0<b',
    'a {fd}>b',
    'a -n5>b',
    'a - <<E\nb\nE',
    'time { touch m; }',
    'coproc touch m',
  ])('%j is not trusted, since bash reads it differently from the grammar', (command) => {
    expect(reasons(command)).toContain('ambiguous-syntax');
  });

  test('a command over a limit is doubted instead of being cut short in silence', () => {
    expect(reasons('a'.repeat(MAX_COMMAND_CHARS + 1))).toEqual(['too-long']);
    expect(reasons('a|'.repeat(MAX_COMMAND_CHARS / 2))).toEqual(['too-intricate']);
    expect(reasons(`${'a $('.repeat(MAX_TREE_DEPTH)}a${')'.repeat(MAX_TREE_DEPTH)}`)).toEqual(['too-deep']);
    expect(reasons(`${'eval '.repeat(MAX_WRAPPER_DEPTH)}a`)).toEqual([]);
    expect(reasons(`${'eval '.repeat(MAX_WRAPPER_DEPTH + 1)}a`)).toEqual(['too-wrapped']);
  });
});
