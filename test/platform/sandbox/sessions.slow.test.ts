import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import {
  answers,
  decide,
  hooked,
  noticesOf,
  PROJECT,
  project,
  read,
  waiting,
  write,
} from '../../agent/pipeline/support';
import { agent, cast, resultsOf, ROOT } from '../../agent/subagents/cast';
import { processIn } from '../../support/processes';
import { bash, call, rounds, text } from '../../support/rig/script';
import { SCRIPTED_KEY } from '../../support/rig/scripted-model';
import { awaitFile, useRuntime } from '../../support/runtime';
import { afterTest, scratch, until } from '../../support/scratch';
import { BASIC, BEHIND_PROXY, companyCa, companyProxy, LOGIN, registry, TOKEN } from '../registries/servers';
import { runAsCaller } from '../secrets/caller';
import { serve } from '../web/server';
import { onLinux } from './confined';

const runtime = useRuntime();

/** Records in the file `name` what a command was able to do. */
function probe(name: string, outside: string) {
  const { address, home, worker } = runtime.rig;
  const abilities = {
    temporal: `: < /dev/tcp/${address.replace(':', '/')}`,
    state: `cat ${home}/settings.json`,
    worker: `kill -0 ${worker.child.pid}`,
    outside: `touch ${outside}/${name}`,
    settings: `touch ${PROJECT}`,
    denied: 'cat secret',
    key: `env | grep ${SCRIPTED_KEY}`,
    scratch: 'touch "${TMPDIR:-.}/note"',
  };
  const tries = Object.entries(abilities).map(([what, code]) => `(${code}) >/dev/null 2>&1 && echo ${what}`);
  return `{ ${tries.join('; ')}; } > ${name}.part; mv ${name}.part ${name}`;
}

test.each([
  [undefined, ['scratch']],
  [false, ['temporal', 'state', 'worker', 'outside', 'settings', 'denied', 'scratch']],
])('with sandbox: %s, Bash, background Bash and --verify can reach %j', async (sandbox, reached) => {
  const outside = scratch().dir;
  const names = ['foreground', 'background', 'verify'];
  const scripts = Object.fromEntries(names.map((name) => [`${name}.sh`, probe(name, outside)]));
  const script = rounds(
    [bash('bash foreground.sh'), bash('bash background.sh', { run_in_background: true })],
    [bash(awaitFile('background'))],
  );

  const { result, repo } = await runtime.run(script, {
    sandbox,
    verify: 'bash verify.sh',
    files: { ...scripts, secret: 'hidden', ...project({ permissions: { deny: ['Read(secret)'] } }) },
  });

  expect(result.reason).toBe('completed');
  expect(names.map(repo.lines)).toEqual([reached, reached, reached]);
});

test('the sandbox is on with no flag, in auto too, and hooks run outside it', async () => {
  const outside = scratch();
  const script = rounds([bash(`touch inside ${outside.path('command')}`)]);

  const { repo, model } = await runtime.run(script, {
    permissionMode: 'auto',
    ...hooked({ SessionStart: `touch ${outside.path('hook')}` }),
  });

  expect([repo.exists('inside'), outside.exists('hook'), outside.exists('command')]).toEqual([true, true, false]);
  expect(JSON.stringify(model.requests[0].body.system)).toContain('run in a sandbox');
  expect(repo.exists('.mcp.json')).toBe(false);
});

/** A file in the home folder of the worker's user. */
function inHome(name: string, content: string) {
  const file = path.join(runtime.rig.dir, name);
  fs.mkdirSync(path.dirname(file), { recursive: true });
  fs.writeFileSync(file, content);
  afterTest(() => fs.rmSync(file, { force: true }));
  return file;
}

