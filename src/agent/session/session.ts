import type { ToolState } from '../../core/effects';
import type { Environment } from '../../core/environment';
import type { SessionEvent } from '../../core/events';
import type { Head } from '../../core/state';
import { type Catalog, EMPTY_CATALOG } from '../../engines/extensions/catalog';
import type { McpPool } from '../../engines/mcp/pool';
import { McpServers } from '../../engines/mcp/servers';
import type { ModelApi } from '../../engines/model/anthropic';
import { hiddenTools } from '../../engines/permissions/policy';
import { Commands } from '../../platform/commands/commands';
import type { Environments } from '../../platform/commands/environment';
import type { SupervisorLink } from '../../platform/commands/supervisor-link';
import { digest } from '../../platform/files/digest';
import { firstMaskIn, redacted, type Secrets } from '../../platform/secrets/redaction';
import type { Storage } from '../../platform/store/storage';
import type { Conversation } from '../context/conversation';
import { Conversations } from '../context/conversations';
import type { Entry, Setup, Words } from '../state/entries';
import { SessionStore } from '../state/session-store';
import type { Stored } from '../state/transcript';
import { isWithheld, type Outfit, serversOf } from '../tools/offer';
import type { ToolModules } from '../tools/tool-modules';
import type { ToolRegistry } from '../tools/tool-registry';
import { SecretScope, type SecretsHolder } from './secret-scope';

/** What all the sessions on a worker share. */
export interface Host extends Storage {
  /** The task queue that only this host's workers poll. */
  readonly queue: string;
  readonly model: ModelApi;
  readonly toolRegistry: ToolRegistry;
  readonly toolModules: ToolModules;
  readonly mcp: McpPool;
  readonly supervisor: SupervisorLink;
  readonly environments: Environments;
}

interface WithEnvironment {
  readonly setup: SecretsHolder;
  readonly toolState?: Pick<ToolState, 'catalog'>;
}

/** A worker's view of one session. All that it holds can be made again from the store and the workspace. */
export class Session {
  readonly store: SessionStore;
  /** The skills and agent files that were found while the user typed. */
  scanned: { readonly catalog: Catalog; readonly at: number } | undefined;
  /** The checkpoint that may still be under way when the calls of that answer arrive. */
  pendingCheckpoint: { readonly answer: Head; readonly isTaken: Promise<boolean> } | undefined;
  /** When this worker last began or ended a snapshot for the session. */
  lastSnapshotAt = 0;
  private readonly conversations: Conversations;
  private readonly noticed = new Set<string>();

  constructor(
    readonly host: Host,
    readonly id: string,
  ) {
    this.store = new SessionStore(host, id);
    this.conversations = new Conversations(this.store.transcript);
  }

  at(head: Head): Promise<Conversation> {
    return this.conversations.at(head);
  }

  after(before: Conversation | undefined, entry: Stored): Conversation {
    return this.conversations.after(before, entry);
  }

  async add(before: Conversation, name: string, entry: Entry): Promise<Conversation> {
    return this.after(before, await this.store.transcript.append(before.head, name, entry));
  }

  /** Whoever follows the root of the tree sees it too. */
  emitUp({ setup: { lineage } }: Conversation, event: SessionEvent): void {
    this.store.events.emit(event);
    if (lineage.rootId !== this.id) new SessionStore(this.host, lineage.rootId).events.echo(event);
  }

  notify(text: string): void {
    this.store.events.emit({ type: 'notice', text });
  }

  /** For what is found again each time that files are looked at. */
  notifyOnce(text: string): void {
    if (!this.noticed.has(text)) this.notify(text);
    this.noticed.add(text);
  }

  async catalog({ catalog }: Pick<ToolState, 'catalog'>): Promise<Catalog> {
    if (!catalog) return EMPTY_CATALOG;
    const { journal } = new SessionStore(this.host, catalog.sessionId);
    return (await journal.resultOf<Catalog>(catalog.key)) ?? EMPTY_CATALOG;
  }

  mcp({ setup }: { setup: Outfit & Pick<Setup, 'root' | 'environmentId'> }): McpServers {
    return new McpServers(this.host.mcp, {
      servers: serversOf(setup),
      cwd: setup.root,
      settings: setup.settings.mcp,
      // Without what hooks and items add, so that the sessions of one run share their connections.
      environment: () => this.host.environments.forUsersPrograms(setup.environmentId),
      isOffered: (name) => !isWithheld(setup, name) && hiddenTools(setup.policy, [name]).length === 0,
      notify: (text) => this.notifyOnce(text),
    });
  }

  /** That of its commands. */
  environment(view: WithEnvironment): Promise<Environment> {
    return this.scopeOf(view).environment();
  }

  withheld(view: WithEnvironment): Promise<string[]> {
    return this.scopeOf(view).withheld();
  }

  secrets(view: WithEnvironment, files?: readonly string[]): Promise<Secrets> {
    return this.scopeOf(view).known(files);
  }

  /** All that the model is told, apart from the results of its calls, comes through here. */
  async masked(view: WithEnvironment, prose: readonly Words[]): Promise<Words[]> {
    const secrets = prose.length > 0 ? await this.secrets(view) : [];
    const masked = prose.map((words) => ({ ...words, text: redacted(words.text, secrets) }));
    const mask = masked.map(({ kind, text }) => kind === 'user' && firstMaskIn(text)).find(Boolean);
    if (mask && view.setup.lineage?.rootId === this.id)
      this.notifyOnce(
        `The model sees ${mask} in place of a secret in your message. To let commands use one, put it in a variable and name that with --pass-env.`,
      );
    return masked;
  }

  commands(view: WithEnvironment): Commands {
    const scope = this.scopeOf(view);
    return new Commands(this.store, this.host.supervisor, () => scope.environment(), {
      known: (files) => scope.known(files),
      withheld: () => scope.withheld(),
      caller: () => scope.caller(),
      notify: (text) => this.notifyUp(view, text),
    });
  }

  /** Whoever follows the root hears it too, unless it is about one checkout, of which a batch has hundreds. */
  private notifyUp({ setup: { lineage } }: WithEnvironment, text: string): void {
    const isForRoot =
      lineage && lineage.rootId !== this.id && !this.noticed.has(text) && !text.includes(this.host.home);
    if (isForRoot) new SessionStore(this.host, lineage.rootId).events.echo({ type: 'notice', text, id: digest(text) });
    this.notifyOnce(text);
  }

  private scopeOf({ setup, toolState }: WithEnvironment): SecretScope {
    return new SecretScope(this.host.environments, { ...setup, catalog: toolState?.catalog ?? setup.catalog });
  }
}
