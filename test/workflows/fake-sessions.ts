import { randomUUID } from 'node:crypto';
import { Context } from '@temporalio/activity';
import type { AccountRefusal, ModelOutcome } from '../../src/core/outcomes';
import type { Activities, Step } from '../../src/core/ports';
import type { Phase, SessionResult, SessionStatus } from '../../src/core/session-api';
import type { SessionInput } from '../../src/core/session-input';
import { NO_SPEND } from '../../src/core/spend';
import type { CallFacts, CallStatus } from '../../src/core/tool-calls';
import { until } from '../support/scratch';
import { useWorkflows } from '../support/workflows';

const LONG_HISTORY_BYTES = 300_000;

/** The answer to one session's `nth` request, which counts from 0. */
export type FakeModel = (nth: number, step: Step) => FakeAnswer | Promise<FakeAnswer>;
type FakeAnswer = ModelOutcome | AccountRefusal;

interface Scenario extends Partial<SessionInput> {
  /** By the child's name. One that is left out finishes at once. */
  children?: Record<string, FakeModel>;
  fakes?: Partial<Activities>;
  taskQueue?: string;
}

export const spendOf = (costUsd: number) => ({ ...NO_SPEND, costUsd });
export const reportOf = (status: CallStatus = 'ok') => ({ status, preview: '', fingerprint: randomUUID() });
export const never = () => new Promise<never>(() => undefined);

export function finish(more: object = {}): ModelOutcome {
  const facts = { preview: '', todos: 'none', hasNews: false, needsCheck: false } as const;
  return { kind: 'finished', head: 'head', spend: NO_SPEND, ...facts, ...more };
}

/**
 * An answer with calls. A call's id says what it does: `ask…` needs approval, `endless…` runs until it is stopped,
 * `failing…` fails, and `agent NAME` and `background NAME` start a child. Any other succeeds.
 */
export function calling(calls: (string | Partial<CallFacts>)[], costUsd = 0): ModelOutcome {
  const facts = calls
    .map((call) => (typeof call === 'string' ? { toolUseId: call } : call))
    .map(({ toolUseId = '', ...more }) => {
      const traits = { isConcurrencySafe: true, isCommand: false, startsChild: false, onInterrupt: 'cancel' } as const;
      return { toolUseId, summary: toolUseId, ...traits, ...more };
    });
  return { kind: 'tool_calls', head: 'head', spend: spendOf(costUsd), preview: '', shouldStage: false, calls: facts };
}

/** These answers, and then it finishes, unless a child is running. */
export const answers =
  (...outcomes: (FakeAnswer | Promise<FakeAnswer>)[]): FakeModel =>
  (nth, { children }) =>
    outcomes[nth] ?? finish({ children });

/** Spends `dollars` in each of so many turns, and then finishes. */
export const spending =
  (dollars: number, turns = Infinity): FakeModel =>
  (nth) =>
    nth < turns ? calling([`read ${nth}`], dollars) : finish();

/** A model that gives no answer until the test releases it. */
export function held(model: FakeModel = answers()) {
  let release!: () => void;
  const released = new Promise<void>((resolve) => (release = resolve));
  return Object.assign((nth: number, step: Step) => released.then(() => model(nth, step)), { release });
}

export const DEFAULT_FAKES: Partial<Activities> = {
  openSession: async () => ({ head: 'head', earlierTurns: 0, limits: {}, listing: { memo: { cwd: '/work' } } }),
  checkpointRest: async () => undefined,
  checkWork: async () => ({ kind: 'checked', head: 'head', spend: NO_SPEND }),
  abandonStep: async () => ({ kind: 'abandoned', head: 'head', spend: NO_SPEND }),
  stopTool: async () => reportOf('interrupted'),
  callOffTool: async () => undefined,
  closeSession: async () => ({ head: 'head', lastWords: 'Done.', permissionDenials: [] }),
  notifyOfSession: async () => undefined,
  releaseSession: async () => undefined,
  async runTool({ sessionId, toolUseId }, { canAsk, reply, handedBack }) {
    const [kind, name] = toolUseId.split(' ');
    if (kind === 'endless') return never();
    if (kind === 'ask' && canAsk && !reply)
      return { sessionId, toolUseId, tool: 'Bash', summary: toolUseId, why: 'No rule allows it.', detail: '' };
    if (kind === 'ask') return reportOf(reply?.decision === 'allow' ? 'ok' : 'denied');
    if ((kind === 'agent' || kind === 'background') && !handedBack) {
      const childId = `${sessionId.split('/')[0]}/${name}`;
      return { kind: 'start', childId, workflow: 'agentSession', isBackground: kind === 'background', canAsk: true };
    }
    return reportOf(kind === 'failing' ? 'error' : 'ok');
  },
};

