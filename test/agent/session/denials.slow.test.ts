import { fold, snapshotOf } from '../../../src/agent/context/conversation';
import { Conversations } from '../../../src/agent/context/conversations';
import { lastDenial } from '../../../src/agent/context/denials';
import { bash, call, rounds, text } from '../../support/rig/script';
import { useRuntime } from '../../support/runtime';
import { scratch } from '../../support/scratch';

const runtime = useRuntime();
const files = { 'a.txt': 'a\n' };
const SED = "sed -i 's/a/b/' a.txt";
const EXPLAINED = `Bash(${SED}) was denied, since nobody could be asked. To allow it, add Bash(sed *) to allowedTools.`;

async function viewAfter(...[script, scenario]: Parameters<typeof runtime.run>) {
  const { store } = await runtime.run(script, { files, allowedTools: ['Write'], ...scenario });
  return new Conversations(store.transcript).at((await store.latest.get())!);
}

test('an agent that only read or failed after a denial was stopped by it, also in a new epoch', async () => {
  const view = await viewAfter(
    rounds(
      [call('Write', { file_path: 'b.txt', content: 'b' }), bash(SED)],
      [call('Write', { file_path: 'a.txt/c', content: 'c' })],
      [text('I may not.')],
    ),
  );
  const snapshot = JSON.parse(JSON.stringify(snapshotOf({ ...view, parts: [] })));
  const compacted = fold(undefined, { id: 'epoch', parent: null, kind: 'epoch', change: { cause: 'start' }, snapshot });

  expect(lastDenial(view)).toEqual({ text: EXPLAINED, wasLastCall: true });
  expect(lastDenial(compacted)).toEqual(lastDenial(view));
});

test('an agent that found another way was not stopped, also in a new epoch', async () => {
  const view = await viewAfter(rounds([bash(SED)], [call('Read', { file_path: 'a.txt' })], [text('Done.')]));

  expect(lastDenial(view)).toEqual({ text: EXPLAINED, wasLastCall: false });
  expect(lastDenial(snapshotOf({ ...view, parts: [] }))?.wasLastCall).toBe(false);
});

test('there is nothing to say if no call was denied', async () => {
  expect(lastDenial(await viewAfter(rounds([bash('ls')], [text('Done.')])))).toBeUndefined();
});

const objecting = { PreToolUse: [{ hooks: [{ type: 'command', command: 'echo Not today. >&2; exit 2' }] }] };

test.each([
  ['a deny rule', { disallowedTools: ['Bash(sed *)'] }, /was denied\. The rule Bash\(sed \*\) in .* denies/],
  ['plan mode', { permissionMode: 'plan' }, /was denied\. Plan mode allows only/],
  [
    'a hook',
    { trust: true, files: { '.claude/settings.json': JSON.stringify({ hooks: objecting }) } },
    /was denied\. A PreToolUse hook objects: .*Not today/,
  ],
  ['the mode dontAsk', { permissionMode: 'dontAsk' }, /nobody could be asked\. To allow it, add Bash\(sed \*\)/],
  ['a timeout', { approvalTimeout: '1s' }, /nobody answered in time\. To allow it, add Bash\(sed \*\)/],
] as const)('a denial by %s says so', async (_, scenario, words) => {
  const view = await viewAfter(rounds([bash(SED)], [text('I may not.')]), scenario);

  expect(lastDenial(view)?.text).toMatch(words);
});

test("the closing summary names each denied call once, without the workspace's path", async () => {
  const repo = scratch(files);
  const writing = call('Write', { file_path: repo.path('b.txt'), content: 'b' });
  runtime.rig.configure({});
  runtime.rig.model.play(rounds([bash(SED)], [writing], [bash(SED)], [text('I may not.')]));

  const { stderr } = await runtime.rig.longhaul(['run', 'Go.'], { cwd: repo.dir }).ended;

  expect(stderr.trimEnd().split('\n').slice(-3)).toEqual([
    EXPLAINED,
    'Write(b.txt) was denied, since nobody could be asked. To allow it, add Edit to allowedTools.',
    expect.stringMatching(/^completed after 4 turns/),
  ]);
  expect(stderr.split(EXPLAINED)).toHaveLength(2);
});
