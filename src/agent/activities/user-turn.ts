import { UserError } from '../../core/errors';
import type { Step } from '../../core/ports';
import { isTerminal } from '../../core/state';
import { oneLine } from '../../core/text';
import { keepCatalog, scan, withRightsOf } from '../../engines/extensions/catalog';
import { redacted } from '../../platform/secrets/redaction';
import { type View, withInput } from '../context/conversation';
import { invokedBy } from '../extensions/slash-commands';
import { catalogChanges } from '../extensions/standing';
import { fire } from '../session/hooks';
import type { Session } from '../session/session';
import type { News } from '../state/entries';
import type { SessionStore } from '../state/session-store';

/** Whoever takes longer over a message may have edited a skill meanwhile. */
const SCAN_KEEPS_MS = 30_000;

/** The messages that the hooks let through, with what the hooks add and what a new user turn brings. */
export async function userTurn(session: Session, view: View, step: Step, signal: AbortSignal): Promise<News> {
  // A child's messages come from a model, and those that come as the session closes are only recorded.
  const isUsers = view.setup.lineage.rootId === session.id && !isTerminal(step.transition);
  const news: News[] = [];
  let fresh: News | undefined;
  for (const [index, prompt] of step.messages.entries()) {
    const firing = { key: session.store.transcript.idOf(step.head, `message-${step.step}-${index}`), signal };
    const { block, stop, context } = await fire(session, view, { hook_event_name: 'UserPromptSubmit', prompt }, firing);
    if ((block ?? stop) !== undefined) {
      session.store.notify(`A hook rejected the message "${oneLine(redacted(prompt, await session.secrets(view)))}".`);
      continue;
    }
    const notes = context.map((text) => ({ kind: 'note', text }) as const);
    news.push({ prose: [...notes, { kind: 'user', text: prompt }], effects: [] });
    if (!isUsers) continue;
    fresh ??= await rescanned(session, view);
    const now = withInput(view, { ...fresh, results: [] });
    news.push(await invokedBy(prompt, session, now, firing).catch((error: unknown) => refused(session.store, error)));
  }
  const all = fresh ? [fresh, ...news] : news;
  return { prose: all.flatMap(({ prose }) => prose), effects: all.flatMap(({ effects }) => effects) };
}

async function rescanned(session: Session, view: View): Promise<News> {
  const { scanned } = session;
  session.scanned = undefined;
  const isRecent = scanned !== undefined && Date.now() - scanned.at < SCAN_KEEPS_MS;
  const found = withRightsOf(
    await session.store.catalog(view.setup.catalog),
    isRecent ? scanned.catalog : await scan(view.setup.places),
  );
  for (const notice of found.notices) session.store.notifyOnce(notice);
  const catalog = await keepCatalog(session, found, view.toolState.catalog);
  return { prose: catalogChanges(view, found), effects: [{ kind: 'user_turn', catalog }] };
}

function refused(store: SessionStore, error: unknown): News {
  if (!(error instanceof UserError)) throw error;
  store.notify(error.message);
  return { prose: [{ kind: 'note', text: `That command failed, so tell the user: ${error.message}` }], effects: [] };
}
