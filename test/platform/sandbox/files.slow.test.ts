import fs from 'node:fs';
import { commandKeys } from '../../../src/platform/commands/command-job';
import { until } from '../../support/scratch';
import { awaitFile, layer, machine, onLinux } from './confined';

onLinux('a confined command', () => {
  test('writes in the roots and the scratch folder, and nowhere else', async () => {
    const m = machine({ 'extra/x': '', 'other/x': '' });
    const { possible } = await m.confine({ extraRoots: [m.path('extra')] });
    const allowed = ['touch new', 'touch ../extra/new', 'echo x > "$TMPDIR/new"'];
    const refused = ['touch ~/new', 'rm ../other/x', 'ln -s ../other l; touch l/new', 'ln ../other/x hard'];

    expect(await possible(...allowed, ...refused, 'touch ~/.longhaul/new')).toEqual(allowed);
    expect(fs.readFileSync(`${m.request.scratchFolder}/new`, 'utf8')).toBe('x\n');
  });

  test("cannot read credentials or Longhaul's state, except its outputs, and finds a tool's logins empty", async () => {
    const secrets = ['.ssh/id', '.aws/credentials', '.config/gcloud/db', '.netrc', '.longhaul/services/temporal.db'];
    const m = machine(Object.fromEntries(secrets.map((name) => [`home/${name}`, 'secret'])));
    m.write('home/.bundle/config', 'BUNDLE_GEMS__TEST: "user:password"');
    const { run, possible, store } = await m.confine();
    await run('echo earlier', {}, 'one');
    const output = store.outputs.fileOf('one');

    expect(await possible(...secrets.map((name) => `grep secret ~/${name}`), `ls ${store.journalFolder}`)).toEqual([]);
    expect(await possible(`grep earlier ${output}`, `rm ${output}`)).toEqual([`grep earlier ${output}`]);
    expect(await run('cat ~/.bundle/config')).toMatchObject({ code: 0, output: '' });
  });

  test("works in a workspace inside Longhaul's home, and in one that holds it", async () => {
    const m = machine({ 'home/.longhaul/trees/one/x': '', 'home/.longhaul/trees/two/x': '', 'home/.bashrc': '' });
    const inside = await m.confine({ root: m.path('home/.longhaul/trees/one') });
    const around = await m.confine({ root: m.path('home') });

    expect(await inside.possible('touch new', 'cat ../two/x', 'touch ../new')).toEqual(['touch new']);
    expect(await around.possible('touch new', 'mv .longhaul moved', 'ls .longhaul/trees', 'echo >> .bashrc')).toEqual([
      'touch new',
    ]);
  });

  test('follows the paths in the settings, where a denial beats a grant', async () => {
    const m = machine({
      'home/cache/x': '',
      'home/kept/in/x': '',
      'home/.npmrc': '',
      'repo/data/open': '',
      'repo/data/shut': '',
    });
    const filesystem = {
      allowWrite: ['~/cache', '~/kept/in'],
      denyWrite: ['~/kept', 'a.txt'],
      denyRead: ['data'],
      allowRead: ['data/open', '~/.npmrc'],
    };
    const { possible } = await m.confine({}, [layer('project', { filesystem }, { base: m.path('repo') })]);
    const allowed = ['touch ~/cache/new', 'cat data/open', 'cat ~/.npmrc'];

    expect(await possible(...allowed, 'touch ~/kept/in/new', 'rm a.txt', 'cat data/shut')).toEqual(allowed);
  });

  test('cannot read what a pattern denies, nor move it out from under the rule', async () => {
    const m = machine({ 'repo/app/deep/.env': 'secret', 'home/keys/a.pem': 'secret' });
    const { possible } = await m.confine({ denyRead: [m.path('repo/**/.env'), m.path('home/keys/[ab].pem')] });
    const refused = [
      'cat app/deep/.env',
      'cat ~/keys/a.pem',
      'mv app moved',
      'mv app/deep/.env x',
      'ln app/deep/.env x',
    ];

    expect(await possible(...refused, 'git mv a.txt app/deep')).toEqual(['git mv a.txt app/deep']);
  });

  test('reads what a rule denies if the settings open that very file, unless there are managed ones', async () => {
    const m = machine({ 'repo/.env': '' });
    const [denyRead, opening] = [
      [m.path('repo/**/.env')],
      layer('user', { filesystem: { allowRead: [m.path('repo/.env')] } }),
    ];
    const [own, managed] = [
      await m.confine({ denyRead }, [opening]),
      await m.confine({ denyRead }, [layer('managed', {}), opening]),
    ];

    expect([await own.possible('cat .env'), await managed.possible('cat .env')]).toEqual([['cat .env'], []]);
  });

  test('gains nothing by turning a writable folder into a link', async () => {
    const m = machine({ 'repo/sub/x': '', 'other/x': '' });
    const { run, possible } = await m.confine({ extraRoots: [m.path('repo/sub')] }, [
      layer('user', { filesystem: { allowWrite: [m.path('repo/cache')] } }),
    ]);
    await run('ln -s ../other cache; mv sub old && ln -s ../other sub');

    expect(await possible('touch ../other/new')).toEqual([]);
  });

  test("starts although a hidden path lies in another user's closed folder", async () => {
    const m = machine({ 'theirs/sub/secret': '' });
    if (process.getuid?.() === 0) m.sh('chown 65534:65534 ../theirs; chmod 700 ../theirs');
    const { possible } = await m.confine({ denyRead: [m.path('theirs/sub/secret')] });

    expect(await possible('true', 'cat ../theirs/sub/secret')).toEqual(['true']);
  });

  test('runs in a folder whose name looks like options and shell text', async () => {
    const name = `--bind $(x) "a'\n[b]`;
    const m = machine({ [`${name}/x`]: '' });
    const { possible } = await m.confine({ root: m.path(name) });

    expect(await possible('touch new', 'touch .claude/x')).toEqual(['touch new']);
  });
});

