import { MAX_PARALLEL_CALLS } from '../../core/scheduler';
import { wellFormed } from '../../core/text';
import type { StopCause } from '../../core/tool-calls';
import { newCallId } from '../../engines/model/blocks';
import type { Conversation } from '../context/conversation';
import type { Session } from '../session/session';
import type { ToolUse } from '../state/entries';
import { sessionKeys } from '../state/journal-keys';
import { hasToolHooks } from '../tools/availability';
import { interrupted } from '../tools/result-texts';
import { admitUnasked } from './admission';
import { announce, callScopeOf, endOf } from './call-scope';
import { claimAndRun, toResult } from './execution';

/** Made once, since an error's stack is slow to take, and every answer ends with this. */
const DISCARDED = new DOMException('The answer has ended.', 'AbortError');

type Keep = () => Promise<unknown>;

/**
 * The calls of an answer that is still streaming. Reads start at once. Nothing with a side effect does, and nothing is
 * journalled, until the answer is stored: another attempt would bring other ids, and no key could match them.
 */
export class StreamingToolExecutor {
  /** For each call that was started, the function that journals its result. */
  private readonly early: Promise<Keep | undefined>[] = [];
  private readonly discarded = new AbortController();
  private readonly announced = new Set<ToolUse>();
  private isBehindWrite = false;

  constructor(
    private readonly session: Session,
    private readonly conversation: Conversation,
    private readonly signal: AbortSignal,
  ) {}

  /** Takes a complete call, and gives it a new id if a gateway has repeated one that has left the context. */
  async add(block: ToolUse): Promise<void> {
    if (!(await this.isFree(block.id))) block.id = newCallId();

    const use = wellFormed(block);
    const call = this.session.host.toolRegistry.parse(use);
    const isRead = 'tool' in call && call.tool.isReadOnly(call.input) && call.tool.isConcurrencySafe(call.input);
    // A hook may write.
    this.isBehindWrite ||= !isRead || hasToolHooks(this.conversation.setup, use.name);
    // A command needs a claim, even if it only reads.
    if (this.isBehindWrite || !isRead || call.tool.isCommand) return;
    const slot = this.early.at(-MAX_PARALLEL_CALLS) ?? Promise.resolve();
    this.early.push(slot.then(() => this.start(use)).catch(() => undefined));
  }

  /** Journals what ran early. Whatever did not get through is left to the workflow, like any other call. */
  async keep(): Promise<void> {
    await Promise.all(this.early.map(async (keep) => (await keep)?.()));
    this.announced.clear();
  }

  /** Drops whatever was not kept, and tells those who saw it start. */
  discard(cause: StopCause): void {
    this.discarded.abort(DISCARDED);
    const { host, store } = this.session;
    for (const use of this.announced)
      store.events.emit(endOf(host.toolRegistry, use, interrupted(use.id, cause, false)));
  }

  private async isFree(id: string): Promise<boolean> {
    const { journal } = this.session.store;
    return !(await journal.exists(sessionKeys.callClaim(id))) && !(await journal.exists(sessionKeys.callResult(id)));
  }

  private async start(use: ToolUse): Promise<Keep | undefined> {
    const { session, conversation } = this;
    const signal = AbortSignal.any([this.signal, this.discarded.signal]);
    const scope = await callScopeOf(session, conversation, use, conversation.toolState, signal);
    const call = await admitUnasked(scope);
    if (!call || signal.aborted) return undefined;
    this.announced.add(use);
    announce(scope);
    const { context } = scope;
    const output = await claimAndRun(call, context);
    const key = sessionKeys.callResult(use.id);
    return async () => context.journal.write(key, await toResult(output, call.tool.maxResultChars, context));
  }
}
