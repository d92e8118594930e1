import type { Closing } from '../../core/ports';
import type { Head } from '../../core/state';
import { clip } from '../../core/text';
import { jsonIn } from '../../engines/checks/answer-schema';
import { removeExportedSecrets } from '../../engines/hooks/env-file';
import { withoutValues } from '../../platform/secrets/redaction';
import { lastWords } from '../context/conversation';
import { fire } from '../session/hooks';
import type { Session } from '../session/session';
import type { StepScope } from '../session/step-scope';
import { BRIEF_KEY, type ChildSpec } from '../state/child-specs';
import { conclude } from '../subagents/child-life';
import { checkpoint } from './checkpointing';
import { markClose } from './position';
import { endTasks } from './tasks';

/** The result travels through history, where a payload may take 2 MiB. The transcript has all of it. */
const MAX_LAST_WORDS_CHARS = 250_000;
const CHILD_PREVIEW_CHARS = 500;

export async function closeSession(work: StepScope): Promise<Closing> {
  const { session, conversation, step, attempt } = work;
  const { signal } = attempt;
  const key = `${conversation.setup.runId}-end-${conversation.turns}`;
  await fire(session, conversation, { hook_event_name: 'SessionEnd', reason: step.transition.reason }, { key, signal });
  await endTasks(session, conversation, signal);
  if (await hasOwnWorktree(work)) await session.mcp(conversation).release();
  await checkpoint(session, conversation, signal);
  await conclude(work);
  await markClose(session.store, conversation, step.step);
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
async function hasOwnWorktree({ session, conversation }: StepScope): Promise<boolean> {
  const { root, lineage } = conversation.setup;
  if (root === lineage.projectRoot) return false;
  const brief = await session.store.journal.resultOf<ChildSpec>(BRIEF_KEY);
  return brief?.heritage.root !== root;
}

export async function releaseSession(session: Session, head: Head): Promise<void> {
  const conversation = await session.at(head);
  const { environmentId, lineage, runId } = conversation.setup;
  const hasExportedSecrets = environmentId === runId;
  if (hasExportedSecrets) await removeExportedSecrets(runId, session.store, await session.secrets(conversation));
  if (hasExportedSecrets || lineage.rootId === session.id) await session.host.environments.discard(environmentId);
}