/** As a real activity does, it heartbeats, and ends when it is cancelled. */
async function cancellably<T>(work: Promise<T>): Promise<T> {
  const context = Context.current();
  const beating = setInterval(() => context.heartbeat(), 100);
  return Promise.race([work, context.cancelled]).finally(() => clearInterval(beating));
}

/** Runs sessions whose activities are all fakes. */
export function useFakeSessions() {
  const workflows = useWorkflows([`limit.historySize.suggestContinueAsNew=${LONG_HISTORY_BYTES}`]);

  async function start(model: FakeModel, { children = {}, fakes, taskQueue, ...input }: Scenario = {}) {
    const rootId = randomUUID();
    const log: { workflowId?: string; name: string; args: unknown[] }[] = [];
    const argsOf = <Name extends keyof Activities>(id: string, activity: Name) =>
      log
        .filter(({ workflowId, name }) => workflowId === id && name === activity)
        .map(({ args }) => args as Parameters<Activities[Name]>);
    const callModel = async (step: Step) => {
      const own = step.sessionId === rootId ? model : (children[step.sessionId.split('/')[1]] ?? answers());
      return own(argsOf(step.sessionId, 'callModel').length - 1, step);
    };
    const logged = Object.entries({ ...DEFAULT_FAKES, callModel, ...fakes }).map(([name, fake]) => [
      name,
      (...args: unknown[]) => {
        log.push({ workflowId: Context.current().info.workflowExecution?.workflowId, name, args });
        return cancellably(Reflect.apply(fake, undefined, args));
      },
    ]);

    function sessionOf(id: string) {
      const handle = workflows.client.workflow.getHandle(id);
      const status = () => handle.query<SessionStatus>('status');
      const steps = () => argsOf(id, 'callModel').map(([step]) => step);
      return {
        id,
        handle,
        status,
        /** What each of its requests to the model was told. */
        steps,
        events: workflows.eventsOf(id),
        argsOf: <Name extends keyof Activities>(name: Name) => argsOf(id, name),
        result: () => handle.result() as Promise<SessionResult>,
        signal: (name: string, input?: unknown) => handle.signal(name, input),
        send: (text: string) => handle.signal('message', { text }),
        untilCalled: (name: keyof Activities, times = 1) => until(name, () => argsOf(id, name).length >= times),
        untilPhase: async (phase: Phase) => {
          await until('its start', () => argsOf(id, 'openSession').length > 0);
          await until(phase, async () => (await status()).phase === phase);
        },
        untilApprovals: (count: number) =>
          until(`${count} waiting`, async () => {
            const { pendingApprovals } = await status();
            return pendingApprovals.length === count ? pendingApprovals : undefined;
          }),
        /** It will continue as new before its next iteration. */
        lengthenHistory: () => handle.signal('prepare', 'x'.repeat(LONG_HISTORY_BYTES)),
      };
    }

    const activities: Partial<Activities> = Object.fromEntries(logged);
    await workflows.serve(activities);
    const args = [{ prompt: 'Do the work.', cwd: '/work', ...input }];
    await workflows.start('agentSession', args, { workflowId: rootId, taskQueue });
    const root = sessionOf(rootId);
    return {
      ...root,
      child: (name: string) => sessionOf(`${rootId}/${name}`),
      hasContinuedAsNew: async () => {
        const { runId, raw } = await root.handle.describe();
        return runId !== raw.workflowExecutionInfo?.firstRunId;
      },
    };
  }

  return { workflows, start };
}
