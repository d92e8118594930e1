import { execFileSync } from 'node:child_process';
import { json } from 'node:stream/consumers';
import { claimKey } from '../../../src/platform/store/journal';
import { hooked, noticesOf, read } from '../../agent/pipeline/support';
import { agent, cast, failed, ok, requestsOf, resultsIn, resultsOf, ROOT } from '../../agent/subagents/cast';
import { bash, call, rounds, text, thinking, wait } from '../../support/rig/script';
import { latch, useRuntime } from '../../support/runtime';
import { scratch, until } from '../../support/scratch';
import { agentFile, homeWith, serve, skillFile, timesIn, toolsOf } from './support';

const runtime = useRuntime();

const load = (skill: string, args?: string) => call('Skill', { skill, args });
const TOUCHING = { 'allowed-tools': 'Bash(touch *)' };
const ONLY_SKILLS_ALLOW = { trust: true, allowedTools: [] };

/** A session that gets `message` while its first answer is on the way, once `meanwhile` has run. */
async function interjected(message: string, later, scenario, meanwhile = (_repo) => undefined) {
  const [asked, sent] = [latch(), latch()];
  const first = [wait(() => (asked.open(), sent.opened)), read('absent')];
  const script = cast({ [scenario.prompt ?? ROOT]: rounds(first, ...later) });
  const session = await runtime.start(script, scenario);
  await asked.opened;
  meanwhile(session.repo);
  await session.workflow.signal('message', { text: message });
  sent.open();
  await session.result();
  return session;
}

test('200 skills cost a first request under 5,000 tokens, and a body comes only when it is asked for', async () => {
  const description = '发布新版本时使用: when a release is due. '.repeat(20);
  const many = Array.from({ length: 200 }, (_, n) => skillFile(`skill-${n}`, `BODY-${n}: $ARGUMENTS`, { description }));
  const plain = await runtime.run(rounds());
  const [none] = plain.model.requests;
  const script = rounds([thinking('Hm.'), load('skill-199', 'v2')], [load('absent')]);
  const { model } = await runtime.run(script, { files: Object.assign({}, ...many) });

  const [first, second] = model.requests;
  expect((Buffer.byteLength(first.shown) - none.shown.length) / 4).toBeLessThan(5000);
  expect(first.shown).toMatch(/skill-0: 发布.*skill-199: 发布/);
  expect(first.shown).not.toContain('BODY-');
  expect(second.shown).toContain('BODY-199: v2');
  expect(second.body.tools.filter(({ name }) => name !== 'Skill')).toEqual(none.body.tools);
  expect(model.resultOf(1)).toEqual(failed('no skill named absent'));
});

