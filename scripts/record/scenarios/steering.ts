// What a user can do to a session.
import { bash, call, rounds } from '../../../test/support/rig/script';
import { inOrder, silence, UNTIL_GO } from '../scripts';
import { ends, inPhase, question, type Scenario } from '../scenario';

const ATTENDED = { allowedTools: [], approvalTimeout: '1h' };
const QUESTIONS = [{ question: 'Which?', options: [{ label: 'A' }, { label: 'B' }] }];

export const STEERING: Record<string, Scenario> = {
  async approvals(stage) {
    const calls = [bash('touch given'), bash('touch denied'), call('AskUserQuestion', { questions: QUESTIONS })];
    const session = await stage.start(
      rounds(...calls.map((one) => [one]), [call('Write', { file_path: 'never', content: '' })]),
      ATTENDED,
    );
    await session.approve(await question(session, 'given'));
    await session.deny(await question(session, 'denied'), 'Not that.');
    await session.approve(await question(session, 'AskUserQuestion'), { 'Which?': 'A' });
    await question(session, 'never');
    await session.cancel();
    await ends(session, 'cancelled');
  },

  'approval-timeout': (stage) =>
    stage.run('completed', rounds([bash('touch late')]), { ...ATTENDED, approvalTimeout: '1s' }),

  async interruptions(stage) {
    const session = await stage.start(inOrder([silence, [bash(UNTIL_GO)], [bash('touch again; sleep 600')]]));
    await stage.untilAsked(1);
    await session.signal('interrupt', undefined);
    await inPhase(session, 'interrupted');
    await session.send('Try a command.');

    await stage.untilExists('begun');
    await session.signal('pause', undefined);
    await session.send('And another.');
    await stage.workflow().signal('misspelt');
    stage.write('go', '');
    await inPhase(session, 'paused');
    await session.signal('resume', undefined);

    await stage.untilExists('again');
    await session.signal('interrupt', undefined);
    await inPhase(session, 'interrupted');
    await session.signal('resume', undefined);
    await ends(session, 'completed');
  },

  async idle(stage) {
    const session = await stage.start(rounds(), { idleTimeout: '1h' });
    await inPhase(session, 'idle');
    await session.signal('prepare', undefined);
    await inPhase(session, 'idle');
    await session.signal('setLimits', { idleTimeout: '2s', maxBudgetUsd: 5 });
    await session.send('More.');
    await ends(session, 'completed');
  },

  async cancel(stage) {
    const session = await stage.start(rounds([bash(UNTIL_GO), bash('touch later')]));
    await stage.untilExists('begun');
    await session.send('This is never answered.');
    await session.cancel();
    await ends(session, 'cancelled');
  },
};