describe('the file tools', () => {
  const grep = (folder: string) => call('Grep', { pattern: 'PRIVATE', path: folder, output_mode: 'content' });

  const named = ['Read(~/.ssh/config)', 'Edit(~/drafts/**)'];

  test.each([
    { permissionMode: 'bypassPermissions', allowedTools: named },
    { allowedTools: ['Read', 'Edit', ...named] },
  ])('keep to the boundary under %j, through a link too, except where a rule names the path', async (rights) => {
    const [key, notes] = [inHome('.ssh/id', 'PRIVATE key'), inHome('notes', 'PRIVATE but readable')];
    const [config, draft] = [inHome('.ssh/config', 'Host example'), `${inHome('drafts/old', '')}.new`];
    afterTest(() => fs.rmSync(draft, { force: true }));
    const repo = scratch();
    fs.symlinkSync(key, repo.path('link'));
    const script = rounds(
      [read(key), read('link'), write(`${notes}.new`), read(notes), grep(runtime.rig.dir)],
      [read(config), write(draft)],
    );

    const { model, result } = await runtime.run(script, { repo, ...rights });

    expect([0, 1, 2, 3, 4].map((at) => model.resultOf(0, at).text)).toEqual([
      expect.stringMatching(/hides .*\.ssh\/id.*sandbox\.filesystem\.allowRead/),
      expect.stringMatching(/hides .*\.ssh\/id/),
      expect.stringMatching(/read-only.*sandbox\.filesystem\.allowWrite/),
      expect.stringContaining('but readable'),
      `${notes}:1:PRIVATE but readable`,
    ]);
    expect([fs.existsSync(`${notes}.new`), result.permissionDenials.length]).toEqual([false, 3]);
    expect([model.resultOf(1).text, fs.existsSync(draft)]).toEqual([expect.stringContaining('Host'), true]);
  });

  test("see the /tmp and the caches that commands see, and leave the host's alone", async () => {
    inHome('.cargo/registry/old', '');
    const folder = `${scratch().dir}-inside`;
    const script = rounds(
      [write(`${folder}/script.sh`, 'echo PRIVATE > out; echo downloaded > ~/.cargo/registry/new')],
      [bash(`cd ${folder} && sh script.sh`)],
      [read(`${folder}/out`), grep('.'), read(`${runtime.rig.dir}/.cargo/registry/new`)],
    );

    const { model } = await runtime.run(script);

    expect([0, 1, 2].map((at) => model.resultOf(2, at).text)).toEqual(
      ['PRIVATE', 'out:1:PRIVATE', 'downloaded'].map((one) => expect.stringContaining(one)),
    );
    expect(fs.existsSync(folder)).toBe(false);
  });
});

test('a report that the check writes to /tmp is found', async () => {
  const report = `${scratch().dir}.tap`;
  const verify = `printf 'TAP version 13\\n1..1\\nok 1 - sum%s\\n' "$(cat mark)" > ${report}`;
  const scenario = { verify, testReport: report, verifyAttempts: 1, files: { mark: '' } };

  const { result } = await runtime.run(rounds([bash("echo ' # SKIP' > mark")]), scenario);

  expect(result).toMatchObject({ reason: 'verification_failed', result: expect.stringContaining('sum') });
});

test('the model and the user are told what stopped a command, and a person can let it out once', async () => {
  const notes = inHome('notes', 'old\n');
  const command = `echo new >> ${notes}`;
  const script = rounds([bash(command)], [bash(command, { dangerouslyDisableSandbox: true })], [bash(command)]);
  const session = await runtime.start(script, { permissionMode: 'bypassPermissions', approvalTimeout: '1h' });

  const [approval] = await waiting(session);
  expect(approval).toMatchObject({ detail: command, why: expect.stringContaining('OUTSIDE the sandbox') });
  await decide(session, approval, 'allow');
  await session.result();

  for (const told of [session.model.resultOf(0).text, noticesOf(session)])
    expect(told).toContain(`The sandbox keeps ${notes} read-only. An entry in sandbox.filesystem.allowWrite`);
  expect(fs.readFileSync(notes, 'utf8')).toBe('old\nnew\n');
});

test('a command outside is told where its /tmp is, and what it installs is then seen inside', async () => {
  const browser = path.join(path.dirname(inHome('.cache/other', '')), 'browser');
  const [note, outside] = [`${scratch().dir}-note`, { dangerouslyDisableSandbox: true }];
  const script = rounds(
    [bash(`touch ${note}; ! cat ${browser}`)],
    [bash(`cat ${note}`, outside)],
    [bash(`echo installed > ${browser}`, outside)],
    [bash(`cat ${browser}`)],
  );
  const session = await runtime.start(script, { approvalTimeout: '1h' });
  await decide(session, (await waiting(session))[0], 'allow');
  await session.result();

  expect(session.model.resultOf(1).text).toMatch(/\/tmp is another folder.*\/scratch\/.*-note/);
  expect(session.model.resultOf(3).text).toBe('installed');
});

test.each([
  ['no rule or hook', hooked({ PreToolUse: answers('PreToolUse', { permissionDecision: 'allow' }) }), 'Nobody can'],
  [
    'under allowUnsandboxedCommands: false, nobody',
    { approvalTimeout: '1h', files: project({ sandbox: { allowUnsandboxedCommands: false } }) },
    'lets no command run outside',
  ],
])('%s lets a command out', async (_, scenario, why) => {
  const { model, repo } = await runtime.run(rounds([bash('touch ran', { dangerouslyDisableSandbox: true })]), scenario);

  expect([model.resultOf(0).text, repo.exists('ran')]).toEqual([expect.stringContaining(why), false]);
});

