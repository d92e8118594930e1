import { loadShellParser, type ShellParser } from '../../../src/platform/shell/parser';
import { proveReadOnly } from '../../../src/platform/shell/read-only';
import { READING } from './examples';

let parser: ShellParser;
beforeAll(async () => {
  parser = await loadShellParser();
});

const prove = (command: string) => proveReadOnly(parser.parse(command));

test.each(READING)('%j reads only %j', (command, paths) => {
  expect(prove(command)?.paths).toEqual(paths);
});

test.each([
  ['cat /outside/a', '/outside/a'],
  ['cat >/dev/null ../a', '../a'],
  ['wc </outside/a', '/outside/a'],
  ['ls /*', '/'],
  ['echo ../*', '..'],
  ['cd /outside && ls', '/outside'],
  ['cd src || cat ../a', '../a'],
  ['grep --file=../a b', '../a'],
  ['grep -e a ../b', '../b'],
  ['grep ../* a', '..'],
  ['git -C .. -C other status', '../other'],
  ['git diff --no-index ../a b', '../a'],
  ['[ a -nt ../b ]', '../b'],
])('%j owns up to reading %j', (command, path) => {
  expect(prove(command)?.paths).toContain(path);
});

test('a proof says whether the command changes directory', () => {
  expect(prove('cd src && ls')?.changesDirectory).toBe(true);
  expect(prove('git -C src status')?.changesDirectory).toBe(false);
});

describe.each(
  Object.entries({
    'it writes': [
      'touch m',
      'ls > m',
      'ls >& m',
      '> m',
      '[ a > m ]',
      'nohup ls',
      'time -o m ls',
      'sort -ro m a',
      'sort a --out=m',
      'sort >/dev/null -o m',
      'uniq a m',
      'uniq a -c',
      'find . -delete',
      'find . -fprint m',
      'sed -i p a',
      'sed -n p a -i',
      "sed -n 'w m' a",
      "sed -n '1p;w m' a",
      'file -C',
      'date -s now',
      'date 0101',
      'git diff --output=m',
      'git log --grep --output=m',
      'git branch m',
      'git branch --list -D m',
      'git tag m',
      'git stash',
      'git stash list -- --output=m',
      'git remote remove m',
    ],
    'it runs another program': [
      './ls',
      '/bin/ls',
      'constructor',
      'sudo ls',
      'xargs cat',
      'sh -c ls',
      'echo "$(touch m)"',
      'find . -exec ls \\;',
      'rg --pre a b',
      'sort --compress-program=a',
      'sed -n 1e a',
      'git -c core.pager=a log',
      'git diff --ext-diff',
      'git grep -O a',
      'git log --format=%GS',
      "test -v 'a[$(touch m)]'",
    ],
    'it changes the shell': [
      'PATH=. ls',
      'PATH=.; ls',
      'time PATH=. ls',
      'for PATH in .; do ls; done',
      'echo "${PATH:=.}"',
      'printf -v PATH .',
      'printf %n PATH',
      'ls() { pwd; }',
      'ls &',
      'echo "$((1))"',
    ],
    'it uses the network': ['cat </dev/tcp/example.invalid/1', 'git fetch', 'git remote show origin'],
    'a glob may become an option': ['sort *', 'uniq a*', 'find *', 'rg a *', 'git diff *', 'sed -n p *', 'cat -*'],
    'what it reads is unknown': [
      'cat ~/a',
      'cat $a',
      'cat "$(pwd)"',
      'cat {a,/b}',
      'cat */../../a',
      'ls .*',
      'echo $(cat a)',
      'echo "$SECRET"',
      'jq -n env',
      'cd && ls',
      'cd - && ls',
      'grep -R a .',
      'grep /outside *',
      'head a -n /outside',
      'wc --files0-from=a',
    ],
  }),
)('when %s', (_, commands) => {
  test.each(commands)('%j is not proved', (command) => {
    expect(prove(command)).toBeUndefined();
  });
});
