import { spawnSync } from 'node:child_process';
import { type CheckContext, startupFailureOf } from '../../../src/engines/checks/startup-failure';
import { scratch } from '../../support/scratch';

const FILES = {
  'package.json': '{"scripts": {"lint": "eslintt .", "gone": "node gone.js"}}',
  Makefile: 'all: absent.o\n',
  'plain.sh': 'true\n',
  'fails.js': "console.log('sh: 1: frob: not found'); process.exit(1);",
  'needs.js': "require('./later');",
};

function failureOf(script: string, job: Partial<CheckContext> = {}) {
  const cwd = scratch(FILES).dir;
  const { status, stdout: log } = spawnSync('bash', ['-c', 'exec 2>&1; eval "$1"', 'bash', script], {
    cwd,
    encoding: 'utf8',
  });
  const run = { code: status, failure: status === 0 ? undefined : `exited with code ${status}`, log };
  return startupFailureOf(run, { script, cwd, task: 'Do the work.', mayEdit: () => false, ...job });
}

test.each([
  ['nodee a.js', 'program nodee was not found', true],
  ['nodee a.js | tail', 'program nodee', true],
  ['! gerp x plain.sh', 'program gerp', true],
  ['nodee a.js || true', 'program nodee', true],
  ['./absent.sh', 'program ./absent.sh', true],
  ['if true; then', 'not valid shell', true],
  ['echo "a', 'not valid shell', true],
  ['./plain.sh', './plain.sh is not executable', false],
  ['npm run lint', 'program eslintt', false],
  ['npm run tset', 'script tset', false],
  ['npm run gone', 'file gone.js', false],
  ['make tset', 'target tset', false],
  ['node absent.js', 'file absent.js', false],
  ['node --test absent.js', 'file absent.js', false],
  ['sh absent.sh', 'file absent.sh', false],
  ['bash absent.sh', 'file absent.sh', false],
  ['python3 absent.py', 'file absent.py', false],
  ['python3 -m absent', 'module absent', false],
  ['exit 127', 'exited with code 127', false],
])('`%s` cannot run', (script, why, isInCommand) => {
  expect(failureOf(script)).toEqual({ why: expect.stringContaining(why), isInCommand });
});

test.each(['true', 'false', 'node fails.js', 'node needs.js', 'make', 'nodee -v || node -v', 'grep x absent.txt'])(
  '`%s` can',
  (script) => {
    expect(failureOf(script)).toBeUndefined();
  },
);

test.each([
  ['node bin/tool.js', { task: 'Write tool.js.' }],
  ['./absent.sh', { mayEdit: (file) => file === 'absent.sh' }],
  ['npm run typecheck', { task: 'Add a typecheck script.' }],
  ['npm run tset', { mayEdit: (file) => file === 'package.json' }],
  ['frob --version', { task: 'Install frob' }],
])('`%s` may be what the job is to make', (script, job) => {
  expect([failureOf(script, job), failureOf(script) !== undefined]).toEqual([undefined, true]);
});
