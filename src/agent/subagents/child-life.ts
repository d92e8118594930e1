import { UserError } from '../../core/errors';
import { isTerminal, type TerminalReason } from '../../core/state';
import { clip, oneLine, some } from '../../core/text';
import type { Repository } from '../../platform/checkouts/repository';
import { withoutValues } from '../../platform/secrets/redaction';
import type { Journal } from '../../platform/store/journal';
import {
  type Conversation,
  lastDenial,
  lastWords,
  openCalls,
  snapshotOf,
  usersMessages,
  withInput,
} from '../context/conversation';
import { type WorkerHost, repositoryAt } from '../session/host';
import type { StepScope } from '../session/session';
import type { ChildSpec, Conclusion } from '../state/child-specs';
import type { Lineage, SessionSetup, ContextSnapshot } from '../state/entries';
import { type ChildWork, sessionKeys } from '../state/journal-keys';
import type { SessionStore } from '../state/session-store';
import { ResultCache } from './result-cache';

/** The same for every call and every sibling, so that the forks of one answer share a prefix. */
const FORKED = 'The agent that you were forked from takes care of this call.';

export async function openWorktree(host: WorkerHost, journal: Journal, spec: ChildSpec): Promise<void> {
  if (!spec.isolation) return;
  const { name, base } = spec.isolation;
  const checkout = (await repositoryAt(host, spec.heritage, name)).checkout(name);
  await checkout.alone(async () => {
    if (!(await journal.exists(sessionKeys.childWork)) && !(await checkout.isOpen())) await checkout.reset(base);
  });
}

/** The parent's request, byte for byte and with its thinking, and then the fork's own task. */
export function forkedFrom(
  parent: Conversation,
  own: SessionSetup,
  { prompt = '', heritage }: ChildSpec,
): ContextSnapshot {
  const { system, tools, unusableTools, model } = parent.setup;
  const results = openCalls(parent).map(({ id }) => ({
    toolUseId: id,
    status: 'ok' as const,
    text: FORKED,
    effects: [],
  }));
  const view = withInput(parent, { results, prose: [{ kind: 'user', text: prompt }], effects: [] });
  const toolState = { ...view.toolState, todos: [], tasks: [], mode: own.policy.mode, skills: heritage.skills };
  const setup = { ...own, system, tools, unusableTools, model };
  // Breakpoints: after this round for the siblings, and after the one before, where the parent's cache entry ends.
  const settledAt = view.parts.flatMap((part) => (part.kind === 'round' ? part.id : [])).slice(-2);
  return { ...snapshotOf({ ...view, setup, toolState, denials: [], settledAt }), parts: view.parts };
}

/** Tells the root of the tree that a subagent has started, or with a `reason`, that it has ended. */
export function announceSubagent(store: SessionStore, lineage: Lineage, reason?: TerminalReason): void {
  const { agentType, caller } = lineage;
  if (agentType === undefined) return;
  const facts = { sessionId: store.id, agentType, toolUseId: caller?.toolUseId, reason };
  store.emitUp(lineage, { type: 'subagent', id: `${store.id} ${reason ?? 'started'}`, ...facts });
}

/** Leaves a child's answer where its parent looks for it. */
export async function conclude({ session, conversation, step }: StepScope): Promise<void> {
  const { host, store } = session;
  const { journal } = store;
  const spec = await journal.read(sessionKeys.childSpec);
  const { transition } = step;
  if (!spec || !isTerminal(transition)) return;
  announceSubagent(store, conversation.setup.lineage, transition.reason);
  if (step.messages.length > 0) await journal.write(sessionKeys.unreadMessage, {});
  if (await journal.read(sessionKeys.conclusion)) return;
  const said = transition.reason === 'completed' ? lastWords(conversation) : transition.why;
  const words = withoutValues(said, await session.secrets(conversation));
  const text = [words, await branchOf(host, journal, spec, words)].filter(Boolean).join('\n\n');
  // A message or a denial makes it the answer to another question.
  const isPlain = conversation.denials.length === 0 && usersMessages(conversation).length === 1;
  if (transition.reason === 'completed' && text.trim() && isPlain) await new ResultCache(host, store).keep(spec, text);
  await journal.write(sessionKeys.conclusion, { reason: transition.reason, text, denial: lastDenial(conversation) });
}

/** Undefined if the child never started, or was terminated. */
export async function conclusionIn(journal: Journal): Promise<Conclusion | undefined> {
  const conclusion = await journal.read(sessionKeys.conclusion);
  if (!conclusion || !(await journal.exists(sessionKeys.unreadMessage))) return conclusion;
  return { ...conclusion, text: `${conclusion.text}\n\nIt ended before it had read the last message to it.` };
}

/** Whatever the child left in its checkout becomes a branch, however it ended. */
async function branchOf(
  host: WorkerHost,
  journal: Journal,
  spec: ChildSpec,
  words: string,
): Promise<string | undefined> {
  if (!spec.isolation) return undefined;
  const { name, base, branch } = spec.isolation;
  const repository = await repositoryAt(host, spec.heritage, name);
  const checkout = repository.checkout(name);
  async function capture(): Promise<ChildWork> {
    if (!(await checkout.isOpen())) return { isLost: true };
    const { work, inSubmodules, unfiltered } = await checkout.capture();
    const landing = await repository.land(work, base, subjectOf(spec, words));
    if (!('commit' in landing)) return { inSubmodules, unfiltered };
    // Work that cannot be signed is still work.
    const [commit = landing.commit] = await repository.signed({ base, ...landing }).catch(() => []);
    return { commit, inSubmodules, unfiltered };
  }

  const left = await journal.once(sessionKeys.childWork, capture);
  const { commit, inSubmodules = [], unfiltered = [] } = left;
  const withheld = [...inSubmodules, ...unfiltered];
  const whereabouts = [
    commit && (await publish(repository, branch, { base, commit })),
    withheld.length > 0 &&
      `No commit can hold its changes to ${some(withheld)}, which are inside a submodule or need a git filter that is not set up. They are kept in ${checkout.root}.`,
    left.isLost && 'Its checkout was deleted, with whatever it had changed.',
  ];
  if (withheld.length === 0) await checkout.remove();
  await repository.pool.remove();
  // A child that neither said nor did anything has an empty conclusion, which its parent gets as an error.
  return whereabouts.filter(Boolean).join(' ') || (words.trim() ? 'It changed no file.' : undefined);
}

async function publish(
  repository: Repository,
  branch: string,
  work: { base: string; commit: string },
): Promise<string> {
  try {
    await repository.createBranch(branch, work.commit, work.base);
    return `Its changes are one commit on the branch ${branch}, which has not been merged.`;
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    const ref = await repository.keep(branch, work);
    return `Its changes are one commit at ${ref}, which has not been merged. No branch could be made: ${error.message}`;
  }
}

function subjectOf({ prompt = '' }: ChildSpec, words: string): string {
  return `${oneLine(prompt, 72)}\n\n${clip(words, 2000)}`;
}
