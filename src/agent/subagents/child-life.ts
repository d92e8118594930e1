import { UserError } from '../../core/errors';
import { isTerminal, type TerminalReason } from '../../core/state';
import { clip, oneLine, some } from '../../core/text';
import type { Capture } from '../../platform/checkouts/checkout';
import type { Repository } from '../../platform/checkouts/repository';
import { withoutValues } from '../../platform/secrets/redaction';
import { type Conversation, lastWords, openCalls, snapshotOf, usersMessages, withInput } from '../context/conversation';
import { lastDenial } from '../context/denials';
import { repositoryAt } from '../session/host-git';
import type { Session } from '../session/session';
import type { StepScope } from '../session/step-scope';
import { BRIEF_KEY, type ChildSpec, CONCLUSION_KEY, type Conclusion } from '../state/child-specs';
import type { Setup, Snapshot } from '../state/entries';
import { ResultCache } from './result-cache';

/** The same for every call and every sibling, so that the forks of one answer share a prefix. */
const FORKED = 'The agent that you were forked from takes care of this call.';

/** Marks a child that got a message too late to read it. */
export const UNREAD_KEY = 'child.unread';

const COMMIT_KEY = 'child.commit';

export async function openWorktree(session: Session, brief: ChildSpec): Promise<void> {
  if (!brief.isolation) return;
  const { name, base } = brief.isolation;
  const checkout = (await repositoryAt(session.host, brief.heritage, name)).checkout(name);
  await checkout.alone(async () => {
    if (!(await session.store.journal.has(COMMIT_KEY)) && !(await checkout.isOpen())) await checkout.reset(base);
  });
}

/** The parent's request, byte for byte and with its thinking, and then the fork's own task. */
export function forkedFrom(parent: Conversation, own: Setup, { prompt = '', heritage }: ChildSpec): Snapshot {
  const { system, tools, model } = parent.setup;
  const results = openCalls(parent).map(({ id }) => ({
    toolUseId: id,
    status: 'ok' as const,
    text: FORKED,
    effects: [],
  }));
  const view = withInput(parent, { results, prose: [{ kind: 'user', text: prompt }], effects: [] });
  const toolState = { ...view.toolState, todos: [], tasks: [], mode: own.policy.mode, skills: heritage.skills };
  const setup = { ...own, system, tools, model };
  // Breakpoints: after this round for the siblings, and after the one before, where the parent's cache entry ends.
  const settledAt = view.parts.flatMap((part) => (part.kind === 'round' ? part.id : [])).slice(-2);
  return { ...snapshotOf({ ...view, setup, toolState, denials: [], settledAt }), parts: view.parts };
}

/** Tells the root of the tree that a subagent has started, or with a `reason`, that it has ended. */
export function announceSubagent(session: Session, conversation: Conversation, reason?: TerminalReason): void {
  const { agentType, caller } = conversation.setup.lineage;
  if (agentType === undefined) return;
  const facts = { sessionId: session.id, agentType, toolUseId: caller?.toolUseId, reason };
  session.emitUp(conversation, { type: 'subagent', id: `${session.id} ${reason ?? 'started'}`, ...facts });
}

/** Leaves a child's answer where its parent looks for it. */
export async function conclude({ session, conversation, step }: StepScope): Promise<void> {
  const { journal } = session.store;
  const brief = await journal.resultOf<ChildSpec>(BRIEF_KEY);
  const { transition } = step;
  if (!brief || !isTerminal(transition)) return;
  announceSubagent(session, conversation, transition.reason);
  if (step.messages.length > 0) await journal.finish(UNREAD_KEY, {});
  if (await journal.resultOf(CONCLUSION_KEY)) return;
  const said = transition.reason === 'completed' ? lastWords(conversation) : transition.why;
  const words = withoutValues(said, await session.secrets(conversation));
  const text = [words, await branchOf(session, brief, words)].filter(Boolean).join('\n\n');
  // A message or a denial makes it the answer to another question.
  const isPlain = conversation.denials.length === 0 && usersMessages(conversation).length === 1;
  if (transition.reason === 'completed' && text.trim() && isPlain) await new ResultCache(session).keep(brief, text);
  await journal.finish<Conclusion>(CONCLUSION_KEY, {
    reason: transition.reason,
    text,
    denial: lastDenial(conversation),
  });
}

/** What a child left in its checkout. */
interface Left extends Partial<Pick<Capture, 'inSubmodules' | 'unfiltered'>> {
  readonly commit?: string;
  readonly isLost?: boolean;
}

/** Whatever the child left in its checkout becomes a branch, however it ended. */
async function branchOf(session: Session, brief: ChildSpec, words: string): Promise<string | undefined> {
  if (!brief.isolation) return undefined;
  const { name, base, branch } = brief.isolation;
  const { journal } = session.store;
  const repository = await repositoryAt(session.host, brief.heritage, name);
  const checkout = repository.checkout(name);
  async function capture(): Promise<Left> {
    if (!(await checkout.isOpen())) return { isLost: true };
    const { work, inSubmodules, unfiltered } = await checkout.capture();
    const landing = await repository.land(work, base, subjectOf(brief, words));
    if (!('commit' in landing)) return { inSubmodules, unfiltered };
    // Work that cannot be signed is still work.
    const [commit = landing.commit] = await repository.signed({ base, ...landing }).catch(() => []);
    return { commit, inSubmodules, unfiltered };
  }

  const left = (await journal.resultOf<Left>(COMMIT_KEY)) ?? (await journal.finish(COMMIT_KEY, await capture()));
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
