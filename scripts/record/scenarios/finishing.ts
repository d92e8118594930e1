// What happens beside the turns, and as the model finishes.
import { until } from '../../../test/support/rig/program';
import { bash, call, rounds, type Script, text, wait } from '../../../test/support/rig/script';
import { ends, pendingApproval, type Scenario } from '../scenario';
import { DONE, inOrder, noAnswer } from '../scripts';

const EVERYTHING = {
  command: process.execPath,
  args: [require.resolve('@modelcontextprotocol/server-everything/dist/index.js')],
};

export const FINISHING: Record<string, Scenario> = {
  'failure-reminder': (context) => context.run('completed', inOrder([[bash('exit 3')]])),

  /** The first label is written, and the second is given up as the session ends. */
  async labels(context) {
    let isSecondAsked = false;
    const isFirstWritten = async (): Promise<boolean | undefined> =>
      (await context.workflow().fetchHistory()).events?.some((event) => event.timerFiredEventAttributes);
    const turns = rounds(
      [bash('echo one')],
      [wait(() => until('the first label', isFirstWritten)), bash('echo two')],
      [wait(() => until('the second label', () => isSecondAsked)), ...DONE],
    );
    // It goes by what is asked, and counts nothing, since any request may be made again.
    const script: Script = (asked) => {
      if (asked.purpose !== 'label') return turns(asked);
      if (asked.shown.includes('echo one')) return [text('Printed a word')];
      isSecondAsked = true;
      return noAnswer(asked);
    };
    await context.run('completed', script, { labelRounds: true });
  },

  /** A call comes back for a second wait, after it has begun. */
  async elicitation(context) {
    const session = await context.start(inOrder([[call('mcp__everything__trigger-elicitation-request', {})]]), {
      mcpConfig: [JSON.stringify({ mcpServers: { everything: EVERYTHING } })],
      allowedTools: ['mcp__everything'],
      approvalTimeout: '1h',
    });
    await session.approve(await pendingApproval(session, 'elicitation'), { name: 'A name' });
    await ends(session, 'completed');
  },
};