describe('how long a skill lasts', () => {
  test("a skill's rules last for one user turn, and its body for as long as the cache after that", async () => {
    const [asked, sent] = [latch(), latch()];
    const files = skillFile('make', 'MAKE-STEPS', { 'allowed-tools': 'Bash(touch *)', 'disallowed-tools': 'Glob' });
    const glob = call('Glob', { pattern: '*' });
    const script = rounds(
      [bash('touch before')],
      [load('make'), bash('touch during'), glob],
      [wait(() => (asked.open(), sent.opened)), bash('touch late')],
      [glob],
      [bash('touch after')],
    );
    const { repo, model, workflow, result, id } = await runtime.start(script, { files, trust: true, allowedTools: [] });
    await asked.opened;
    await workflow.signal('message', { text: 'Something else.' });
    sent.open();
    await result();

    expect(['before', 'during', 'late', 'after'].filter(repo.exists)).toEqual(['during', 'late']);
    expect([model.resultOf(1, 2).isError, model.resultOf(3).isError]).toEqual([true, false]);
    expect(timesIn(model.requests.at(-1), 'MAKE-STEPS')).toBe(1);
    const resumed = await runtime.run(rounds(), { repo, resume: id });
    expect(timesIn(resumed.model.requests[0], 'MAKE-STEPS')).toBe(0);
  });

  test('a summary keeps the skill of the current user turn word for word, and drops that of an earlier one', async () => {
    const files = { ...skillFile('old', 'OLD-STEPS'), ...skillFile('new', 'NEW-STEPS') };
    const started = latch();
    const signals = [
      ['message', { text: '/new' }],
      ['compact', {}],
    ];
    const session = await runtime.start(
      async ({ purpose }) => {
        await started.opened;
        const signal = purpose === 'turn' && signals.shift();
        if (!signal) return [text('<summary>Gist.</summary>')];
        await session.workflow.signal(...signal);
        return [read('absent')];
      },
      { files, prompt: '/old' },
    );
    started.open();
    await session.result();

    const turns = session.model.requests.filter(({ purpose }) => purpose === 'turn');
    expect(turns.map((asked) => [timesIn(asked, 'OLD-STEPS'), timesIn(asked, 'NEW-STEPS')])).toEqual([
      [1, 0],
      [1, 1],
      [0, 1],
    ]);
  });

  test('it still has its rules when a session is resumed without a message', async () => {
    const scenario = { files: skillFile('make', 'STEPS', TOUCHING), prompt: '/make', ...ONLY_SKILLS_ALLOW };
    const { repo, id } = await runtime.run(() => [read('absent')], { ...scenario, maxTurns: 1 });
    const script = rounds([], [bash('touch resumed')]);
    await runtime.run(script, { repo, resume: id, prompt: undefined, allowedTools: [] });

    expect(repo.exists('resumed')).toBe(true);
  });

  test('it goes back with a rewind: the one of that turn holds again, and a later one does not', async () => {
    const files = {
      ...skillFile('early', 'EARLY-STEPS', { 'disallowed-tools': 'Glob' }),
      ...skillFile('late', 'LATE-STEPS', TOUCHING),
    };
    const { repo, id } = await interjected('/late', [], { files, prompt: '/early', ...ONLY_SKILLS_ALLOW });
    await runtime.rig.longhaul(['rewind', id, '--yes', '--to', '1']).ended;
    const script = rounds([], [call('Glob', { pattern: '*' }), bash('touch m')]);
    const { model } = await runtime.run(script, { repo, resume: id, prompt: undefined, allowedTools: [] });

    const last = model.requests.at(-1);
    expect([timesIn(last, 'EARLY-STEPS'), timesIn(last, 'LATE-STEPS')]).toEqual([1, 0]);
    expect(resultsIn(last).slice(1)).toEqual([failed('denied'), failed('denied')]);
  });

  test('a file that is changed during a session gives it no new right', async () => {
    const hooks = { Stop: [{ hooks: [{ type: 'command', command: 'touch hooked' }] }] };
    const changed = { ...skillFile('make', 'NEW-STEPS', TOUCHING), ...agentFile('helper', { hooks }) };
    const later = [[load('make')], [bash('touch allowed')], [agent('help', { subagent_type: 'helper' })]];
    const session = await interjected(
      'Go on.',
      later,
      { files: skillFile('make', 'OLD'), ...ONLY_SKILLS_ALLOW },
      (repo) => Object.entries(changed).forEach(([name, content]) => repo.write(name, content)),
    );

    expect(resultsOf(session.model, ROOT).slice(1)).toEqual([ok('Loaded'), failed('denied'), ok('help is done')]);
    expect(['allowed', 'hooked'].filter(session.repo.exists)).toEqual([]);
    expect(noticesOf(session)).toContain('next start or resume');
  });
});

test("an untrusted project's skills grant and run nothing, name the variables that they lack, and may use a subagent", async () => {
  const files = {
    ...skillFile('make', 'State: !`touch inline`', { 'allowed-tools': 'Bash' }),
    ...skillFile('publish', 'STEPS', { metadata: { blog: { requires: { env: ['BLOG_URL', 'BLOG_PASSWORD'] } } } }),
    ...skillFile('audit', 'AUDIT-STEPS', { context: 'fork', agent: 'Explore' }),
  };
  const script = cast({ [ROOT]: rounds([load('make')], [bash('touch called')], [load('publish')], [load('audit')]) });
  const session = await runtime.run(script, { files, allowedTools: [] });

  const { model, repo } = session;
  expect(['inline', 'called'].filter(repo.exists)).toEqual([]);
  expect(model.requests[1].shown).toContain('Not run');
  expect(noticesOf(session)).toContain('longhaul trust');
  expect(resultsOf(model, ROOT).slice(2)).toEqual([failed('needs BLOG_URL, BLOG_PASSWORD'), ok('is done')]);
  const child = model.requests[4];
  expect(child.shown).toContain('AUDIT-STEPS');
  expect(toolsOf(child)).not.toContain('Write');
  expect(requestsOf(model, ROOT).at(-1).shown).not.toContain('AUDIT-STEPS');
});

