import fs from 'node:fs';
import { commandKeys } from '../../../src/platform/commands/command-job';
import { identify } from '../../../src/platform/processes/process-table';
import { discardSandboxIn, initOf } from '../../../src/platform/sandbox/sandbox';
import { scratch, until } from '../../support/scratch';
import { serve } from '../web/server';
import { awaitFile, layer, machine, onLinux } from './confined';

const GET = 'curl -sS --max-time 10 localhost:4567';
const SERVE = `'${process.execPath}' -e "http.createServer((_, r) => r.end('served')).listen(4567, '127.0.0.1', () => fs.writeFileSync('up', ''))" >/dev/null 2>&1 & echo $! > pid; ${awaitFile('up')}; rm up`;
const END_IT = 'kill $(cat pid); while kill -0 $(cat pid); do sleep 0.02; done';

onLinux("a session's commands", () => {
  test('reach and can end a server that an earlier one left, unlike those of another session', async () => {
    const [own, other] = [await machine().confine(), await machine().confine()];
    await own.run(SERVE);

    expect((await own.run(GET)).output).toBe('served');
    expect(await other.possible(GET)).toEqual([]);
    await own.run(END_IT);
    expect(await own.possible(GET)).toEqual([]);
  });

  test("still share it, and have a proxy, after the worker's supervisor was replaced", async () => {
    const m = machine();
    const { port } = await serve((response) => response.end('outside'));
    const allowed = { allowedDomains: [`localhost:${port}`] };
    const first = await m.confineApart(allowed);
    await first.run(SERVE, {}, 'serve');
    first.link[Symbol.dispose]();
    const { run, store } = await m.confine(allowed);
    const outside = `curl -sS localhost:${port}; curl -sS --noproxy '' localhost:${port}`;

    expect((await run(`${GET}; ${outside}`)).output).toBe('servedoutsideoutside');
    await run(END_IT);
    const claim = await store.journal.read(commandKeys.claim('serve'));
    await until('the first supervisor to exit', async () => !(await identify(claim!.supervisor.pid)));
    expect((await run(outside)).output).toBe('outsideoutside');
  });

  test('go on after the folder with their /tmp has been deleted', async () => {
    const m = machine();
    const { run } = await m.confine();
    await run('touch /tmp/before');
    m.sh(`rm -r ${m.request.scratchFolder}*`);

    expect(await run('ls -A /tmp | grep -c before')).toMatchObject({ kind: 'exited', output: '0' });
  });

  test('go on after one of them has killed all that it could', async () => {
    const { run } = await machine().confine({ allowedDomains: ['allowed.test'] });
    // It must never be tried among the host's processes.
    const isApart = `[ "$(readlink /proc/self/ns/pid)" != '${fs.readlinkSync('/proc/self/ns/pid')}' ]`;
    expect((await run(`${isApart} && echo apart`)).output).toBe('apart');
    await run(`${isApart} && kill -9 -1`);

    expect(await run('echo "$HTTPS_PROXY"')).toMatchObject({ code: 0, output: expect.stringMatching(/^http:/) });
  });

  test('cannot see the host through the processes that hold their namespaces', async () => {
    const m = machine({ 'home/.ssh/id': 'secret' });
    const { run } = await m.confine();

    expect((await run(`cat /proc/[0-9]*/root${m.path('home/.ssh/id')}`)).output).not.toContain('secret');
  });

  test('leave no process once their supervisor has gone', async () => {
    const m = machine();
    const { run, link } = await m.confineApart({ allowedDomains: ['allowed.test'] });
    await run('true');
    const sandbox = { scratch: m.request.scratchFolder };
    expect(await initOf(sandbox)).toBeDefined();

    link[Symbol.dispose]();
    await until('the namespaces to end', async () => !(await initOf(sandbox)));
  });

  test('are sent to the proxy with plain HTTP only if that can lead somewhere', async () => {
    const [plain, allowed] = [await machine().confine(), await machine().confine({ allowedDomains: ['a.test'] })];
    const show = 'echo ${https_proxy:+secure} ${http_proxy:+plain} ${ALL_PROXY:+all}';

    expect([(await plain.run(show)).output, (await allowed.run(show)).output]).toEqual(['secure', 'secure plain all']);
  });

  test('have a /tmp of their own', async () => {
    const [m, others] = [machine(), scratch({ theirs: '' })];
    const { run, possible } = await m.confine();
    const name = `${m.dir}-note`;
    await run(`echo kept > ${name}`);

    expect((await run(`cat ${name}; echo $TMPDIR`)).output).toBe('kept\n/tmp');
    expect(fs.existsSync(name)).toBe(false);
    expect(await possible(`ls ${others.dir}`, `mv ${m.dir} /tmp/moved`)).toEqual([]);
  });

  test("share the host's /tmp if the settings grant it", async () => {
    const others = scratch();
    const { run } = await machine().confine({}, [layer('user', { filesystem: { allowWrite: ['/tmp'] } })]);
    await run(`touch ${others.path('new')}`);

    expect(others.exists('new')).toBe(true);
  });
});

