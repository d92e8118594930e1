import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import type { SessionInput } from '../../../src/core/session-input';
import { hooked, noticesOf, project, read } from '../../agent/pipeline/support';
import { agent, cast, failed, resultsOf, ROOT } from '../../agent/subagents/cast';
import { bash, call, rounds, type Script } from '../../support/rig/script';
import { useRuntime } from '../../support/runtime';
import { scratch, until } from '../../support/scratch';
import { runAsCaller } from './caller';
import { githubToken, madeUp } from './samples';

const runtime = useRuntime();

const [TOKEN, OTHER, PASSWORD] = [madeUp('token'), madeUp('other'), 'purple-otter-sings'];
const SHAPED = githubToken('shaped');
const env = { DEPLOY_TOKEN: TOKEN, OTHER_SECRET: OTHER, GREETING: 'hello' };
const FILES = { '.gitignore': '.env\n', '.env': `PORT=3000\nDB_PASSWORD=${PASSWORD}\n` };
const SHOW = bash('echo "${#DEPLOY_TOKEN} $GREETING"; env | grep -c OTHER_; true');

function repository(files: object) {
  const repo = scratch({ ...FILES, ...files });
  const git =
    'git init -q && git config user.name A && git config user.email a@b.c && git add . && git commit -qm Start';
  execFileSync('sh', ['-c', git], { cwd: repo.dir, env: runtime.rig.env });
  return repo;
}

/** Through the command line. */
async function run(files: object, script: Script, ...args: string[]) {
  const repo = repository(files);
  runtime.rig.model.play(script);
  const ended = await runtime.rig.longhaul(args, { cwd: repo.dir, env }).ended;
  return { ...ended, repo, model: runtime.rig.model };
}

/** Through the client. */
async function work(files: object, script: Script, input: Partial<SessionInput>, more = {}) {
  const repo = repository(files);
  runtime.rig.model.play(script);
  const ended = await runAsCaller(runtime.rig, { ...env, ...more }, { cwd: repo.dir, ...input });
  return { ...ended, repo, model: runtime.rig.model };
}

/** The files of the store and of history that hold a secret, and the requests that did. */
function leaks(...more: string[]) {
  const secrets = [TOKEN, OTHER, PASSWORD, SHAPED, ...more];
  const grep = ['-c', 'grep -rlF "$0" .longhaul temporal.db* || true', secrets.join('\n')];
  const files = execFileSync('sh', grep, { cwd: runtime.rig.dir }).toString().split('\n').filter(Boolean);
  const requests = JSON.stringify(runtime.rig.model.requests.map(({ body }) => body));
  return [...files, ...secrets.filter((secret) => requests.includes(secret))];
}

afterEach(() => runtime.rig.configure({}));

test('no secret reaches a request, history or the store, and programs still read their .env', async () => {
  const [later, issued] = ['orange-heron-dances', 'Zq8vN2xLp0Rw7TkY'];
  const script = rounds(
    [bash('env; cat .env; . ./.env; echo "length ${#DB_PASSWORD}"')],
    [read('.env'), call('Grep', { pattern: 'PASSWORD', path: '.env', output_mode: 'content' })],
    [
      bash(
        'mkdir web; printf "A_TOKEN=%s-%s\\n" orange heron-dances >web/.env.local; cut -d= -f2 web/.env.local; sleep 1.5',
      ),
    ],
    [call('Edit', { file_path: '.env', old_string: 'PORT=3000', new_string: 'PORT=4000' })],
    [bash('cat .env', { run_in_background: true })],
    [bash('echo "[redacted DB_PASSWORD]" >copy')],
    [bash('export API_TOKEN=$(printf %s%s Zq8vN2xL p0Rw7TkY); echo $API_TOKEN >issued.log')],
    [read('issued.log')],
  );
  const files = hooked({ UserPromptSubmit: 'cat .env; echo $DEPLOY_TOKEN' }, {}, { 'CLAUDE.md': 'See @.env' }).files;
  const prompt = `Use ${TOKEN}, ${PASSWORD} and ${SHAPED}.`;
  const { code, stdout, stderr, repo, model } = await run(
    { ...files, '.gitignore': '.env\n*.log\n' },
    script,
    'run',
    prompt,
    '--trust',
    '--allowedTools',
    'Bash,Edit',
  );

  expect(code).toBe(0);
  expect(model.requests[0].shown).toContain(
    'Use [redacted DEPLOY_TOKEN], [redacted DB_PASSWORD] and [redacted GITHUB_TOKEN].',
  );
  expect(model.resultOf(0).text).toMatch(
    /GREETING=hello[^]*PORT=3000\nDB_PASSWORD=\[redacted DB_PASSWORD\]\nlength 18/,
  );
  expect(model.resultOf(0).text).not.toContain('DEPLOY_TOKEN');
  expect(model.resultOf(2).text).toBe('[redacted A_TOKEN]');
  expect(model.resultOf(5)).toEqual(failed('only stands for a secret'));
  expect(repo.read('.env')).toBe(FILES['.env'].replace('3000', '4000'));
  expect(stdout + stderr).toContain('in place of a secret in your message');
  expect(model.resultOf(7).text).toContain('[redacted API_TOKEN]');
  expect(leaks(later, issued)).toEqual([]);
});

