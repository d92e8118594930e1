// What is in the recorded home. test/upgrades/home.slow.test.ts counts on these names in every release's set.
import assert from 'node:assert/strict';
import { bash, call, rounds, text } from '../../../test/support/rig/script';
import { ends, inPhase, type Scenario } from '../scenario';
import { agent, byPrompt, heldReply, inOrder, longAnswer, noAnswer, SUMMARY } from '../scripts';

/** The commands whose output is recorded with the home. */
export const RECORDED_COMMANDS = [
  ['show', 'closed', '--output-format', 'jsonl'],
  ['log', 'closed', '--output-format', 'jsonl'],
  ['diff', 'closed'],
];

export const livedIn: Scenario = async (context) => {
  const batch = await context.batch(
    rounds([bash('echo merged work > good.txt')], [text('Wrote good.txt.')]),
    { items: ['good', 'unready'], setup: '[ {{item}} = good ]', verify: 'echo checked-{{item}}', branch: 'result' },
    'batch',
  );
  assert.equal((await batch.result()).counts.merged, 1);

  const helper = byPrompt({ helper: () => [text('The helper found nothing.')] });
  const remember = call('MemoryWrite', { file: 'MEMORY.md', content: '## Deploys\nNever on Fridays.' });
  const edit = call('Edit', { file_path: 'notes.txt', old_string: 'first', new_string: 'second' });
  const turns = [
    longAnswer(0, 600),
    [call('Read', { file_path: 'notes.txt' })],
    [edit, remember],
    [agent('helper')],
    helper,
  ];
  const closed = await context.start(inOrder([...turns, [text('The notes are edited.')]], { summary: () => SUMMARY }), {
    id: 'closed',
    prompt: 'Edit the notes.',
    allowedTools: ['Bash', 'Edit', 'MemoryWrite'],
    idleTimeout: '1h',
  });
  await inPhase(closed, 'idle');
  await closed.signal('compact', { to: 2 });
  await context.untilAsked(turns.length + 2);
  await inPhase(closed, 'idle');
  await closed.signal('setLimits', { idleTimeout: '0s' });
  await ends(closed, 'completed');

  // It is left in the first request of its second run, so that what it carried there matches the store.
  const first = heldReply([bash('echo once >> ledger')]);
  await context.start(inOrder([first.script, noAnswer]), { id: 'running', prompt: 'Keep the ledger.', verify: 'true' });
  await context.untilAsked(1);
  await context.fillHistory('running');
  first.open();
  await context.untilAsked(2);
};
