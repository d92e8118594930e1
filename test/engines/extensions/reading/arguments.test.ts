import { execFileSync } from 'node:child_process';
import { expand, inlineCommandsOf, splitArguments } from '../../../../src/engines/extensions/arguments';
import type { Skill } from '../../../../src/engines/extensions/definitions';
import { scratch } from '../../../support/scratch';

function pieces(body: string, args: string, folder = '/skills/one') {
  const skill: Skill = {
    name: 'one',
    description: '',
    body,
    file: `${folder}/SKILL.md`,
    folder,
    scope: 'user',
    isTrusted: true,
    argumentNames: ['title'],
    isForModel: true,
    isForUser: true,
    allowedTools: [],
    disallowedTools: [],
    requiredEnv: [],
  };
  return expand(skill, args, { projectRoot: '/app', sessionId: 'id' });
}

/** With each command run by bash. */
function rendered(...given: Parameters<typeof pieces>) {
  const cwd = scratch().dir;
  const run = (command: string, env: object) =>
    execFileSync('bash', ['--norc', '-c', command], { cwd, env: { PATH: process.env.PATH, ...env }, encoding: 'utf8' });
  return pieces(...given)
    .map((piece) => ('text' in piece ? piece.text : run(piece.command, piece.env)))
    .join('');
}

test.each([
  ['', []],
  [` a  "b c"\n'd e' `, ['a', 'b c', 'd e']],
  [`don't touch Ann's file`, ["don't", 'touch', "Ann's", 'file']],
  [`'tis Ann's`, ["'tis", "Ann's"]],
  [`--title="a \\"b\\"" "" c\\ d`, ['--title=a "b"', '', 'c d']],
  ['C:\\dir\\file "open \\', ['C:\\dir\\file', '"open', '\\']],
])('the arguments %j are the words %j', (text, words) => {
  expect(splitArguments(text)).toEqual(words);
});

test('every kind of placeholder is filled in', () => {
  const body = '$ARGUMENTS|$0|$ARGUMENTS[1]|$title|${CLAUDE_SKILL_DIR}|${CLAUDE_PROJECT_DIR}|${CLAUDE_SESSION_ID}';
  expect(rendered(body, '"a b" c')).toBe('"a b" c|a b|c|a b|/skills/one|/app|id');
});

test('arguments that the body does not use are appended', () => {
  expect(rendered('In ${CLAUDE_PROJECT_DIR}.', 'a b')).toBe('In /app.\n\nARGUMENTS: a b');
  expect(rendered('Go.', ' ')).toBe('Go.');
});

test('prices, other variables and positions without an argument stay as they are', () => {
  expect(rendered('$0: $1 $HOME $titles', 'a')).toBe('a: $1 $HOME $titles');
  expect(rendered('$0: $5, $1.50, $2,000, \\$1', 'a b c d e f g')).toBe('a: $5, $1.50, $2,000, $1');
  expect(rendered('$1 $2 $3 $4', 'a b c d e')).toBe('b c d e');
});

test('an argument is never expanded again, and never becomes a command', () => {
  const args = '$0 ${CLAUDE_SESSION_ID} $& !`date`';
  expect(pieces('$ARGUMENTS', args)).toEqual([{ text: args }]);
  expect(pieces('!$0', '`date`')).toEqual([{ text: '!`date`' }]);
});

test('a mark in prose or in a code span starts no command', () => {
  const text = 'Use `!` or `?`. Done!`x` 好!`y`';
  expect(pieces(text, '')).toEqual([{ text }]);
});

test.each(['$ARGUMENTS', '"$ARGUMENTS"', "'$ARGUMENTS'", '"$(printf %s $ARGUMENTS)"'])(
  'an argument reaches a command as it is through %s',
  (written) => {
    const args = `a  'b" $(echo c) \`echo d\`; echo e * \\`;
    expect(rendered(`<!\`printf %s ${written}\`>`, args)).toBe(`<${args}>`);
  },
);

test('a missing argument is no word at all, or else its default', () => {
  expect(rendered('!`printf "<%s>" a $ARGUMENTS ${ARGUMENTS:-main} ${1:-next}`', '')).toBe('<a><main><next>');
  expect(rendered('!`printf "<%s>" ${ARGUMENTS:-main} ${1:-next}`', 'a b')).toBe('<a b><b>');
});

test("a backslash keeps awk's own fields", () => {
  expect(rendered("!`echo $0 y | awk '{ printf \\$1 }'`", 'x z')).toBe('x');
});

test('the skill folder is written into a command, so that a rule can match it', () => {
  const body = '!`sh ${CLAUDE_SKILL_DIR}/run.sh`';
  const only = (command: string) => [{ command, env: {}, written: command }];
  expect(pieces(body, '')).toEqual(only('sh /skills/one/run.sh'));
  expect(pieces(body, '', '/my skills')).toEqual(only('sh "/my skills"/run.sh'));
});

test.each(["/Ann's skills", '/a"$(echo b)'])('the folder %s survives any quotes', (folder) => {
  const body = '!`printf "<%s>" ${CLAUDE_SKILL_DIR} "${CLAUDE_SKILL_DIR}" \'${CLAUDE_SKILL_DIR}\'`';
  expect(rendered(body, '', folder)).toBe(`<${folder}>`.repeat(3));
});

test('a placeholder in arithmetic is refused', () => {
  expect(() => pieces('!`echo $(($0 + 1))`', '1')).toThrow(/arithmetic/);
});

test('a block of commands is run, with a word for each argument and none of them as code', () => {
  const body =
    'Before\n  ```!\n  cd /\n  printf "[%s]" $ARGUMENTS\n  ```\nthen !`echo -n "$ARGUMENTS"`\n```sh\nkept\n```';
  const args = '"a b" --c $(id)';

  expect(rendered(body, args)).toBe(`Before\n  [a b][--c][$(id)]\nthen ${args}\n\`\`\`sh\nkept\n\`\`\``);
  expect(inlineCommandsOf(body)).toEqual([expect.stringContaining('printf'), 'echo -n "$ARGUMENTS"']);
});

test('a command that is left to the model comes with its folder and its arguments', () => {
  expect(pieces('!`${CLAUDE_SKILL_DIR}/setup $0 $1`', `--b "Ann's; file"`)).toMatchObject([
    { written: `LONGHAUL_ARGUMENT_1='Ann'\\''s; file'; /skills/one/setup "--b" "\${LONGHAUL_ARGUMENT_1}"` },
  ]);
});
