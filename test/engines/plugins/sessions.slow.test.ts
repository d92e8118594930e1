import fs from 'node:fs';
import { PluginInstaller } from '../../../src/engines/plugins/installer';
import { PluginStore } from '../../../src/engines/plugins/plugin-store';
import { GarbageCollector } from '../../../src/features/gc/garbage-collector';
import { noticesOf, read } from '../../agent/pipeline/support';
import { agent, cast, failed, ok, requestsOf, ROOT, write } from '../../agent/subagents/cast';
import { bash, call, rounds, wait } from '../../support/rig/script';
import { awaitFile, useRuntime } from '../../support/runtime';
import { scratch, until } from '../../support/scratch';
import { markdown } from '../extensions/reading/places';
import { agentFile, homeWith, skillFile, timesIn } from '../extensions/support';
import { hookOn, KIT, LISTING, MANIFEST, under } from './support';

const runtime = useRuntime({ LONGHAUL_ENCRYPTION_KEY: 'ab'.repeat(32) });

/** A write that only the sandbox can stop, since no rule sees it. */
const scribble = (file: string) => bash(`node -e 'require("fs").writeFileSync("${file}", "x")' 2>&1 | grep EROFS`);
const load = (skill: string) => call('Skill', { skill });

test('an installed plugin is read and run in the sandbox but not changed, and outlasts its uninstall and gc', async () => {
  const shop = scratch({
    ...under('.', { [LISTING]: { name: 'shop', plugins: [{ name: 'kit', source: './kit' }] } }),
    ...under('kit', {
      ...KIT,
      'skills/release/SKILL.md': markdown(
        'description: Cuts a release.',
        'Now: !`cat ${CLAUDE_PLUGIN_ROOT}/notes.txt`',
      ),
      'hooks/hooks.json': { hooks: hookOn('Stop', `sh '\${CLAUDE_PLUGIN_ROOT}/stop.sh'`) },
      'stop.sh': 'echo stopped > "$CLAUDE_PLUGIN_DATA/log"',
      'notes.txt': 'FROM-THE-PLUGIN',
      'bin/kit-tool': '#!/bin/sh\necho TOOL-RAN',
      'agents/auditor.md': markdown('name: auditor\ndescription: Audits.'),
    }),
  });
  fs.chmodSync(shop.path('kit/bin/kit-tool'), 0o755);
  const { home, env } = runtime.rig;
  const installer = new PluginInstaller(new PluginStore(home), env, shop.path('none'), () => undefined);
  await installer.addMarketplace({ folder: shop.dir });
  const copy = await installer.copy(await installer.find('kit'));
  await installer.keep(copy);
  const notes = `${copy.folder}/notes.txt`;
  async function uninstall() {
    await installer.uninstall(copy.id);
    fs.utimesSync(copy.folder, 0, 0);
    const itRuns = { running: async () => ({ sessionIds: [], environmentIds: [] }), runningAmong: async (ids) => ids };
    await new GarbageCollector(env, false).sweepSessions(itRuns);
  }
  const script = cast({
    [ROOT]: rounds(
      [wait(uninstall), load('release')],
      [read(notes), bash('kit-tool'), write(notes), scribble(notes), read(`${home}/plugins/installed`)],
      [agent('AUDIT', { subagent_type: 'kit:auditor' })],
    ),
    AUDIT: rounds([bash(`kit-tool && cat ${notes}`)]),
  });

  const { model } = await runtime.run(script, { permissionMode: 'bypassPermissions' });

  const last = requestsOf(model, ROOT).at(-1);
  expect(last.shown).toContain('Now: FROM-THE-PLUGIN');
  expect([0, 1, 2, 3, 4].map((at) => model.resultOf(1, at))).toEqual([
    ok('FROM-THE-PLUGIN'),
    ok('TOOL-RAN'),
    failed('Permission denied'),
    ok('EROFS'),
    failed('Permission denied'),
  ]);
  expect(requestsOf(model, 'AUDIT').at(-1).shown).toMatch(/TOOL-RAN\W+n?FROM-THE-PLUGIN/);
  expect(fs.readFileSync(`${home}/plugins/data/kit@shop/log`, 'utf8')).toBe('stopped\n');
});

test("a plugin's command runs its block with the user's arguments", async () => {
  const kit = scratch(
    under('.', {
      [MANIFEST]: { name: 'kit' },
      'commands/start.md': markdown(
        'allowed-tools: Bash(${CLAUDE_PLUGIN_ROOT}/setup.sh:*)',
        '```!\n"${CLAUDE_PLUGIN_ROOT}/setup.sh" $ARGUMENTS\n```',
      ),
      'setup.sh': '#!/bin/sh\nprintf "[%s]" "$@"; exit 3',
    }),
  );
  fs.chmodSync(kit.path('setup.sh'), 0o755);
  const prompt = '/kit:start "Fix it; now" --most 3';

  const { model } = await runtime.run(rounds(), { prompt, pluginDir: [kit.dir], allowedTools: [] });

  expect(model.requests[0].shown).toContain('[Fix it; now][--most][3]');
  expect(model.requests[0].shown).toMatch(/code 3\.\] It was .*Fix it; now.*setup\.sh.*--most/);
});

