import type { Closing } from '../../core/ports';
import { type Head, isTerminal } from '../../core/state';
import { clip } from '../../core/text';
import { jsonIn } from '../../engines/checks/answer-schema';
import { removeExportedSecrets } from '../../engines/hooks/env-file';
import { withoutValues } from '../../platform/secrets/redaction';
import type { Journal } from '../../platform/store/journal';
import { lastWords } from '../context/conversation';
import { fire } from '../session/hooks';
import { endingOf, notifyOfSession } from '../session/notifications';
import type { Session, StepScope } from '../session/session';
import type { SessionSetup } from '../state/entries';
import { sessionKeys } from '../state/journal-keys';
import { conclude } from '../subagents/child-life';
import { endTasks } from './background-tasks';
import { markClose } from './steps';

/** The result travels through history, where a payload may take 2 MiB. The transcript has all of it. */
const MAX_LAST_WORDS_CHARS = 250_000;
const CHILD_PREVIEW_CHARS = 500;

export async function closeSession(scope: StepScope): Promise<Closing> {
  const { session, conversation, step, attempt } = scope;
  const { signal } = attempt;
  const key = `${conversation.setup.runId}-end-${conversation.turns}`;
  await fire(session, conversation, { hook_event_name: 'SessionEnd', reason: step.transition.reason }, { key, signal });
  await endTasks(session.commands(conversation), session.store.folder, conversation, signal);
  if (await hasOwnWorktree(session.store.journal, conversation.setup)) await session.mcp(conversation).release();
  await session.checkpointer.take(conversation, signal);
  await conclude(scope);
  await markClose(session.store, conversation, step.step);
  if (isTerminal(step.transition))
    await notifyOfSession(session, conversation, endingOf(step.transition), { key: `${key}-alert`, signal });
  const words = withoutValues(lastWords(conversation), await session.secrets(conversation));
  // A parent finds its child's words in the store.
  const isChild = conversation.setup.lineage.rootId !== session.id;
  const isStructured =
    !isChild && conversation.setup.options.jsonSchema !== undefined && step.transition.reason === 'completed';
  return {
    head: conversation.head,
    lastWords: clip(words, isChild ? CHILD_PREVIEW_CHARS : MAX_LAST_WORDS_CHARS),
    structuredOutput: isStructured ? jsonIn(words) : undefined,
    permissionDenials: [...conversation.denials],
  };
}

/** Nobody else will then use the MCP servers that run in its folder. */
async function hasOwnWorktree(journal: Journal, { root, lineage }: SessionSetup): Promise<boolean> {
  if (root === lineage.projectRoot) return false;
  const spec = await journal.read(sessionKeys.childSpec);
  return spec?.heritage.root !== root;
}

export async function releaseSession(session: Session, head: Head): Promise<void> {
  const conversation = await session.conversations.at(head);
  const { environmentId, lineage, runId } = conversation.setup;
  const hasExportedSecrets = environmentId === runId;
  if (hasExportedSecrets) await removeExportedSecrets(runId, session.store, await session.secrets(conversation));
  if (hasExportedSecrets || lineage.rootId === session.id) await session.host.environments.discard(environmentId);
}
