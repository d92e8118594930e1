import { LRUCache } from 'lru-cache';
import type { Environment } from '../../core/environment';
import type { Step } from '../../core/ports';
import type { Catalog } from '../../engines/extensions/catalog';
import type { McpServers } from '../../engines/mcp/servers';
import { Commands } from '../../platform/commands/commands';
import { digest } from '../../platform/files/digest';
import { firstMaskIn, redacted, type Secrets } from '../../platform/secrets/redaction';
import { untilStored } from '../../platform/store/blob-store';
import type { Conversation, ContextView } from '../context/conversation';
import { Conversations } from '../context/conversations';
import type { Entry, NewText } from '../state/entries';
import { SessionStore } from '../state/session-store';
import type { Stored } from '../state/transcript';
import { Checkpointer } from './checkpointer';
import { type WorkerHost, mcpServersOf } from './host';
import { SecretScope } from './secret-scope';

const MAX_CACHED_SESSIONS = 256;

/** A worker's view of one session. All that it holds can be made again from the store and the workspace. */
export class Session {
  readonly store: SessionStore;
  readonly conversations: Conversations;
  readonly checkpointer: Checkpointer;
  /** The skills and agent files that were found while the user typed. */
  scanned: { readonly catalog: Catalog; readonly at: number } | undefined;

  constructor(
    readonly host: WorkerHost,
    readonly id: string,
  ) {
    this.store = new SessionStore(host, id);
    this.conversations = new Conversations(this.store.transcript);
    this.checkpointer = new Checkpointer(host, this.store, this.conversations);
  }

  mcp({ setup }: ContextView): McpServers {
    return mcpServersOf(this.host, setup, this.store.notifyOnce);
  }

  /** That of its commands. */
  environment(view: ContextView): Promise<Environment> {
    return SecretScope.of(this.host.environments, view).environment();
  }

  secrets(view: ContextView, files?: readonly string[]): Promise<Secrets> {
    return SecretScope.of(this.host.environments, view).known(files);
  }

  /** All that the model is told, apart from the results of its calls, comes through here. */
  async masked(view: ContextView, prose: readonly NewText[]): Promise<NewText[]> {
    const secrets = prose.length > 0 ? await this.secrets(view) : [];
    const masked = prose.map((words) => ({ ...words, text: redacted(words.text, secrets) }));
    const mask = masked.map(({ kind, text }) => kind === 'user' && firstMaskIn(text)).find(Boolean);
    if (mask && view.setup.lineage.rootId === this.id)
      this.store.notifyOnce(
        `The model sees ${mask} in place of a secret in your message. To let commands use one, put it in a variable and name that with --pass-env.`,
      );
    return masked;
  }

  commands(view: ContextView): Commands {
    const { host, store } = this;
    const { rootId } = view.setup.lineage;
    const scope = SecretScope.of(host.environments, view);
    return new Commands(store, host.supervisor, () => scope.environment(), {
      known: (files) => scope.known(files),
      withheld: () => scope.withheld(),
      caller: () => scope.caller(),
      notify(text) {
        // Whoever follows the root hears it too, unless it is about one checkout, of which a batch has hundreds.
        if (store.notifyOnce(text) && rootId !== store.id && !text.includes(host.home))
          store.of(rootId).events.echo({ type: 'notice', text, id: digest(text) });
      },
    });
  }
}

/** The sessions that a worker has served lately. One that is dropped is read from the store again when needed. */
export class Sessions {
  private readonly byId = new LRUCache<string, Session>({ max: MAX_CACHED_SESSIONS });

  constructor(private readonly host: WorkerHost) {}

  of(request: { sessionId: string }): Session {
    const session = this.release(request);
    this.byId.set(request.sessionId, session);
    return session;
  }

  /** The session, for one last use. */
  release({ sessionId }: { sessionId: string }): Session {
    const session = this.byId.get(sessionId) ?? new Session(this.host, sessionId);
    this.byId.delete(sessionId);
    return session;
  }
}

/** One attempt at an activity. */
export interface Attempt {
  readonly number: number;
  readonly signal: AbortSignal;
}

/** A step that is under way. */
export interface StepScope {
  readonly session: Session;
  readonly conversation: Conversation;
  readonly step: Step;
  readonly attempt: Attempt;
  /** Starts every key under which the step journals something. It is also the id of the entry that the step adds. */
  readonly key: string;
}

export const entryNameOf = ({ step }: Step): string => `step-${step}`;

/** The entry that an earlier attempt at this step added. */
export function foundEntry<E extends Entry>({
  session,
  conversation,
  step,
}: StepScope): Promise<Stored<E> | undefined> {
  return session.store.transcript.find<E>(conversation.head, entryNameOf(step));
}

/** Stores the step's one entry, and returns the one that counts. */
export function storeEntry<E extends Entry>(
  { session, conversation, step, attempt }: StepScope,
  entry: E,
): Promise<Stored<E>> {
  return untilStored(
    () => session.store.transcript.append(conversation.head, entryNameOf(step), entry),
    attempt.signal,
  );
}
