import { estimateJson } from '../../../src/agent/context/size';
import type { SessionStatus } from '../../../src/core/session-api';
import { call, rounds, text } from '../../support/rig/script';
import { useRuntime } from '../../support/runtime';
import { scratch, until } from '../../support/scratch';
import { memoryIn, remember } from './support';

const runtime = useRuntime();
const allowedTools = ['MemoryWrite'];

test('what one session saves, the next is told in a message', async () => {
  const { repo } = await runtime.run(
    rounds([remember('MEMORY.md', '## Build\nOLD\n\n## Style\nTABS\n')], [remember('MEMORY.md', '## Build\nNEW\n')]),
    { allowedTools },
  );
  const { model } = await runtime.run(rounds(), { repo });
  expect(model.requests[0]?.shown.match(/OLD|NEW|TABS/g)).toEqual(['NEW', 'TABS']);
  expect(JSON.stringify(model.requests[0]?.body.system)).not.toContain('TABS');
});

test('a topic file is read without a rule, and a wrong name is answered with the right ones', async () => {
  const repo = scratch();
  await memoryIn(runtime.rig.home, repo.dir).write('deploy.md', '## Deploy\nNever on Fridays.');
  const reads = ['deploy.md', 'deploys.md', '../../../settings.json'].map((file) => call('MemoryRead', { file }));
  const { model } = await runtime.run(rounds(reads), { repo });
  expect(model.resultOf(0, 0)).toEqual({ text: expect.stringContaining('Never on Fridays.'), isError: false });
  for (const position of [1, 2]) {
    expect(model.resultOf(0, position)).toEqual({ text: expect.stringContaining('are: deploy.md'), isError: true });
  }
});

test('a write without a rule waits for an approval, which shows its diff', async () => {
  const repo = scratch();
  const { edit, plain } = memoryIn(runtime.rig.home, repo.dir);
  edit('MEMORY.md', '## Build\nold\n');
  const script = rounds([remember('MEMORY.md', '## Build\nnew')]);
  const { workflow, result } = await runtime.start(script, { repo, approvalTimeout: '1h' });
  const pending = async () => (await workflow.query<SessionStatus>('status')).pendingApprovals;
  await until('the approval', async () => (await pending()).length > 0);

  const [approval] = await pending();
  expect(JSON.stringify(approval)).toMatch(/-old.*\+new/);
  expect(plain('MEMORY.md')).toBe('## Build\nold\n');
  await workflow.signal('decide', { toolUseId: approval?.toolUseId, decision: 'allow' });
  await result();
  expect(plain('MEMORY.md')).toBe('## Build\nnew\n');
});

test('the model is told why a secret, or an entry that has already expired, was not saved', async () => {
  const script = rounds([
    remember('MEMORY.md', '## Database\npassword: hunter2'),
    remember('MEMORY.md', '## Freeze\nNo deploys.', { expires: '2020-01-01' }),
  ]);
  const { model, repo } = await runtime.run(script, { allowedTools });
  expect(model.resultOf(0)).toEqual({ text: expect.stringContaining('a password on line 2'), isError: true });
  expect(model.resultOf(0, 1)).toEqual({ text: expect.stringContaining('has passed'), isError: true });
  expect(await memoryIn(runtime.rig.home, repo.dir).recall()).toBe('');
});

test('by default a session ends without a side call, and the two tools cost little', async () => {
  const { model } = await runtime.run(rounds([text('Done.')]));
  expect(model.requests.map(({ purpose }) => purpose)).toEqual(['turn']);
  const tools = model.requests[0]?.body.tools?.filter((tool) => 'name' in tool && tool.name.startsWith('Memory'));
  expect(tools).toHaveLength(2);
  expect(estimateJson(tools)).toBeLessThan(220);
});
