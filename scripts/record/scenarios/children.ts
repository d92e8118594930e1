// Sessions that start others.
import { until } from '../../../test/support/rig/program';
import { bash, call, rounds } from '../../../test/support/rig/script';
import { agent, cast, held, inBackground, inOrder, silence } from '../scripts';
import { ends, inPhase, question, type Scenario } from '../scenario';

const ROOT = 'Do the work.';

export const CHILDREN: Record<string, Scenario> = {
  async subagent(stage) {
    const script = cast({ [ROOT]: rounds([agent('helper')]), helper: rounds([bash('touch helped')]) });
    const session = await stage.start(script, { allowedTools: [], approvalTimeout: '1h', maxBudgetUsd: 5 });
    await session.approve(await question(session, 'helped'));
    await ends(session, 'completed');
  },

  async 'background-agents'(stage) {
    const listener = held();
    const parent = rounds(
      [inBackground('listener'), inBackground('endless')],
      [
        call('SendMessage', { to: 'listener', message: 'Hello.' }),
        call('TaskWait', { task_id: 'endless', timeout: 1 }),
      ],
      [call('TaskStop', { task_id: 'endless' })],
    );
    const session = await stage.start(cast({ [ROOT]: parent, listener: listener.script, endless: silence }));
    await inPhase(session, 'waiting');
    listener.open();
    await ends(session, 'completed');
  },

  /** One child reports to the next run, and the end of the other has to be found out. */
  async 'continue-as-new'(stage) {
    const [parent, reporter] = [held(), held()];
    const first = [inBackground('doomed'), inBackground('reporter')];
    const session = await stage.start(
      cast({ [ROOT]: inOrder([first, parent.script]), reporter: reporter.script, doomed: silence }),
    );
    await stage.untilAsked(4);
    await stage.fillHistory();
    await session.send('This is carried.');
    parent.open();
    await inPhase(session, 'waiting');
    const [doomed] = (await session.status()).children;
    await stage.workflow(doomed).terminate();
    await until('the loss', async () => (await session.status()).children.length === 1);
    reporter.open();
    await ends(session, 'completed');
  },

  'batch-tool': (stage) =>
    stage.run('completed', rounds([call('Batch', { items: ['one'], codemod: 'touch {{item}}', branch: 'result' })]), {
      allowedTools: ['Batch', 'Bash'],
    }),
};