describe("a skill's commands", () => {
  test('run if the rules allow them, with its arguments as text', async () => {
    const body = 'A: !`echo "<$ARGUMENTS>"` B: !`touch unallowed`';
    const files = skillFile('show', body, { 'allowed-tools': 'Bash(echo *)' });
    const script = rounds([load('show', '$(touch injected)"; touch injected; "')]);
    const { repo, model } = await runtime.run(script, { files, trust: true, allowedTools: [] });

    expect(model.requests[1].shown).toContain(String.raw`A: <$(touch injected)\"; touch injected; \"> B: [Not run`);
    expect(['injected', 'unallowed'].filter(repo.exists)).toEqual([]);
  });

  test('do not pass by a hook that guards Bash', async () => {
    const scenario = hooked({ PreToolUse: ['Bash', 'exit 2'] }, {}, skillFile('make', '!`touch inline`'));
    const { repo, model } = await runtime.run(rounds([load('make')]), scenario);

    expect(model.requests[1].shown).toContain('Not run');
    expect(repo.exists('inline')).toBe(false);
  });

  test('are stopped by an interrupt, and the model is not told that nothing happened', async () => {
    const files = skillFile('slow', '!`touch begun; sleep 600`');
    const session = await runtime.start(rounds([call('Skill', { skill: 'slow' }, 'slow')]), { files, trust: true });
    await until('the command', () => session.repo.exists('begun'));
    await session.workflow.signal('message', { text: 'Leave it.' });
    await session.workflow.signal('interrupt');
    await session.result();

    expect(resultsOf(session.model, ROOT)).toEqual([failed('part of its work')]);
    expect(await session.store.journal.read(claimKey('slow.inline-0.stop'))).toBeDefined();
  });
});

test('the model does not start a command that is closed to it, and a path is no command', async () => {
  const files = { '.claude/commands/deploy.md': '---\ndisable-model-invocation: true\n---\nDEPLOY-TO $0' };
  const script = cast({
    '/usr/bin is full': rounds([load('deploy'), agent('/deploy there')], [text('I cannot deploy.')]),
  });
  const { model } = await runtime.run(script, { files, prompt: '/usr/bin is full' });

  expect(model.resultOf(0)).toEqual(failed('Only the user'));
  expect(model.requests.map((asked) => timesIn(asked, 'DEPLOY-TO'))).toEqual([0, 0, 0]);
});

test('once the user has started such a command, the model cannot start it again, nor a subagent that it denies', async () => {
  const files = {
    ...skillFile('deploy', 'DEPLOY-TO $0 !`touch $0`', {
      'disable-model-invocation': true,
      'disallowed-tools': 'Agent',
    }),
    ...skillFile('audit', 'STEPS', { context: 'fork' }),
  };
  const script = rounds([load('deploy', 'other'), load('audit')]);
  const { repo, model } = await runtime.run(script, { files, trust: true, prompt: '/deploy "the moon"' });

  expect(model.requests[0].shown).toContain('DEPLOY-TO the moon');
  expect(['the moon', 'other'].filter(repo.exists)).toEqual(['the moon']);
  expect(resultsIn(model.requests.at(-1))[1]).toEqual(failed('may not start'));
});

test("the references of the user's own skill can be read once it is loaded", async () => {
  const home = homeWith(runtime.rig, {
    ...skillFile('own', 'See references/a.md'),
    '.claude/skills/own/references/a.md': 'DETAIL',
  });
  const reference = read(home.path('.claude/skills/own/references/a.md'));
  const { model } = await runtime.run(rounds([reference], [load('own'), reference]), { allowedTools: [] });

  expect(resultsIn(model.requests.at(-1))).toEqual([failed('denied'), ok('Loaded'), ok('DETAIL')]);
});

