import { execFileSync } from 'node:child_process';
import { json } from 'node:stream/consumers';
import { hooked, noticesOf, read } from '../../agent/governance/support';
import { agent, cast, failed, ok, requestsOf, resultsIn, resultsOf, ROOT } from '../../agent/subagents/cast';
import { bash, call, rounds, text, thinking, wait } from '../../support/rig/script';
import { latch, useRuntime } from '../../support/runtime';
import { scratch, until } from '../../support/scratch';
import { serve, skillFile, timesIn, toolsOf } from './support';

const runtime = useRuntime();

const load = (skill: string, args?: string) => call('Skill', { skill, args });

test('200 skills cost a first request under 5,000 tokens, and a body comes only when it is asked for', async () => {
  const description = '发布新版本时使用: when a release is due. '.repeat(20);
  const many = Array.from({ length: 200 }, (_, n) => skillFile(`skill-${n}`, `BODY-${n}: $ARGUMENTS`, { description }));
  const none = (await runtime.run(rounds())).model.requests[0];
  const script = rounds([thinking('Hm.'), load('skill-199', 'v2')], [load('absent')]);
  const { model } = await runtime.run(script, { files: Object.assign({}, ...many) });

  const [first, second] = model.requests;
  expect((Buffer.byteLength(first.shown) - none.shown.length) / 4).toBeLessThan(5000);
  expect(first.shown).toMatch(/skill-0: 发布.*skill-199: 发布/);
  expect(first.shown).not.toContain('BODY-');
  expect(second.shown).toContain('BODY-199: v2');
  expect(second.body.tools).toEqual(none.body.tools);
  expect(model.resultOf(1)).toEqual(failed('no skill named absent'));
});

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

test("an untrusted project's skill grants nothing and runs nothing", async () => {
  const files = skillFile('make', 'State: !`touch inline`', { 'allowed-tools': 'Bash' });
  const session = await runtime.run(rounds([load('make')], [bash('touch called')]), { files, allowedTools: [] });

  expect(['inline', 'called'].filter(session.repo.exists)).toEqual([]);
  expect(session.model.requests[1].shown).toContain('Not run');
  expect(noticesOf(session)).toContain('longhaul trust');
});

test("a skill's commands run if the rules allow them, with its arguments as text", async () => {
  const body = 'A: !`echo "<$ARGUMENTS>"` B: !`touch unallowed`';
  const files = skillFile('show', body, { 'allowed-tools': 'Bash(echo *)' });
  const script = rounds([load('show', '$(touch injected)"; touch injected; "')]);
  const { repo, model } = await runtime.run(script, { files, trust: true, allowedTools: [] });

  expect(model.requests[1].shown).toContain(String.raw`A: <$(touch injected)\"; touch injected; \"> B: [Not run`);
  expect(['injected', 'unallowed'].filter(repo.exists)).toEqual([]);
});

test("a skill's command does not pass by a hook that guards Bash", async () => {
  const scenario = hooked({ PreToolUse: ['Bash', 'exit 2'] }, {}, skillFile('make', '!`touch inline`'));
  const { repo, model } = await runtime.run(rounds([load('make')]), scenario);

  expect(model.requests[1].shown).toContain('Not run');
  expect(repo.exists('inline')).toBe(false);
});

test('only the user starts a command that is closed to the model, and a path is no command', async () => {
  const files = { '.claude/commands/deploy.md': '---\ndisable-model-invocation: true\n---\nDEPLOY-TO $0' };
  const script = cast({ '/usr/bin is full': rounds([load('deploy'), agent('/deploy there')]) });
  const refused = await runtime.run(script, { files, prompt: '/usr/bin is full' });
  expect(refused.model.resultOf(0)).toEqual(failed('Only the user'));
  expect(refused.model.requests.map((asked) => timesIn(asked, 'DEPLOY-TO'))).toEqual([0, 0, 0]);

  const { model } = await runtime.run(rounds(), { files, prompt: '/deploy "the moon"' });
  expect(model.requests[0].shown).toContain('DEPLOY-TO the moon');
});

test("the references of the user's own skill can be read once it is loaded", async () => {
  const home = scratch({ ...skillFile('own', 'See references/a.md'), '.claude/skills/own/references/a.md': 'DETAIL' });
  const reference = read(home.path('.claude/skills/own/references/a.md'));
  runtime.rig.model.play(rounds([reference], [load('own'), reference]));
  await runtime.rig.longhaul(['run', 'Work.'], { cwd: scratch().dir, env: { HOME: home.dir } }).ended;

  expect(resultsIn(runtime.rig.model.requests.at(-1))).toEqual([failed('denied'), ok('Loaded'), ok('DETAIL')]);
});

test('a skill that asks for a subagent runs in one, and only its conclusion comes back', async () => {
  const files = skillFile('audit', 'AUDIT-STEPS', { context: 'fork', agent: 'Explore' });
  const { model } = await runtime.run(cast({ [ROOT]: rounds([load('audit')]) }), { files });

  const child = model.requests[1];
  expect(child.shown).toContain('AUDIT-STEPS');
  expect(toolsOf(child)).not.toContain('Write');
  expect(resultsOf(model, ROOT)).toEqual([ok('is done')]);
  expect(requestsOf(model, ROOT).at(-1).shown).not.toContain('AUDIT-STEPS');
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
    '.env': `BLOG_PASSWORD=${PASSWORD}\n`,
  };

  test('is not loaded without them, and they are named', async () => {
    const { model } = await runtime.run(rounds([load('publish')]), { files });

    expect(model.resultOf(0)).toEqual(failed('needs BLOG_URL, BLOG_PASSWORD'));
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
    const env = { BLOG_URL, BLOG_PASSWORD: PASSWORD };
    const run = rig.longhaul(['run', 'Publish.', '--trust', '--no-sandbox', '--pass-env', 'BLOG_PASSWORD'], {
      cwd: repo.dir,
      env,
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
