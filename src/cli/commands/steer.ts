// The commands that send a running session or batch a signal.
import type { SessionHandle } from '../../client/run-handle';
import type { UserDecision } from '../../core/approvals';
import { UserError } from '../../core/errors';
import type { SignalInput, SignalName } from '../../core/session-input';
import type { DecideFlags } from '../follow/approvals';
import { connect } from './connect';

/** A signal is kept for a worker that is away, so the command does not wait long for one to say what came of it. */
const STATUS_LIMIT_MS = 2000;

export async function signal<Name extends SignalName>(id: string, name: Name, input: SignalInput<Name>): Promise<void> {
  await using client = await connect();
  if ((await client.describe(id))?.kind === 'batch') {
    const isForSessions = name === 'interrupt' || name === 'compact';
    if (isForSessions)
      throw new UserError(`${id} is a batch, and only a session takes ${name}. Pause it, or name one of its items.`);
    if (name === 'setLimits' && (input as SignalInput<'setLimits'>).idleTimeout !== undefined)
      throw new UserError(`${id} is a batch, and only a session has an idle timeout.`);
  }
  const run = client.attach(id);
  await unlessRefused(run, () => run.signal(name, input));
}

export async function send(id: string, text: string): Promise<void> {
  if (text.trimStart().startsWith('/')) {
    await using client = await connect();
    const { kind, status } = (await client.describe(id)) ?? {};
    if (kind === 'session' && status === 'running')
      await (await import('./session-facts.js')).assertKnownCommand(text, id);
  }
  await signal(id, 'message', { text });
}

export async function answer(
  id: string,
  toolUseId: string | undefined,
  decision: UserDecision['decision'],
  flags: DecideFlags,
): Promise<void> {
  await using client = await connect();
  const run = client.attach(id);
  const { decide } = await import('../follow/approvals.js');
  await unlessRefused(run, () => decide(run, toolUseId, decision, flags));
}

export async function cancel(id: string): Promise<void> {
  await using client = await connect();
  await client.attach(id).cancel();
}

/** A signal has no reply, but a query is answered only after the signals before it, and the status lists those refused. */
async function unlessRefused(run: SessionHandle, deliver: () => Promise<void>): Promise<void> {
  const refusals = async (): Promise<readonly string[] | undefined> =>
    (await run.status({ limitMs: STATUS_LIMIT_MS }).catch(() => undefined))?.refusedSignals;
  const before = await refusals();
  await deliver();
  const after = before && (await refusals());
  if (after?.length && after.join('\n') !== before?.join('\n'))
    throw new UserError(`${run.id} refused that, so it did nothing. ${after.at(-1)}`);
}