test('a plugin in the workspace cannot be changed either, and a rule on its skill covers the bare name', async () => {
  const script = rounds([write('kit/new.sh'), scribble('kit/hooks/guard.sh'), load('release'), load('kit:release')]);
  const scenario = { files: under('kit', KIT), pluginDir: ['kit'], disallowedTools: ['Skill(kit:*)'] };

  const { repo, model } = await runtime.run(script, { ...scenario, permissionMode: 'bypassPermissions' });

  expect(model.resultOf(0, 1)).toEqual(ok('EROFS'));
  expect([repo.exists('kit/new.sh'), repo.read('kit/hooks/guard.sh')]).toEqual([false, 'exit 0\n']);
  expect(model.requests.at(-1).shown).not.toContain('RELEASE-STEPS');
});

test("a skill's hooks and effort hold once it is loaded, and one with paths is told of with such a file", async () => {
  const hooks = hookOn('PreToolUse', 'cat "$CLAUDE_SKILL_DIR/why" >&2; exit 2', 'Bash');
  const files = {
    ...skillFile('careful', 'STEPS', { hooks, effort: 'low' }),
    '.claude/skills/careful/why': 'NOT-NOW',
    ...skillFile('sql', 'STEPS', { paths: 'db/*.sql' }),
    'db/a.sql': '',
  };
  const script = rounds(
    [bash('touch before')],
    [load('careful'), bash('touch during')],
    [read('db/a.sql')],
    [read('db/a.sql')],
  );

  const { repo, model } = await runtime.run(script, { files, trust: true, effort: 'high' });

  expect(['before', 'during'].filter(repo.exists)).toEqual(['before']);
  expect(model.resultOf(1, 1)).toEqual(failed('NOT-NOW'));
  expect(model.requests.map(({ body }) => body.output_config.effort)).toEqual(['high', 'high', 'low', 'low', 'low']);
  expect(model.requests.map((asked) => timesIn(asked, 'About sql.'))).toEqual([0, 0, 0, 1, 1]);
});

test("a user's skill runs its script on its reference with its key in the sandbox, and names what it lacks first", async () => {
  const needs = (env: string[], bins: string[]) => ({ metadata: { acme: { requires: { env, bins } } } });
  const home = homeWith(runtime.rig, {
    ...skillFile('sign', 'STEPS', {
      ...needs(['SIGN_KEY'], ['sh']),
      'allowed-tools': 'Bash(sh ${CLAUDE_SKILL_DIR}/sign.sh)',
    }),
    '.claude/skills/sign/sign.sh': 'cat "${0%/*}/references/form.txt"; echo " ${#SIGN_KEY} $SIGN_KEY"',
    '.claude/skills/sign/references/form.txt': 'FORM',
    '.claude/settings.json': JSON.stringify({ env: { SIGN_KEY: 'open-sesame' } }),
    ...skillFile('lacking', '!`touch ran`', needs(['NO_SUCH_KEY'], ['no-such-program'])),
  });
  const script = rounds([load('lacking'), load('sign'), bash(`sh ${home.path('.claude/skills/sign/sign.sh')}`)]);

  const { model } = await runtime.run(script, { allowedTools: [] });

  expect(model.resultOf(0, 0).text).toMatch(/NO_SUCH_KEY in the environment.*no-such-program on the PATH/);
  expect(model.resultOf(0, 2)).toEqual(ok('FORM 11 [redacted SIGN_KEY]'));
});

test('an agent of type main only leads, and one of type sub is only delegated to', async () => {
  const files = { ...agentFile('boss', { type: 'main' }), ...agentFile('hand', { type: 'sub' }) };

  const session = await runtime.run(rounds([agent('x', { subagent_type: 'boss' })]), { files, agent: 'boss' });

  expect(session.model.resultOf(0).text).toMatch(/no subagent_type boss.*hand/);
  expect(noticesOf(session)).toBe('');
  await expect(runtime.run(rounds(), { files, agent: 'hand' })).rejects.toThrow('can only be delegated to');
});

test('with an encrypted store, no plain transcript is left by hooks that were interrupted', async () => {
  const settings = { hooks: hookOn('PreToolUse', `echo "$(cat)" > input; ${awaitFile('never')}`) };
  const files = under('.claude', { 'settings.json': settings });
  const session = await runtime.start(rounds([bash('true')]), { files, trust: true, idleTimeout: '1h' });
  await until('the hook runs', () => session.repo.lines('input').length > 0);
  const { transcript_path } = JSON.parse(session.repo.read('input'));
  expect(fs.readFileSync(transcript_path, 'utf8')).toContain('Do the work.');
  const ofKilledWorker = `${session.store.folder}/earlier.transcript.jsonl`;
  fs.copyFileSync(transcript_path, ofKilledWorker);

  await session.workflow.signal('interrupt');
  await until('it is removed', () => !fs.existsSync(transcript_path));
  await session.workflow.cancel();
  await session.result();

  expect(fs.existsSync(ofKilledWorker)).toBe(false);
});