onLinux('a cache', () => {
  const FILES = { 'home/.cargo/registry/old': 'old', 'home/.cargo/credentials.toml': 'secret' };

  test("starts as the user's, keeps what a command writes, and passes it to nobody else", async () => {
    const m = machine(FILES);
    const { run, possible, store } = await m.confine();
    const show = 'cat ~/.cargo/registry/*';
    await run('cd "$CARGO_HOME/registry"; echo -n " poisoned " >> old; echo new > recent');

    expect((await run(show)).output).toBe('old poisoned new');
    expect(await possible('grep secret ~/.cargo/credentials.toml', 'mv ~/.cargo/credentials.toml ~/.cargo/x')).toEqual(
      [],
    );
    expect([m.list('home/.cargo/registry'), m.read('home/.cargo/registry/old')]).toEqual([['old'], 'old']);
    await discardSandboxIn(store.folder);
    expect((await run(show)).output).toBe('old');
  });

  test('lets Python install for the user, beside what the user has, and keeps that private', async () => {
    const m = machine();
    const site = 'python3 -m site --user-site';
    m.sh(`mkdir -p $(${site}); echo 'print("old")' > $(${site})/old.py`);
    const { run } = await m.confine();
    await run(`echo 'print("new")' > $(${site})/new.py`);

    expect((await run('python3 -c "import old, new"')).output).toBe('old\nnew');
    expect(m.sh(`ls $(${site})`)).toBe('old.py');
  });

  test("is private too if the user has none or it is the active environment, and is only Go's downloads", async () => {
    const m = machine({ 'home/envs/app/old': '', 'home/go/src/x': '', 'home/go/pkg/x': '' });
    const { possible } = await m.confine({ env: { ...m.request.env, VIRTUAL_ENV: m.path('home/envs/app') } });
    const writes = [
      'mkdir -p "$npm_config_cache" && touch "$npm_config_cache/x"',
      'touch ~/envs/app/new',
      'touch ~/go/pkg/new',
    ];

    expect(await possible(...writes, 'touch ~/go/src/new')).toEqual(writes);
    expect([m.exists('home/.npm'), m.list('home/envs/app')]).toEqual([false, ['old']]);
  });

  test('takes no writes away from a workspace inside it, or from a grant', async () => {
    const m = machine({ ...FILES, 'home/.cache/app/x': '' });
    const { run } = await m.confine({ root: m.path('home/.cache/app'), allowWrite: [m.path('home/.cargo')] });
    await run('touch new ~/.cargo/new ~/.cache/new');

    expect(['.cache/app/new', '.cargo/new', '.cache/new'].map((name) => m.exists(`home/${name}`))).toEqual([
      true,
      true,
      false,
    ]);
  });
});

onLinux('what the sandbox stops', () => {
  test('is named, with the setting that allows it', async () => {
    const [m, others] = [machine({ 'home/.ssh/id': '', 'home/thesis': '' }), scratch({ theirs: '' })];
    const { port } = await serve((response) => response.end());
    const { run } = await m.confine({ allowedDomains: ['allowed.test'] });
    const notesOf = async (script: string) => (await run(`${script}; true`))['sandboxNotes']?.join('\n');

    expect(await notesOf('rm ~/thesis')).toMatch(/keeps .*home\/thesis read-only.*filesystem\.allowWrite/);
    expect(await notesOf(`node -e "fs.mkdirSync('../new', { recursive: true })"`)).toContain(
      `keeps ${m.path('new')} read-only`,
    );
    expect(await notesOf('cat ~/.ssh/id')).toMatch(/hides .*\.ssh\/id.*filesystem\.allowRead/);
    expect(await notesOf(`cat ${others.path('theirs')}`)).toMatch(/a \/tmp of its own.*allowRead/);
    expect(await notesOf('git config a.b c')).toContain(`protects ${m.path('repo/.git/config')}`);
    expect(await notesOf('curl -s https://other.test')).toMatch(/other\.test:443 is not in .*allowedDomains/);
    expect(await notesOf(`curl -sS localhost:${port}`)).toContain(
      `localhost:${port} in sandbox.network.allowedDomains`,
    );
    expect(await notesOf("curl -sS --noproxy '*' other.test")).toContain('only through the proxy');
  });

  test('is, for a signed commit, the key, which nobody is told to open', async () => {
    const m = machine({ 'home/.ssh/id': '' });
    m.sh('git config commit.gpgSign true; git config gpg.format ssh; git config user.signingKey ~/.ssh/id');
    const { run } = await m.confine();

    expect(await run('git commit --allow-empty -m x')).toMatchObject({
      sandboxNotes: [expect.stringContaining('--no-gpg-sign')],
    });
  });

  test('is not blamed for failures of other causes, or read into the files that a command prints', async () => {
    const { run } = await machine({ 'repo/log': "EROFS: read-only file system, open '/etc/x'" }).confine();

    const exit = await run('cat ./missing /tmp/missing ~/missing /proc/1/fd/0 /proc/1/root/x; curl -sS localhost:1');

    expect(exit).toMatchObject({ kind: 'exited', code: 7 });
    expect(exit).not.toHaveProperty('sandboxNotes');
    expect(await run('cat log', { isReadOnly: true })).not.toHaveProperty('sandboxNotes');
  });
});
