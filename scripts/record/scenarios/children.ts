// Sessions that start others.
import { until } from '../../../test/support/rig/program';
import { bash, call, rounds } from '../../../test/support/rig/script';
import { ends, inPhase, pendingApproval, type Scenario } from '../scenario';
import { agent, byPrompt, heldReply, inBackground, inOrder, noAnswer } from '../scripts';

const ROOT = 'Do the work.';

export const CHILDREN: Record<string, Scenario> = {
  async subagent(context) {
    const script = byPrompt({ [ROOT]: rounds([agent('helper')]), helper: rounds([bash('touch helped')]) });
    const session = await context.start(script, { allowedTools: [], approvalTimeout: '1h', maxBudgetUsd: 5 });
    await session.approve(await pendingApproval(session, 'helped'));
    await ends(session, 'completed');
  },

  async 'background-agents'(context) {
    const listener = heldReply();
    const parent = rounds(
      [inBackground('listener'), inBackground('endless')],
      [
        call('SendMessage', { to: 'listener', message: 'Hello.' }),
        call('TaskWait', { task_id: 'endless', timeout: 1 }),
      ],
      [call('TaskStop', { task_id: 'endless' })],
    );
    const session = await context.start(byPrompt({ [ROOT]: parent, listener: listener.script, endless: noAnswer }));
    await inPhase(session, 'waiting');
    listener.open();
    await ends(session, 'completed');
  },

  /** One child reports to the next run, and the end of the other has to be found out. */
  async 'continue-as-new'(context) {
    const [parent, reporter] = [heldReply(), heldReply()];
    const first = [inBackground('doomed'), inBackground('reporter')];
    const session = await context.start(
      byPrompt({ [ROOT]: inOrder([first, parent.script]), reporter: reporter.script, doomed: noAnswer }),
    );
    await context.untilAsked(4);
    await context.fillHistory();
    await session.send('This is carried.');
    parent.open();
    await inPhase(session, 'waiting');
    const [doomed] = (await session.status()).children;
    await context.workflow(doomed).terminate();
    await until('the loss', async () => (await session.status()).children.length === 1);
    reporter.open();
    await ends(session, 'completed');
  },

  'batch-tool': (context) =>
    context.run('completed', rounds([call('Batch', { items: ['one'], codemod: 'touch {{item}}', branch: 'result' })]), {
      allowedTools: ['Batch', 'Bash'],
    }),
};
