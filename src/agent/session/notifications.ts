// What the Notification hooks are told of a whole tree. Only its root tells them, so they hear of each event once.
import type { Terminal } from '../../core/state';
import { oneLine } from '../../core/text';
import { type HookEvent, notificationOf } from '../../engines/hooks/events';
import { fireHooks } from '../../engines/hooks/fire';
import { type Hook, matching } from '../../engines/hooks/hook';
import { redacted, type Secrets } from '../../platform/secrets/redaction';
import { usersMessages, type ContextView } from '../context/conversation';
import { hookContext, type HookFiring } from './hooks';
import type { Session } from './session';

const MAX_TASK_CHARS = 80;
const MAX_WHY_CHARS = 800;

/** The end waits for its hooks, and one that shows a dialog must not keep the result back for the usual ten minutes. */
const DEFAULT_TIMEOUT_SECONDS = 30;

const HAPPENINGS = { account_hold: 'is on hold', pause: 'is paused', session_end: 'has ended', batch_end: 'has ended' };

export interface TreeNews {
  readonly kind: keyof typeof HAPPENINGS;
  readonly why: string;
}

interface TreeRoot {
  readonly type: 'session' | 'batch';
  readonly id: string;
  readonly task: string;
}

/** One line, which makes sense on a phone. Secrets are masked first, since one that has been cut is not recognised. */
export function notificationAbout({ type, id, task }: TreeRoot, { kind, why }: TreeNews, secrets: Secrets): HookEvent {
  const shown = (text: string, chars: number): string => oneLine(redacted(text, secrets), chars);
  const what = `Longhaul: the ${type} ${id} ("${shown(task, MAX_TASK_CHARS)}") ${HAPPENINGS[kind]}.`;
  const way = kind === 'account_hold' || kind === 'pause' ? `To go on now: longhaul resume ${id}` : '';
  return notificationOf(kind, [what, shown(why, MAX_WHY_CHARS), way].filter(Boolean).join(' '));
}

export function hooksFor({ kind }: TreeNews, hooks: readonly Hook[]): Hook[] {
  return matching(hooks, 'Notification', kind).map((hook) => ({
    ...hook,
    handler: { ...hook.handler, timeout: hook.handler.timeout ?? DEFAULT_TIMEOUT_SECONDS },
  }));
}

export function endingOf(ending: Terminal): TreeNews {
  const why = ending.reason === 'completed' ? 'It completed.' : `It stopped with ${ending.reason}. ${ending.why}`;
  return { kind: 'session_end', why };
}

export async function notifyOfSession(
  session: Session,
  view: ContextView,
  news: TreeNews,
  firing: HookFiring,
): Promise<void> {
  const hooks = hooksFor(news, view.setup.hooks);
  if (view.setup.lineage.rootId !== session.id || hooks.length === 0) return;
  const root = { type: 'session', id: session.id, task: usersMessages(view)[0]?.text ?? '' } as const;
  const event = notificationAbout(root, news, await session.secrets(view));
  await fireHooks(hooks, event, await hookContext(session, view, firing));
}
