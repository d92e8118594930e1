// The ways in which a session falls short.
import assert from 'node:assert/strict';
import { SHARED_TASK_QUEUE } from '../../../src/core/session-api';
import { call, stop, text } from '../../../test/support/rig/script';
import { DONE, inOrder, musing, REFUSED, silence, SUMMARY } from '../scripts';
import { ends, type Scenario } from '../scenario';

const READ = [call('Read', { file_path: 'notes.txt' })];
const TOO_LONG = { status: 400, message: 'prompt is too long' };

export const ENDINGS: Record<string, Scenario> = {
  'max-turns': (stage) => stage.run('max_turns', () => READ, { maxTurns: 1 }),
  'max-budget': (stage) => stage.run('max_budget', () => READ, { maxBudgetUsd: 0.0001 }),
  'max-output-tokens': (stage) => stage.run('max_output_tokens', () => [text('Cut'), stop('max_tokens')]),
  'model-error': (stage) => stage.run('model_error', () => REFUSED),
  refusal: (stage) => stage.run('refusal', () => [text('Sure, '), stop('refusal')]),
  stuck: (stage) => stage.run('stuck', () => READ),
  'verification-failed': (stage) =>
    stage.run('verification_failed', () => DONE, { verify: 'false', verifyAttempts: 1 }),

  'prompt-too-long': (stage) =>
    stage.run('prompt_too_long', inOrder([musing(0), TOO_LONG, TOO_LONG, TOO_LONG], { summary: () => SUMMARY })),

  async 'stop-hook'(stage) {
    const command = `echo '{"continue": false, "stopReason": "Enough."}'`;
    const hooks = { Stop: [{ hooks: [{ type: 'command', command }] }] };
    stage.write('.claude/settings.json', JSON.stringify({ hooks }));
    await stage.run('stop_hook_prevented', () => DONE, { trust: true });
  },

  async deadline(stage) {
    const session = await stage.start(silence, { deadline: '1h' });
    await stage.untilAsked(1);
    await session.signal('setLimits', { deadline: '1s' });
    await ends(session, 'deadline');
  },

  async 'bad-input'(stage) {
    const options = { workflowId: stage.name, taskQueue: SHARED_TASK_QUEUE, args: [{ prompt: 'No folder.' }] };
    await assert.rejects(stage.rig.temporal.workflow.execute('agentSession', options));
    await stage.keep(stage.name);
    await assert.rejects(stage.run('completed', silence, { id: 'no-agent', agent: 'nobody' }), /nobody/);
  },
};