test('a message is masked before it enters history', async () => {
  const session = await runtime.start(rounds(), { files: FILES, idleTimeout: '1h' });
  await until('the first answer', () => session.events.some(({ type }) => type === 'answer'));
  await runtime.rig.longhaul(['send', session.id, `It is ${PASSWORD} or ${TOKEN}.`], { env }).ended;
  await until('the message', () => session.model.requests.length > 1);

  expect(session.model.requests[1].shown).toContain('It is [redacted DB_PASSWORD] or [redacted DEPLOY_TOKEN].');
  expect(leaks()).toEqual([]);
});

test("commands get Longhaul's own passEnv but not an untrusted project's, and a failure says what was withheld", async () => {
  runtime.rig.configure({ passEnv: ['OWN_TOKEN'] });
  const files = { ...project({ passEnv: ['DEPLOY_*'] }), 'check.sh': 'test -n "$DEPLOY_TOKEN"' };
  const script = rounds(
    [bash('false')],
    [bash('exit 2')],
    [bash('test -n "$DEPLOY_TOKEN"')],
    [bash('echo "${#DEPLOY_TOKEN} ${#OWN_TOKEN}"')],
  );

  const session = await work(files, script, { verify: 'sh check.sh', verifyAttempts: 1 }, { OWN_TOKEN: madeUp('own') });

  const { model, result } = session;
  // Of the failures that give no sign of their cause, only the first names them, and every check does.
  expect(model.resultOf(0)).toEqual(failed('In case it matters: DEPLOY_TOKEN, OTHER_SECRET are secrets'));
  expect(model.resultOf(1).text).toBe('[Exit code 2]');
  expect(result).toMatchObject({
    reason: 'verification_failed',
    result: expect.stringMatching(/DEPLOY_TOKEN.*--pass-env/),
  });
  expect(model.resultOf(2).text).toContain('--pass-env DEPLOY_TOKEN');
  expect(model.resultOf(3).text).toMatch(/^0 24/);
  expect(noticesOf(session)).toContain('--pass-env DEPLOY_TOKEN');
  expect(noticesOf(session)).toContain('ignored until the workspace is trusted');
});

test('--pass-env reaches subagents, the check and a resume, and the value is still masked', async () => {
  const script = cast({ [ROOT]: rounds([agent('Look.')], [bash('echo $DEPLOY_TOKEN')]), 'Look.': rounds([SHOW]) });
  const flags = ['--pass-env', 'DEPLOY_TOKEN', '--verify', 'test -n "$DEPLOY_TOKEN"', '--session-id', 'passing'];
  const { code, model, repo } = await run({}, script, 'run', ROOT, ...flags, '--allowedTools', 'Bash');

  expect(code).toBe(0);
  expect(resultsOf(model, 'Look.')[0].text).toBe('24 hello\n0');
  expect(resultsOf(model, ROOT)[1].text).toBe('[redacted DEPLOY_TOKEN]');
  model.play(rounds());
  expect(
    await runtime.rig.longhaul(['run', 'Again.', '--resume', 'passing'], { cwd: repo.dir, env }).ended,
  ).toMatchObject({ code: 0 });
  expect(leaks()).toEqual([]);
});

