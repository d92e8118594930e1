// What a user can do to a session.
import { bash, call, rounds } from '../../../test/support/rig/script';
import { ends, inPhase, pendingApproval, type Scenario } from '../scenario';
import { agent, DONE, inOrder, NO_CREDIT, noAnswer, UNTIL_GO } from '../scripts';

const ATTENDED = { allowedTools: [], approvalTimeout: '1h' };
const QUESTIONS = [{ question: 'Which?', options: [{ label: 'A' }, { label: 'B' }] }];

export const STEERING: Record<string, Scenario> = {
  async approvals(context) {
    const calls = [bash('touch given'), bash('touch denied'), call('AskUserQuestion', { questions: QUESTIONS })];
    const session = await context.start(
      rounds(...calls.map((one) => [one]), [call('Write', { file_path: 'never', content: '' })]),
      ATTENDED,
    );
    await session.approve(await pendingApproval(session, 'given'));
    await session.deny(await pendingApproval(session, 'denied'), 'Not that.');
    await session.approve(await pendingApproval(session, 'AskUserQuestion'), { 'Which?': 'A' });
    await pendingApproval(session, 'never');
    await session.cancel();
    await ends(session, 'cancelled');
  },

  'approval-timeout': (context) =>
    context.run('completed', rounds([bash('touch late')]), { ...ATTENDED, approvalTimeout: '1s' }),

  async interruptions(context) {
    const session = await context.start(inOrder([noAnswer, [bash(UNTIL_GO)], [bash('touch again; sleep 600')]]));
    await context.untilAsked(1);
    await session.signal('interrupt', undefined);
    await inPhase(session, 'interrupted');
    await session.send('Try a command.');

    await context.untilExists('begun');
    await session.signal('pause', undefined);
    await session.send('And another.');
    await context.workflow().signal('misspelt');
    context.write('go', '');
    await inPhase(session, 'paused');
    await session.signal('resume', undefined);

    await context.untilExists('again');
    await session.signal('interrupt', undefined);
    await inPhase(session, 'interrupted');
    await session.signal('resume', undefined);
    await ends(session, 'completed');
  },

  /** A subagent is refused, and then the session itself, which continues as new while it holds. */
  async hold(context) {
    const session = await context.start(inOrder([[agent('Look.')], NO_CREDIT, DONE, NO_CREDIT, NO_CREDIT]));
    await inPhase(session, 'paused');
    await session.signal('resume', undefined);
    await context.untilAsked(4);
    await inPhase(session, 'paused');
    await context.fillHistory(session.id, 'prepare');
    // The server says that a history is large only with the next workflow task.
    await session.signal('prepare', undefined);
    await context.untilAsked(5);
    await inPhase(session, 'paused');
    await session.signal('resume', undefined);
    await ends(session, 'completed');
  },

  async idle(context) {
    const session = await context.start(rounds(), { idleTimeout: '1h' });
    await inPhase(session, 'idle');
    await session.signal('prepare', undefined);
    await inPhase(session, 'idle');
    await session.signal('setLimits', { idleTimeout: '2s', maxBudgetUsd: 5 });
    await session.send('More.');
    await ends(session, 'completed');
  },

  async cancel(context) {
    const session = await context.start(rounds([bash(UNTIL_GO), bash('touch later')]));
    await context.untilExists('begun');
    await session.send('This is never answered.');
    await session.cancel();
    await ends(session, 'cancelled');
  },
};
