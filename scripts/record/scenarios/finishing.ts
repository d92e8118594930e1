// What happens beside the turns, and as the model finishes.
import { until } from '../../../test/support/rig/program';
import { bash, call, text, wait } from '../../../test/support/rig/script';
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
    let asked = 0;
    const bothAsked = wait(() => until('the second label', () => asked === 2));
    const script = inOrder([[bash('echo one')], [bash('echo two')], [bothAsked, ...DONE]], {
      label: (request) => ((asked += 1) === 1 ? [text('Printed a word')] : noAnswer(request)),
    });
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
