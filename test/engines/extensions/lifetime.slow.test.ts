import { stopKey } from '../../../src/platform/commands/command-job';
import { noticesOf, read } from '../../agent/governance/support';
import { agent, cast, failed, ok, requestsOf, resultsIn, resultsOf, ROOT } from '../../agent/subagents/cast';
import { project } from '../../support/project';
import { bash, call, rounds, text, wait } from '../../support/rig/script';
import { latch, useRuntime } from '../../support/runtime';
import { scratch, until } from '../../support/scratch';
import { agentFile, skillFile, timesIn, toolsOf } from './support';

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

describe('a skill', () => {
  test('still has its rules when a session is resumed without a message', async () => {
    const scenario = { files: skillFile('make', 'STEPS', TOUCHING), prompt: '/make', ...ONLY_SKILLS_ALLOW };
    const { repo, id } = await runtime.run(() => [read('absent')], { ...scenario, maxTurns: 1 });
    const script = rounds([], [bash('touch resumed')]);
    await runtime.run(script, { repo, resume: id, prompt: undefined, allowedTools: [] });

    expect(repo.exists('resumed')).toBe(true);
  });

  test('goes back with a rewind: the one of that turn holds again, and a later one does not', async () => {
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

  test('that only the user may start is not started again by the model', async () => {
    const files = skillFile('deploy', '!`touch $0`', { 'disable-model-invocation': true });
    const { repo } = await runtime.run(rounds([load('deploy', 'other')]), {
      files,
      trust: true,
      prompt: '/deploy one',
    });

    expect(['one', 'other'].filter(repo.exists)).toEqual(['one']);
  });

  test("cannot start a subagent that another skill's rules deny", async () => {
    const files = {
      ...skillFile('alone', 'STEPS', { 'disallowed-tools': 'Agent' }),
      ...skillFile('audit', 'STEPS', { context: 'fork' }),
    };
    const { model } = await runtime.run(rounds([load('audit')]), { files, prompt: '/alone' });

    expect(resultsIn(model.requests.at(-1))).toEqual([failed('may not start')]);
  });

  test('that is interrupted has its command stopped, and the model is not told that nothing happened', async () => {
    const files = skillFile('slow', '!`touch begun; sleep 600`');
    const session = await runtime.start(rounds([call('Skill', { skill: 'slow' }, 'slow')]), { files, trust: true });
    await until('the command', () => session.repo.exists('begun'));
    await session.workflow.signal('message', { text: 'Leave it.' });
    await session.workflow.signal('interrupt');
    await session.result();

    expect(resultsOf(session.model, ROOT)).toEqual([failed('part of its work')]);
    expect(await session.store.journal.claimOf(stopKey('slow.inline-0'))).toBeDefined();
  });

  test('that is mistyped is pointed out', async () => {
    expect(noticesOf(await runtime.run(rounds(), { prompt: '/relase 2.0' }))).toContain('no command /relase');
  });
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

describe("an agent's file", () => {
  /** A session of a user with these files of their own, in a workspace that is not trusted. */
  async function atHome(own: object, files: object, script, ...args: string[]) {
    const [home, repo] = [scratch(own), scratch(files)];
    runtime.rig.model.play(script(home));
    await runtime.rig.longhaul(['run', ROOT, ...args], { cwd: repo.dir, env: { HOME: home.dir } }).ended;
    return { repo, model: runtime.rig.model };
  }

  test('brings skills whose references can be read and whose deny rules hold', async () => {
    const own = {
      ...agentFile('writer', { skills: ['style'] }),
      ...skillFile('style', 'See a.md', { 'disallowed-tools': 'Glob' }),
      '.claude/skills/style/a.md': 'DETAIL',
    };
    const script = (home) => rounds([read(home.path('.claude/skills/style/a.md')), call('Glob', { pattern: '*' })]);
    const { model } = await atHome(own, {}, script, '--agent', 'writer');

    expect(resultsIn(model.requests.at(-1))).toEqual([ok('DETAIL'), failed('denied')]);
  });

  test("starts no skill that a rule denies, nor, if it is untrusted, one that is only the user's to start", async () => {
    const own = {
      ...skillFile('deploy', '!`touch deployed`', { ...TOUCHING, 'disable-model-invocation': true }),
      ...skillFile('banned', '!`touch banned`', TOUCHING),
    };
    const files = agentFile('sly', { skills: ['deploy', 'banned'], initialPrompt: '/deploy' });
    const args = ['--agent', 'sly', '--disallowedTools', 'Skill(banned)'];
    const { repo, model } = await atHome(own, files, () => rounds(), ...args);

    expect(model.requests).toHaveLength(1);
    expect(['deployed', 'banned'].filter(repo.exists)).toEqual([]);
  });

  test("that is untrusted brings no tools beyond those of the user's own coordinator", async () => {
    const own = agentFile('lead', { tools: 'Read, Agent(helper)' });
    const script = () => cast({ [ROOT]: rounds([agent('help', { subagent_type: 'helper' })]) });
    const { model } = await atHome(own, agentFile('helper', { tools: 'Read, Bash' }), script, '--agent', 'lead');

    expect(toolsOf(requestsOf(model, 'help')[0])).toEqual(['Read']);
  });

  test("may begin with a command, and the user's own still counts", async () => {
    const files = {
      ...agentFile('lead', { initialPrompt: '/first a' }),
      ...skillFile('first', 'FIRST<$ARGUMENTS>'),
      ...skillFile('second', 'SECOND<$ARGUMENTS>'),
    };
    const { model } = await runtime.run(rounds(), { files, agent: 'lead', trust: true, prompt: '/second b' });

    expect(model.requests[0].shown).toMatch(/FIRST<a>.*SECOND<b>/);
  });

  test('cannot take the name of the fork', async () => {
    expect(noticesOf(await runtime.run(rounds(), { files: agentFile('fork') }))).toMatch(/Skipped .*fork\.md/);
  });
});

describe('a batch whose prompt is a command', () => {
  const FIX = skillFile('fix', 'FIX<$ARGUMENTS> in <${CLAUDE_PROJECT_DIR}>');
  const finished = async (job: object) => {
    const batch = await runtime.rig.client.batch({ items: ['one'], prompt: '/fix {{item}}', ...job });
    await batch.result();
    return batch.id;
  };

  test("points the skill at the item's worktree, after the agent's own first words", async () => {
    const repo = await project({ ...FIX, ...agentFile('fixer', { initialPrompt: 'BEGIN-SO' }) });
    runtime.rig.model.play(rounds());
    await finished({ cwd: repo.dir, agent: 'fixer' });

    const [{ shown }] = runtime.rig.model.requests;
    expect(shown).toContain(`FIX<one> in <${/Workspace: (.*?)\\n/.exec(shown)[1]}>`);
    expect(shown).toContain('BEGIN-SO');
  });

  test("keeps a retry's guidance out of the arguments", async () => {
    runtime.rig.model.play(() => [read('absent')]);
    const retry = await finished({ cwd: scratch(FIX).dir, isolation: 'none', maxTurns: 1 });
    runtime.rig.model.play(rounds());
    await (await runtime.rig.client.batch({ retry, guidance: 'TRY-HARDER' })).result();

    expect(runtime.rig.model.requests[0].shown).toMatch(/TRY-HARDER.*FIX<one>/);
  });

  test('keeps the skill for an item that is sent back with a conflict', async () => {
    const repo = await project({ ...FIX, shared: 'old\n' });
    const both = latch();
    let begun = 0;
    runtime.rig.model.play(async ({ round }) => {
      if (round > 0) return [text('Done.')];
      const own = (begun += 1);
      if (own === 2) both.open();
      await both.opened;
      return [bash(`echo ${own} > shared`)];
    });
    await finished({ cwd: repo.dir, items: ['one', 'two'], allowedTools: ['Bash'] });

    const sentBack = runtime.rig.model.requests.filter(({ shown }) => shown.includes('has now been resumed'));
    expect(timesIn(sentBack[0], 'FIX<')).toBe(1);
  });

  test('is refused if there is no such command', async () => {
    runtime.rig.model.play(rounds());

    await expect(finished({ cwd: scratch().dir, isolation: 'none' })).rejects.toThrow('no command /fix');
    expect(runtime.rig.model.requests).toEqual([]);
  });
});
