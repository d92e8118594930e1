// The ways in which a session goes on by itself.
import { setTimeout as sleep } from 'node:timers/promises';
import type Anthropic from '@anthropic-ai/sdk';
import { SHARED_TASK_QUEUE } from '../../../src/core/session-api';
import { until } from '../../../test/support/rig/program';
import { bash, call, type Reply, rounds, stop, text, thinking } from '../../../test/support/rig/script';
import { DONE, held, inOrder, musing, REFUSED, silence, SUMMARY, UNTIL_GO } from '../scripts';
import { ends, type Scenario } from '../scenario';

const OVERLOADED = { status: 529, message: 'Overloaded' };
const CUT = [text('Cut'), stop('max_tokens')];
const STAGING = { maxTokens: 30_000, segmentMessages: 2, stageAt: 0.6 };
const musings = (count: number): Reply[] => Array.from({ length: count }, (_, turn) => musing(turn));

const UNDOABLE_TOOL = `export default ({ defineTool, z }) => [defineTool({
  name: 'Send', description: 'Sends.', input: z.object({}), run: () => ({ text: 'Sent.' }),
  compensation: { describe: () => 'Recall it', run: async () => {} },
})];`;

export const LOOP: Record<string, Scenario> = {
  recoveries: (stage) =>
    stage.run(
      'completed',
      inOrder([
        CUT,
        CUT,
        [text('So far.'), stop('pause_turn')],
        [text('Odd'), stop('server_timeout' as Anthropic.StopReason)],
        [thinking('Stale.'), call('Read', { file_path: 'notes.txt' })],
        { status: 400, message: 'The block is bound to a different conversation' },
        OVERLOADED,
        OVERLOADED,
        OVERLOADED,
      ]),
      { fallbackModel: 'claude-sonnet-5-6' },
    ),

  prompting: (stage) =>
    stage.run('completed', rounds([call('TodoWrite', { todos: [{ content: 'Write', status: 'pending' }] })]), {
      tokenTarget: 1_000_000,
    }),

  async checks(stage) {
    const command = `grep -q '"stop_hook_active":true' || { echo Add tests. >&2; exit 2; }`;
    const hooks = { Stop: [{ hooks: [{ type: 'command', command }] }] };
    stage.write('.claude/settings.json', JSON.stringify({ hooks }));
    const judge = inOrder([[text('FAIL: there is no changelog.')], [text('PASS')]]);
    await stage.run('completed', inOrder([DONE, DONE, [bash('touch fixed')]], { judge }), {
      verify: 'test -e fixed',
      judge: 'There is a changelog.',
      trust: true,
    });
  },

  compaction: (stage) =>
    stage.run('completed', inOrder(musings(6), { summary: inOrder([REFUSED, SUMMARY]) }), {
      settings: { context: { maxTokens: 20_000 } },
    }),

  staging: (stage) =>
    stage.run('completed', inOrder(musings(8), { summary: () => SUMMARY }), { settings: { context: STAGING } }),

  async 'side-calls-given-up'(stage) {
    const session = await stage.start(inOrder(musings(6), { summary: silence, memory: silence }), {
      settings: { context: STAGING, memory: { extract: true } },
    });
    await until('the extraction', () => stage.rig.model.requests.some(({ purpose }) => purpose === 'memory'));
    await session.signal('interrupt', undefined);
    await ends(session, 'completed');
  },

  async tools(stage) {
    const last = held();
    const session = await stage.start(
      inOrder([
        [bash('cat notes.txt'), bash('cat absent'), call('Write', { file_path: 'late.txt', content: '' })],
        [bash(`${UNTIL_GO}; touch ended`, { run_in_background: true })],
        last.script,
      ]),
    );
    await stage.untilAsked(3);
    stage.write('go', '');
    await stage.untilExists('ended');
    // The supervisor notes the exit a moment later.
    await sleep(500);
    last.open();
    await ends(session, 'completed');
  },

  async 'shared-queue'(stage) {
    stage.rig.model.play(rounds());
    const options = { workflowId: stage.name, taskQueue: SHARED_TASK_QUEUE };
    await stage.rig.temporal.workflow.execute('agentSession', {
      ...options,
      args: [{ prompt: 'Hello.', cwd: stage.cwd }],
    });
    await stage.keep(stage.name);
    await stage.run('completed', rounds(), { resume: stage.name, prompt: 'Again.' });
  },

  async memory(stage) {
    const lesson = [call('MemoryWrite', { file: 'MEMORY.md', content: '## Deploys\nNever on Fridays.' })];
    const extraction = held(lesson);
    const session = await stage.start(inOrder([], { memory: extraction.script, dream: () => DONE }), {
      settings: { memory: { extract: true, dream: true, dreamAfterSessions: 1, dreamAfterHours: 0 } },
    });
    await stage.untilAsked(2);
    await session.send('One more thing, while you close.');
    extraction.open();
    await ends(session, 'completed');
    await stage.workflow(await stage.idOf('agentDream')).result();
  },

  async 'new-worker'(stage) {
    const { rig } = stage;
    const session = await stage.start(rounds([bash(UNTIL_GO)]));
    await stage.untilExists('begun');
    stage.write('send.mjs', UNDOABLE_TOOL);
    const settings = { toolModules: [`${stage.cwd}/send.mjs`] };
    rig.configure(settings);
    await rig.replaceWorker();
    stage.write('go', '');
    await ends(session, 'completed');

    await stage.run('completed', rounds([call('Send', {})]), { id: 'undone', allowedTools: ['Send'], settings });
    await rig.longhaul(['rewind', 'undone', '--to', '0', '--yes', '--compensate']).ended;
    await stage.keep(await stage.idOf('agentCompensation'));
  },
};