onLinux("the agent's settings", () => {
  const CHANGES = [
    'mkdir -p .claude && echo {} > .claude/settings.json',
    'echo {} > .mcp.json',
    'mv .claude moved',
    'rm -rf .mcp.json',
  ];

  test('are read-only, in subfolders too', async () => {
    const m = machine({ 'repo/.claude/settings.json': '', 'repo/.mcp.json': '', 'repo/app/.claude/x': '' });
    const { possible } = await m.confine();

    expect(await possible(...CHANGES, 'touch app/.claude/new', 'cat .mcp.json')).toEqual(['cat .mcp.json']);
  });

  test('cannot be created, and nothing stays behind in their place', async () => {
    const m = machine();
    const { possible, run } = await m.confine({ denyWrite: [m.path('repo/not/yet/there')] });

    expect(await possible(...CHANGES, 'echo > not/yet/there')).toEqual([]);
    expect(await run('git status --porcelain')).toMatchObject({ code: 0, output: '' });
    await until('the placeholders to go', () => m.list().join() === '.git,a.txt');
  });

  test("stay out of a lingering child's reach after another supervisor's command has ended", async () => {
    const m = machine();
    const [first, second] = [await m.confine(), await m.confineApart()];
    await first.run(`(${awaitFile('go')}; ${CHANGES[0]}; echo $? > tmp; mv tmp code) &`);
    await second.run('true');
    m.write('repo/go', '');

    await until('the placeholders to go', () => m.list().join() === '.git,a.txt,code,go');
    expect(m.read('repo/code')).toBe('1\n');
  });

  test('leave no placeholder after a crash, once the next command has run', async () => {
    const m = machine();
    const { run, store } = await m.confineApart();
    const crashed = run('touch begun; sleep 600', {}, 'crashed');
    await until('the command', () => m.exists('repo/begun'));
    const claim = await store.journal.read(commandKeys.claim('crashed'));
    process.kill(claim!.supervisor.pid, 'SIGKILL');
    expect((await crashed).kind).toBe('unknown');

    await run('rm begun');
    await until('the placeholders to go', () => m.list().join() === '.git,a.txt');
  });

  test('are protected through a link, and a link that is replaced is put back', async () => {
    const m = machine({ 'repo/config/settings.json': '', 'repo/skills/x': '', 'repo/app/.claude/x': '' });
    m.sh('ln -s config .claude; ln -s ../../skills app/.claude/skills');
    const { possible, run } = await m.confine();

    expect(await possible('echo {} > config/settings.json', 'touch skills/new')).toEqual([]);
    expect((await run('rm .claude; mkdir .claude')).output).toContain('The sandbox undid a change');
    expect(fs.readlinkSync(m.path('repo/.claude'))).toBe('config');
  });
});