test("a subagent and the check reach the session's server, and a follower is told once what stopped it", async () => {
  const get = 'curl -sS localhost:4567';
  const serveIt = `exec node -e "http.createServer((_, r) => r.end('served')).listen(4567, '127.0.0.1', () => fs.writeFileSync('pid', '' + process.pid))"`;
  const parent = rounds(
    [bash(`setsid env -i PATH="$PATH" sh serve.sh >/dev/null 2>&1 & ${awaitFile('pid')}`)],
    [call('Agent', { description: 'Ask', prompt: 'ASK-IT', run_in_background: false })],
  );
  const child = rounds([bash(`${get} > answer; touch ~/new`)], [bash('touch ~/new; true')]);
  const isChild = ({ body }) => JSON.stringify(body.messages[0]).includes('ASK-IT');

  const session = await runtime.run((asked) => (isChild(asked) ? child : parent)(asked), {
    permissionMode: 'acceptEdits',
    verify: get,
    files: { 'serve.sh': serveIt },
  });

  const { result, repo } = session;
  expect([result.reason, repo.read('answer')]).toEqual(['completed', 'served']);
  expect(await processIn(repo.dir, repo.read('pid'))).toBeUndefined();
  expect(noticesOf(session).match(/The sandbox keeps .*new read-only/g)).toHaveLength(1);
});

test('a session leaves no placeholder, even if its supervisor was killed', async () => {
  const session = await runtime.start(rounds([bash('touch begun; sleep 600')]), { files: { a: '' } });
  await until('the command', () => session.repo.exists('begun'));
  const [claim] = session.records('journal', /^toolu.*claim/);
  process.kill(JSON.parse(fs.readFileSync(claim, 'utf8')).value.supervisor.pid, 'SIGKILL');
  await session.result();

  expect(fs.readdirSync(session.repo.dir)).toEqual(['a', 'begun']);
});

test('a confined command reaches an allowed port and no other, and its folder carries over', async () => {
  const [allowed, other] = [await serve((response) => response.end()), await serve((response) => response.end())];
  const get = ({ port }) => `node -e "fetch('http://127.0.0.1:${port}').catch(() => {})"`;

  const { repo, model } = await runtime.run(rounds([bash(`${get(allowed)}; ${get(other)}; cd sub`), bash('pwd')]), {
    trust: true,
    files: {
      'sub/a': '',
      ...project({ sandbox: { enabled: true, network: { allowedDomains: [`localhost:${allowed.port}`] } } }),
    },
  });

  expect([allowed.requests.length, other.requests.length]).toEqual([1, 0]);
  expect(model.resultOf(0, 1).text).toBe(repo.path('sub'));
});

test('a session refuses to start if its sandbox does not work', async () => {
  const { rig } = runtime;
  const broken = scratch({ bwrap: '#!/bin/sh\necho No namespaces here. >&2; exit 1' });
  fs.chmodSync(broken.path('bwrap'), 0o755);
  rig.model.play(() => [text('Done.')]);

  const { code, stderr } = await rig.longhaul(['run', 'Go.'], {
    cwd: scratch().dir,
    env: { PATH: broken.dir + path.delimiter + process.env.PATH },
  }).ended;

  expect([code, rig.model.requests]).toEqual([1, []]);
  expect(stderr).toMatch(/does not work here.*No namespaces here.*--no-sandbox/s);
});

onLinux('a session', () => {
  test("reads the caller's registry through the caller's proxy, as do its subagent and its check", async () => {
    const [server, proxy] = [await registry('https', BASIC, BEHIND_PROXY), await companyProxy()];
    server.files['/simple/a/'] = 'package';
    const env = {
      PIP_INDEX_URL: `https://${LOGIN}@${server.host}/simple`,
      HTTPS_PROXY: proxy.url,
      SSL_CERT_FILE: scratch({ 'ca.pem': await companyCa() }).path('ca.pem'),
      MAVEN_OPTS: `-Xmx1g -Dhttps.proxyPassword=${TOKEN}`,
    };
    const fetch = 'curl -fsS "$PIP_INDEX_URL/a/"';
    const { rig } = runtime;
    rig.model.play(
      cast({
        [ROOT]: rounds(
          [bash(`${fetch}; echo; echo $MAVEN_OPTS`)],
          [agent('Look.')],
          [bash('curl -sS https://other.invalid')],
        ),
        'Look.': rounds([bash(fetch)]),
      }),
    );
    const { result } = await runAsCaller(rig, env, { cwd: scratch().dir, verify: fetch });

    expect(result.reason).toBe('completed');
    expect(resultsOf(rig.model, ROOT)[0].text).toMatch(/^package\n.*-Xmx1g .*proxyHost=127\.0\.0\.1[^\n]*$/);
    expect(resultsOf(rig.model, 'Look.')[0].text).toBe('package');
    expect(resultsOf(rig.model, ROOT)[2].text).toContain('other.invalid:443 is not in sandbox.network.allowedDomains');
    const search = `grep -rlF -e ${TOKEN} -e ${BASIC.split(' ')[1]} .longhaul temporal.db* || true`;
    expect(execFileSync('sh', ['-c', search], { cwd: rig.dir }).toString()).toBe('');
  });
});