test('hooks and MCP servers get secrets, and commands those that a hook exports or a trusted project passes', async () => {
  const exported = madeUp('exported');
  const SessionStart = `echo \${#DEPLOY_TOKEN} >seen; printf 'export A=1\\nexport VAULT_TOKEN=%s%s\\n' ${exported.slice(0, 9)} ${exported.slice(9)} >>"$CLAUDE_ENV_FILE"`;
  const server = { command: 'sh', args: ['-c', 'echo ${#0} >served', '${DEPLOY_TOKEN}'], alwaysLoad: true };
  const { files } = hooked(
    { SessionStart },
    { passEnv: ['OTHER_*'] },
    { '.mcp.json': JSON.stringify({ mcpServers: { server } }) },
  );
  const { repo, model } = await work(
    files,
    rounds([bash('echo $A ${#OTHER_SECRET} ${#VAULT_TOKEN} $VAULT_TOKEN; env | grep -c DEPLOY_; true')]),
    { trust: true },
  );

  expect([repo.read('seen'), repo.read('served')]).toEqual(['24\n', '24\n']);
  expect(model.resultOf(0).text).toBe('1 24 24 [redacted VAULT_TOKEN]\n0');
  expect(leaks(exported)).toEqual([]);
});

test("a batch's set-up, items and checks get passEnv and env, and its result, report and commits hold no secret", async () => {
  const job = {
    items: ['good', 'bad'],
    prompt: `Do {{item}} with ${PASSWORD}.`,
    passEnv: ['DEPLOY_TOKEN'],
    setup: 'test -n "$DEPLOY_TOKEN" && test "$APP_DB" = scratch',
    verify:
      'echo "token $DEPLOY_TOKEN"; test -n "$DEPLOY_TOKEN" && test -z "${OTHER_SECRET}" && test "$APP_DB" = scratch && test {{item}} = good',
    verifyAttempts: 1,
    allowedTools: ['Bash'],
    branch: 'work',
  };
  const script: Script = (asked) =>
    rounds([bash(asked.shown.includes('Do good') ? 'echo ${#DEPLOY_TOKEN} $APP_DB >good' : 'echo $DEPLOY_TOKEN >bad')])(
      asked,
    );
  const repo = repository({ 'job.json': JSON.stringify(job), ...project({ env: { APP_DB: 'scratch' } }) });
  const longhaul = (...args: string[]) => runtime.rig.longhaul(args, { cwd: repo.dir, env }).ended;
  runtime.rig.model.play(script);
  await longhaul('trust');
  const { stdout } = await longhaul('batch', 'job.json', '--batch-id', 'b', '--output-format', 'json');
  const report = fs.readFileSync((await runtime.rig.longhaul(['report', 'b']).ended).stdout.trim(), 'utf8');
  const git = (...args: string[]) => execFileSync('git', args, { cwd: repo.dir }).toString();

  expect(JSON.parse(stdout).counts).toMatchObject({ merged: 1, failed: 1 });
  expect(git('show', 'work:good')).toBe('24 scratch\n');
  expect(git('log', '-1', 'work')).toContain('Do good with [redacted DB_PASSWORD]');
  expect(report).toMatch(/token \[redacted DEPLOY_TOKEN\][^]*--pass-env OTHER_SECRET/);
  expect(report).toContain('+[redacted DEPLOY_TOKEN]');
  expect(stdout).not.toContain(TOKEN);
  expect(leaks()).toEqual([]);
});

test("the settings' env reaches commands, subagents, the check, hooks and servers, and its secret is only masked", async () => {
  const APP_TOKEN = madeUp('settings');
  const asked = `${ROOT} [redacted APP_TOKEN]`;
  const shown = 'echo $APP_DB ${#APP_TOKEN}';
  const server = { command: 'sh', args: ['-c', 'echo $APP_DB $0 >served', '${APP_DB}'], alwaysLoad: true };
  const { files } = hooked(
    { SessionStart: `${shown} >seen` },
    { env: { APP_DB: 'scratch', APP_TOKEN, GREETING: 'over' } },
    { '.mcp.json': JSON.stringify({ mcpServers: { server } }) },
  );
  const script = cast({
    [asked]: rounds([agent('Look.')], [bash('echo $GREETING $APP_TOKEN')]),
    'Look.': rounds([bash(shown)]),
  });
  const flags = ['--trust', '--verify', 'test "$APP_DB" = scratch', '--allowedTools', 'Bash'];
  const { code, repo, model } = await run(
    { ...files, '.gitignore': '.env\n.claude\n' },
    script,
    'run',
    `${ROOT} ${APP_TOKEN}`,
    ...flags,
  );

  expect(code).toBe(0);
  expect([repo.read('seen'), repo.read('served')]).toEqual(['scratch 24\n', 'scratch scratch\n']);
  expect(resultsOf(model, 'Look.')[0].text).toBe('scratch 24');
  expect(resultsOf(model, asked)[1].text).toBe('over [redacted APP_TOKEN]');
  expect(leaks(APP_TOKEN)).toEqual([]);
});
