import { execFileSync } from 'node:child_process';
import { read } from '../../agent/governance/support';
import { failed, resultsIn } from '../../agent/subagents/cast';
import { call, rounds } from '../../support/rig/script';
import { useRuntime } from '../../support/runtime';
import { scratch, until } from '../../support/scratch';
import { skillFile } from './support';

const runtime = useRuntime();

const TOKEN = 'correct-horse-battery';
const env = { BLOG_TOKEN: TOKEN };
const files = {
  ...skillFile('publish', 'STEPS', { metadata: { blog: { requires: { env: ['BLOG_TOKEN'] } } } }),
  '.env': `BLOG_TOKEN=${TOKEN}\nDEBUG=0\n`,
};

const storedWith = (words: string) =>
  execFileSync('sh', ['-c', 'grep -rlF "$0" sessions || true', words], { cwd: runtime.rig.home }).toString();

async function run(more: object, script, ...args: string[]) {
  const repo = scratch({ ...files, ...more });
  runtime.rig.model.play(script);
  await runtime.rig.longhaul(args, { cwd: repo.dir, env }).ended;
  return { repo, last: runtime.rig.model.requests.at(-1) };
}

test('what instructions import is redacted', async () => {
  const more = { 'CLAUDE.md': 'See @.env', 'sub/CLAUDE.md': 'And @../.env', 'sub/a': '' };
  const { last } = await run(more, rounds([read('sub/a')]), 'run', 'Work.');

  expect(last.shown).toMatch(/See @.*redacted BLOG_TOKEN.*And @.*redacted BLOG_TOKEN/);
  expect(storedWith(TOKEN)).toBe('');
});

test('a skill cannot grant itself the secret that it declares', async () => {
  const { last } = await run({}, rounds([call('Skill', { skill: 'publish' })]), 'run', 'Work.', '--trust');

  expect(resultsIn(last).at(-1)).toEqual(failed('--pass-env BLOG_TOKEN'));
});

test("the output of a job's own commands is redacted", async () => {
  const job = {
    items: ['one'],
    prompt: 'Work.',
    isolation: 'none',
    passEnv: 'BLOG_TOKEN',
    setup: 'printf "%s-up %s" SET $BLOG_TOKEN',
  };
  await run({ 'job.json': JSON.stringify(job) }, rounds(), 'batch', 'job.json');

  expect(storedWith('SET-up [redacted BLOG_TOKEN]')).not.toBe('');
});

test('the diff of an edit that waits for approval is redacted', async () => {
  const edit = call('Edit', { file_path: '.env', old_string: 'DEBUG=0', new_string: 'DEBUG=2' });
  const ended = run({}, rounds([read('.env')], [edit]), 'run', 'Work.', '--approval-timeout', '1s');
  await until('the diff', () => storedWith('+DEBUG=2'));
  await ended;

  expect(storedWith(TOKEN)).toBe('');
});
