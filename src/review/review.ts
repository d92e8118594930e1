import { randomUUID } from 'node:crypto';
import { baselineOf, keepBaseline } from '../engines/checks/protected-files';
import { type Conversation, snapshotOf } from '../context/conversation';
import { Conversations } from '../context/conversations';
import { UserError } from '../core/errors';
import type { Position } from '../core/ports';
import type { Head } from '../core/state';
import { inheritCheckStart } from '../session/check-start';
import type { Environment } from '../settings/home';
import type { Records } from '../store/records';
import { SessionStore } from '../store/session-store';
import { type Storage, storageIn } from '../store/storage';
import { type Change, Checkpoints, type Restored } from '../workspace/checkpoints/checkpoints';
import { Timeline } from './timeline';

/** Where a rewind goes. What it leaves out stays as it is. */
export interface Target {
  readonly tree?: string;
  readonly conversation?: { readonly turn: number } | { readonly head: Head };
}

/** What a session did, and the ways back. It needs only the store. */
export class Review {
  private readonly rewinds: Records;

  private constructor(
    private readonly storage: Storage,
    private readonly store: SessionStore,
    private readonly workspace: Checkpoints,
    readonly timeline: Timeline,
  ) {
    this.rewinds = store.records('rewinds');
  }

  static async of(sessionId: string, env: Environment): Promise<Review> {
    const storage = storageIn(env);
    const { home } = storage;
    const timeline = await Timeline.of(storage, sessionId);
    const store = new SessionStore(storage, sessionId);
    const { root } = (await conversationAt(storage, timeline.endOf(0))).setup;
    return new Review(storage, store, new Checkpoints({ home, root, sessionFolder: store.folder, env }), timeline);
  }

  async *diff({ from = 0, to = this.timeline.lastTurn, stat = false }): AsyncGenerator<Buffer> {
    yield* this.workspace.diff(await this.timeline.treeAt(from), await this.timeline.treeAt(to), { stat });
  }

  async changesFor({ tree }: Target): Promise<Change[]> {
    return tree ? this.workspace.changes(await this.workspace.take(), tree) : [];
  }

  /** How things stood before the last rewind. */
  async beforeLastRewind(): Promise<Target> {
    const target = await this.rewinds.read<Target>(String((await this.rewinds.keys('')).length));
    if (!target) throw new UserError('This session has not been rewound.');
    return target;
  }

  /** The way back is on record before anything changes. */
  async rewind({ tree, conversation }: Target): Promise<Restored | undefined> {
    const { store, rewinds } = this;
    const head = await store.latest.get();
    const remember = async (undo?: string): Promise<unknown> =>
      rewinds.create<Target>(String((await rewinds.keys('')).length + 1), {
        tree: undo,
        conversation: conversation && head ? { head } : undefined,
      });

    if (!tree) await remember();
    const restored = tree ? await this.workspace.restore(tree, remember) : undefined;
    if (conversation && 'head' in conversation) await store.latest.set(conversation.head, { flush: true });
    else if (conversation) await this.branch(store, conversation.turn);
    return restored;
  }

  /** Makes a closed session that has this one's conversation up to `turn`. The two share the workspace. */
  async fork(sessionId: string, turn = this.timeline.lastTurn): Promise<void> {
    const store = new SessionStore(this.storage, sessionId);
    if (await store.latest.get()) throw new UserError(`There already is a session ${sessionId}. Choose another id.`);
    await this.branch(store, turn);
  }

  private async branch(store: SessionStore, turn: number): Promise<void> {
    const { sessionId, head } = this.timeline.endOf(turn);
    const view = await conversationAt(this.storage, { sessionId, head });
    const source = { store: new SessionStore(this.storage, sessionId), setup: view.setup };
    const baseline = await baselineOf(source, view.setup);
    if (baseline) await keepBaseline({ store }, view.setup, baseline);
    await inheritCheckStart(source, { store, setup: view.setup });

    // What the user said after this turn led to the turns that are being left behind.
    const said = view.parts.findIndex((part) => turn > 0 && part.turn >= turn && part.kind === 'user');
    const parts = said < 0 ? view.parts : view.parts.slice(0, said);
    const snapshot = snapshotOf({ ...view, parts, toolState: { ...view.toolState, tasks: [] } });
    const change = { cause: 'start', from: { sessionId, head } } as const;
    const { id } = await store.transcript.append(null, randomUUID(), { kind: 'epoch', change, snapshot });
    const tree = await this.timeline.treeAt(turn).catch(() => undefined);
    await store.checkpoints.keep(id, { tree });
    await store.latest.set(id, { flush: true });
  }
}

function conversationAt(storage: Storage, { sessionId, head }: Position): Promise<Conversation> {
  return new Conversations(new SessionStore(storage, sessionId).transcript).at(head);
}
