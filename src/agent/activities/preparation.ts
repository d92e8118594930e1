import type { Compacted, Setback } from '../../core/outcomes';
import type { Step } from '../../core/ports';
import { NO_SPEND } from '../../core/spend';
import { scan } from '../../engines/extensions/catalog';
import type { Attempt, Session } from '../session/session';
import { compact, isCompactionDue } from './compaction';
import { beginStep } from './steps';

/** Does what the next turn would begin with: loads the conversation, finds the skills, and compacts if that is due. */
export async function prepareTurn(session: Session, step: Step, attempt: Attempt): Promise<Compacted | Setback> {
  const startedAt = performance.now();
  const scope = await beginStep(session, step, attempt);
  const { head, setup } = scope.conversation;
  session.scanned = { catalog: await scan(setup.places), at: Date.now() };
  const compacted = isCompactionDue(scope) ? await compact(scope, { kind: 'when_due' }) : undefined;
  session.store.events.emit({ type: 'prepared', ms: Math.round(performance.now() - startedAt) });
  return compacted ?? { kind: 'abandoned', head, spend: NO_SPEND };
}