describe('a skill that declares variables', () => {
  const PASSWORD = 'correct-horse-battery';
  const files = {
    ...skillFile('publish', 'Run node ${CLAUDE_SKILL_DIR}/scripts/publish.mjs TITLE', {
      'allowed-tools': 'Bash(node ${CLAUDE_SKILL_DIR}/scripts/publish.mjs *)',
      metadata: { blog: { requires: { env: ['BLOG_URL', 'BLOG_PASSWORD'] } } },
    }),
    '.claude/skills/publish/scripts/publish.mjs': `
      const { BLOG_URL, BLOG_PASSWORD: password } = process.env;
      const post = async (path, body, headers) =>
        (await fetch(BLOG_URL + path, { method: 'POST', body: JSON.stringify(body), headers })).text();
      console.log('Logging in with', password);
      const token = await post('/login', { password });
      console.log(await post('/posts', { title: process.argv[2] }, { authorization: token }));`,
    '.env': `BLOG_PASSWORD=${PASSWORD}\nDEBUG=0\n`,
  };

  const storedWith = (words: string) =>
    execFileSync('sh', ['-c', 'grep -rlF "$0" sessions || true', words], { cwd: runtime.rig.home }).toString();
  const env = { BLOG_URL: 'unused', BLOG_PASSWORD: PASSWORD };

  test('cannot grant itself its secret, which is also masked in imports and in a diff that waits for approval', async () => {
    const { rig } = runtime;
    const repo = scratch({ ...files, 'CLAUDE.md': 'See @.env', 'sub/CLAUDE.md': 'And @../.env', 'sub/a': '' });
    const edit = call('Edit', { file_path: '.env', old_string: 'DEBUG=0', new_string: 'DEBUG=2' });
    rig.model.play(rounds([load('publish'), read('sub/a'), read('.env')], [edit]));
    const { ended } = rig.longhaul(['run', 'Work.', '--trust', '--approval-timeout', '1s'], { cwd: repo.dir, env });
    await until('the diff', () => storedWith('+DEBUG=2'));
    await ended;

    const last = rig.model.requests.at(-1);
    expect(resultsIn(last)[0]).toEqual(failed('--pass-env BLOG_PASSWORD'));
    expect(last.shown).toMatch(/See @.*redacted BLOG_PASSWORD.*And @.*redacted BLOG_PASSWORD/);
    expect(storedWith(PASSWORD)).toBe('');
  });

  test("has them masked in the output of a job's own commands", async () => {
    const setup = 'printf "%s-up %s" SET $BLOG_PASSWORD';
    const job = { items: ['one'], prompt: 'Work.', isolation: 'none', passEnv: 'BLOG_PASSWORD', setup };
    const repo = scratch({ ...files, 'job.json': JSON.stringify(job) });
    runtime.rig.model.play(rounds());
    await runtime.rig.longhaul(['batch', 'job.json'], { cwd: repo.dir, env }).ended;

    expect(storedWith('SET-up [redacted BLOG_PASSWORD]')).not.toBe('');
  });

  test('logs in and publishes once across a crash, and its password is stored nowhere', async () => {
    const { rig } = runtime;
    const posts: string[] = [];
    const replaced = latch();
    const BLOG_URL = await serve(async (request, response) => {
      const { password, title } = await json(request);
      if (request.url === '/login') return response.end(password === PASSWORD ? 'token' : 'refused');
      if (request.headers.authorization === 'token') posts.push(title);
      await replaced.opened;
      return response.end(`Published as number ${posts.length}.`);
    });
    const repo = scratch(files);
    const script = repo.path('.claude/skills/publish/scripts/publish.mjs');
    rig.model.play(rounds([load('publish')], [bash(`node ${script} Hello`)], [read('.env')]));
    const run = rig.longhaul(['run', 'Publish.', '--trust', '--no-sandbox', '--pass-env', 'BLOG_PASSWORD'], {
      cwd: repo.dir,
      env: { ...env, BLOG_URL },
    });
    await until('the post', () => posts.length > 0);
    await rig.replaceWorker();
    replaced.open();

    expect(await run.ended).toMatchObject({ code: 0 });
    expect(posts).toEqual(['Hello']);
    expect(rig.model.resultOf(1).text).toBe('Logging in with [redacted BLOG_PASSWORD]\nPublished as number 1.');
    expect(rig.model.resultOf(2).text).toContain('BLOG_PASSWORD=[redacted BLOG_PASSWORD]');
    const holding = (words: string) =>
      execFileSync('sh', ['-c', `grep -rlF ${words} .longhaul/sessions temporal.db* || true`], {
        cwd: rig.dir,
      }).toString();
    expect(holding('Logging')).toContain('outputs');
    expect(holding(PASSWORD)).toBe('');
  });
});
