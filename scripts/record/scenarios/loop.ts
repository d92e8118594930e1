// The ways in which a session goes on by itself, and in which it falls short.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { SHARED_TASK_QUEUE } from '../../../src/core/session-api';
import { until } from '../../../test/support/rig/program';
import { bash, call, type Reply, rounds, stop, text, thinking } from '../../../test/support/rig/script';
import { ends, type Scenario } from '../scenario';
import { DONE, heldReply, inOrder, longAnswer, noAnswer, REFUSED, SUMMARY, UNTIL_GO } from '../scripts';

const OVERLOADED = { status: 529, message: 'Overloaded' };
const CUT = [text('Cut'), stop('max_tokens')];
const STAGING = { maxTokens: 30_000, segmentMessages: 2, stageAt: 0.6 };
const longAnswers = (count: number): Reply[] => Array.from({ length: count }, (_, turn) => longAnswer(turn));

const UNDOABLE_TOOL = `export default ({ defineTool, z }) => [defineTool({
  name: 'Send', description: 'Sends.', input: z.object({}), run: () => ({ text: 'Sent.' }),
  compensation: { describe: () => 'Recall it', run: async () => {} },
})];`;

export const LOOP: Record<string, Scenario> = {
  recoveries: (context) =>
    context.run(
      'completed',
      inOrder([
        CUT,
        CUT,
        [text('So far.'), stop('pause_turn')],
        [],
        [thinking('Stale.'), call('Read', { file_path: 'notes.txt' })],
        { status: 400, message: 'The block is bound to a different conversation' },
        OVERLOADED,
        OVERLOADED,
        OVERLOADED,
      ]),
      { fallbackModel: 'claude-sonnet-5-6' },
    ),

  prompting: (context) =>
    context.run('completed', rounds([call('TodoWrite', { todos: [{ content: 'Write', status: 'pending' }] })]), {
      tokenTarget: 1_000_000,
    }),

  async checks(context) {
    const command = `grep -q '"stop_hook_active":true' || { echo Add tests. >&2; exit 2; }`;
    const hooks = { Stop: [{ hooks: [{ type: 'command', command }] }] };
    context.write('.claude/settings.json', JSON.stringify({ hooks }));
    const judge = inOrder([[text('FAIL: there is no changelog.')], [text('PASS')]]);
    await context.run('completed', inOrder([DONE, DONE, [bash('touch fixed')]], { judge }), {
      verify: 'test -e fixed',
      judge: 'There is a changelog.',
      trust: true,
    });
  },

  compaction: (context) =>
    context.run('completed', inOrder(longAnswers(6), { summary: inOrder([REFUSED, SUMMARY]) }), {
      settings: { context: { maxTokens: 20_000 } },
    }),

  staging: (context) =>
    context.run('completed', inOrder(longAnswers(8), { summary: () => SUMMARY }), { settings: { context: STAGING } }),

  async 'side-calls-given-up'(context) {
    const session = await context.start(inOrder(longAnswers(6), { summary: noAnswer, memory: noAnswer }), {
      settings: { context: STAGING, memory: { extract: true } },
    });
    await until('the extraction', () => context.rig.model.requests.some(({ purpose }) => purpose === 'memory'));
    await session.signal('interrupt', undefined);
    await ends(session, 'completed');
  },

  async tools(context) {
    const last = heldReply();
    const session = await context.start(
      inOrder([
        [bash('cat notes.txt'), bash('cat absent'), call('Write', { file_path: 'late.txt', content: '' })],
        [bash(`${UNTIL_GO}; touch ended`, { run_in_background: true })],
        last.script,
      ]),
    );
    await context.untilAsked(3);
    context.write('go', '');
    await context.untilExists('ended');
    // The supervisor notes the exit a moment later.
    await sleep(500);
    last.open();
    await ends(session, 'completed');
  },

  async 'shared-queue'(context) {
    context.rig.model.play(rounds());
    const options = { workflowId: context.name, taskQueue: SHARED_TASK_QUEUE };
    await context.rig.temporal.workflow.execute('agentSession', {
      ...options,
      args: [{ prompt: 'Hello.', cwd: context.cwd }],
    });
    await context.record(context.name);
    await context.run('completed', rounds(), { resume: context.name, prompt: 'Again.' });
  },

  async memory(context) {
    const lesson = [call('MemoryWrite', { file: 'MEMORY.md', content: '## Deploys\nNever on Fridays.' })];
    const extraction = heldReply(lesson);
    const session = await context.start(inOrder([], { memory: extraction.script, dream: () => DONE }), {
      settings: { memory: { extract: true, dream: true, dreamAfterSessions: 1, dreamAfterHours: 0 } },
    });
    await context.untilAsked(2);
    await session.send('One more thing, while you close.');
    extraction.open();
    await ends(session, 'completed');
    await context.workflow(await context.idOf('agentDream')).result();
  },

  async 'new-worker'(context) {
    const { rig } = context;
    const session = await context.start(rounds([bash(UNTIL_GO)]));
    await context.untilExists('begun');
    context.write('send.mjs', UNDOABLE_TOOL);
    const settings = { toolModules: [`${context.cwd}/send.mjs`] };
    rig.configure(settings);
    await rig.replaceWorker();
    context.write('go', '');
    await ends(session, 'completed');

    await context.run('completed', rounds([call('Send', {})]), { id: 'undone', allowedTools: ['Send'], settings });
    await rig.longhaul(['rewind', 'undone', '--to', '0', '--yes', '--compensate']).ended;
    await context.record(await context.idOf('agentCompensation'));
  },
};

const READ = [call('Read', { file_path: 'notes.txt' })];
const TOO_LONG = { status: 400, message: 'prompt is too long' };

export const ENDINGS: Record<string, Scenario> = {
  'max-turns': (context) => context.run('max_turns', () => READ, { maxTurns: 1 }),
  'max-budget': (context) => context.run('max_budget', () => READ, { maxBudgetUsd: 0.0001 }),
  'max-output-tokens': (context) => context.run('max_output_tokens', () => [text('Cut'), stop('max_tokens')]),
  'model-error': (context) => context.run('model_error', () => REFUSED),
  refusal: (context) => context.run('refusal', () => [text('Sure, '), stop('refusal')]),
  stuck: (context) => context.run('stuck', () => READ),
  'verification-failed': (context) =>
    context.run('verification_failed', () => DONE, { verify: 'false', verifyAttempts: 1 }),

  'prompt-too-long': (context) =>
    context.run('prompt_too_long', inOrder([longAnswer(0), TOO_LONG, TOO_LONG, TOO_LONG], { summary: () => SUMMARY })),

  async 'stop-hook'(context) {
    const command = `echo '{"continue": false, "stopReason": "Enough."}'`;
    const hooks = { Stop: [{ hooks: [{ type: 'command', command }] }] };
    context.write('.claude/settings.json', JSON.stringify({ hooks }));
    await context.run('stop_hook_prevented', () => DONE, { trust: true });
  },

  async deadline(context) {
    const session = await context.start(noAnswer, { deadline: '1h' });
    await context.untilAsked(1);
    await session.signal('setLimits', { deadline: '1s' });
    await ends(session, 'deadline');
  },

  async 'bad-input'(context) {
    const options = { workflowId: context.name, taskQueue: SHARED_TASK_QUEUE, args: [{ prompt: 'No folder.' }] };
    await assert.rejects(context.rig.temporal.workflow.execute('agentSession', options));
    await context.record(context.name);
    await assert.rejects(context.run('completed', noAnswer, { id: 'no-agent', agent: 'nobody' }), /nobody/);
  },
};
