// Work that the last release really started, finished by this code. RELEASE names a built checkout of that release.
import fs from 'node:fs';
import path from 'node:path';
import { project } from '../support/project';
import { Program } from '../support/rig/program';
import { type Asked, bash, call, text } from '../support/rig/script';
import { awaitFile, latch, useRuntime } from '../support/runtime';
import { afterTest, until } from '../support/scratch';

const runtime = useRuntime();
const nameOf = ({ body }: Asked) => /«(.*?)»/.exec(JSON.stringify(body.messages[0]))?.[1] ?? '';

test.each(['SIGKILL', 'SIGTERM'] as const)(
  'sessions and batches finish after the old worker gets %s',
  async (signal) => {
    const { RELEASE } = process.env;
    if (!RELEASE) throw new Error('Set RELEASE to a built checkout of the last release.');
    const { rig } = runtime;
    const { dir, outer, sh } = await project({ 'shared.txt': 'start\n' });
    const old = (...args: string[]) =>
      new Program(process.execPath, [path.join(RELEASE, 'dist/scripts/longhaul.js'), ...args], {
        cwd: dir,
        env: rig.env,
      });
    const id = (name: string) => `${name}-${signal}`;
    const ran = () => fs.readFileSync(outer.path('ran'), 'utf8').split('\n').filter(Boolean).sort();
    const note = (name: string) => `echo ${name} >> ${outer.path('ran')}`;
    outer.write('ran', '');
    const work = (name: string) => `${note(name)}; echo ${name} > ${name}.txt`;
    const slowWork = (name: string) => `${work(name)}; ${awaitFile(outer.path('go'))}; echo finished-${name}`;
    const commands = {
      merged: `${work('merged')}; echo merged > shared.txt`,
      running: slowWork('running'),
      asking: work('asking'),
      clashing: `${slowWork('clashing')}; echo clashing > shared.txt`,
      checking: work('checking'),
      waiting: work('waiting'),
      first: work('first'),
      second: work('second'),
      session: slowWork('session'),
      approval: work('approval'),
      child: slowWork('child'),
    };
    const upgraded = latch();
    rig.model.play(async (asked) => {
      const [name, { round, shown }] = [nameOf(asked), asked];
      if (name === 'asking' && round === 1) await upgraded.opened;
      if (name === 'merged') await until('the clash', () => ran().includes('clashing'));
      if (name === 'clashing' && round === 1 && shown.includes('Other work was merged'))
        return [bash('echo both > shared.txt')];
      if (round > 0) return [text('Done.')];
      const delegate = { description: 'Work', prompt: 'Work on «child».', subagent_type: 'implementer' };
      return [name === 'parent' ? call('Agent', delegate) : bash(commands[name])];
    });

    await rig.worker.kill();
    const worker = old('worker');
    afterTest(() => worker.kill());
    const rights = ['Bash', `Edit(/${outer.dir}/**)`];
    const startBatch = (name: string, job: object) => {
      const whole = { prompt: 'Work on «{{item}}».', branch: name, allowedTools: rights, ...job };
      outer.write(`${name}.json`, JSON.stringify(whole));
      return old('batch', outer.path(`${name}.json`), '--batch-id', id(name), '--detach').ended;
    };
    const startSession = (name: string, ...flags: string[]) =>
      old('run', `Work on «${name}».`, '--session-id', id(name), '--detach', ...flags).ended;
    const heldCheck = `[ {{item}} != checking ] || { touch ${outer.path('in-check')}; ${awaitFile(outer.path('go'))}; }`;
    const started = await Promise.all([
      startBatch('busy', {
        items: ['merged', 'running', 'asking', 'clashing', 'checking', 'waiting'],
        concurrency: 4,
        verify: `[ -e {{item}}.txt ] && { ${heldCheck}; }`,
      }),
      startBatch('paused', { items: ['first', 'second'], concurrency: 1, maxBudgetUsd: 0.000001 }),
      startSession('session', '--allowedTools', rights.join(), '--verify', 'test -e session.txt'),
      startSession('parent', '--allowedTools', rights.join()),
      startSession('approval', '--approval-timeout', '1h'),
    ]);
    expect(started.map(({ code, stderr }) => code && stderr)).toEqual([0, 0, 0, 0, 0]);
    const handle = (name: string) => rig.temporal.workflow.getHandle(id(name));
    const isAsked = (name: string, round: number) =>
      rig.model.requests.some((asked) => nameOf(asked) === name && asked.round === round);
    await until('the commands', () => ['running', 'session', 'child'].every((name) => ran().includes(name)));
    await until('the rest', () => outer.exists('in-check') && isAsked('asking', 1) && isAsked('approval', 0));
    await until('the merge', () => sh('git ls-tree --name-only busy').includes('merged.txt'));
    await until('the pause', async () => (await handle('paused').query('status')).phase === 'paused');
    await until('the question', async () => (await handle('approval').query('status')).pendingApprovals.length > 0);

    worker.child.kill(signal);
    await rig.startWorker();
    upgraded.open();
    outer.write('go', '');
    const longhaul = async (...args: string[]) => expect(await rig.longhaul(args).ended).toMatchObject({ code: 0 });
    await longhaul('approve', id('approval'), '--all');
    await longhaul('limits', id('paused'), '--max-budget-usd', '50');

    for (const name of ['session', 'parent', 'approval'])
      expect(await handle(name).result()).toMatchObject({ reason: 'completed' });
    expect(await handle('busy').result()).toMatchObject({ counts: { merged: 6 } });
    expect(await handle('paused').result()).toMatchObject({ counts: { merged: 2 } });
    expect(ran()).toEqual(Object.keys(commands).sort());
    expect(rig.model.requests.findLast((asked) => nameOf(asked) === 'session').shown).toMatch(/"finished-session/);
    expect(sh('git show busy:shared.txt; git rev-list --count main..busy')).toBe('both\n6');
    expect(sh("git show $(git branch --list --format='%(refname)' 'longhaul/*'):child.txt")).toBe('child');
    expect(sh('git worktree list | wc -l')).toBe('1');
    await longhaul('report', id('busy'));
  },
);
