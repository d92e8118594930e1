import { randomUUID } from 'node:crypto';
import { inheritCheckStart, inheritProtectedFiles } from '../../agent/checks/check-start';
import { snapshotOf } from '../../agent/context/conversation';
import { conversationAt } from '../../agent/context/conversations';
import { assertIdIsFresh, SessionStore } from '../../agent/state/session-store';
import type { Environment } from '../../core/environment';
import { UserError } from '../../core/errors';
import type { Head } from '../../core/state';
import type { WorkSpan } from '../../platform/checkpoints/checkpoint-log';
import { Checkpoints, type RestoreTarget, type RestorePlan } from '../../platform/checkpoints/checkpoints';
import { movesOfHead } from '../../platform/checkpoints/unrecorded';
import type { Records } from '../../platform/store/records';
import { type Storage, storageIn } from '../../platform/store/storage';
import { Timeline } from './timeline';
import { endingAt, workIn } from './work';

/** Of changes that belong to no turn of the conversation, until its next run begins. */
const BEYOND_EVERY_TURN = Number.MAX_SAFE_INTEGER;

/** Where a rewind goes. What it leaves out stays as it is. */
export interface Target {
  readonly files?: {
    /** The workspace as it was then. */
    readonly tree: string;
    /** What the session has done since. */
    readonly spans: readonly WorkSpan[];
    /** Go back to `tree`, whoever has changed it. */
    readonly isEverything: boolean;
  };
  readonly conversation?: { readonly turn: number } | { readonly head: Head };
  /** The session's work as it was then, if the timeline does not say. */
  readonly work?: readonly WorkSpan[];
}

export interface RewindScope {
  readonly only?: 'files' | 'conversation';
  readonly everything?: boolean;
}

export interface Preview extends RestorePlan {
  /** In how many files changes stay that the session did not make. */
  readonly keptFiles: number;
  /** What the session changed that no checkpoint holds: ignored files, and those outside the workspace. */
  readonly unrecorded: readonly string[];
  /** The session's commits, resets and switches of branch, which stay. */
  readonly movesOfHead: readonly string[];
}

/** The way back from a rewind. Release 0.1.0 kept only the first two. */
interface RewindRecord {
  /** The workspace before, if the rewind took in the files. */
  readonly tree?: string;
  readonly conversation?: { readonly head: Head };
  /** The workspace after. */
  readonly reached?: string;
  readonly work?: readonly WorkSpan[];
  /** How many spans of work the rewind left. Any further ones came after it. */
  readonly spansLeft?: number;
}

/** What a session did, and the ways back. It needs only the store. */
export class Review {
  private readonly rewinds: Records;

  private constructor(
    private readonly storage: Storage,
    private readonly store: SessionStore,
    private readonly root: string,
    private readonly workspace: Checkpoints,
    readonly timeline: Timeline,
  ) {
    this.rewinds = store.records('rewinds');
  }

  static async of(sessionId: string, env: Environment): Promise<Review> {
    const storage = storageIn(env);
    const timeline = await Timeline.of(storage, sessionId);
    const store = new SessionStore(storage, sessionId);
    const { root } = (await conversationAt(storage, timeline.endOf(0))).setup;
    const workspace = new Checkpoints({ home: storage.home, root, sessionFolder: store.folder, env });
    return new Review(storage, store, root, workspace, timeline);
  }

  /** The session's own changes, without those that others made in between. */
  async *diff({ from = 0, to = this.timeline.lastTurn, stat = false }): AsyncGenerator<Buffer> {
    const [first, last] = [Math.min(from, to), Math.max(from, to)];
    await this.timeline.treeAt(first);
    const after = await this.timeline.treeAt(last);
    const spans = (await this.work()).filter(({ turn }) => turn > first && turn <= last);
    const attributed = spans.map((span) => ({ ...span, isUnattributed: false }));
    const before = await this.workspace.without(after, attributed);
    yield* from <= to ? this.workspace.diff(before, after, { stat }) : this.workspace.diff(after, before, { stat });
  }

  async backTo(turn: number, { only, everything = false }: RewindScope = {}): Promise<Target> {
    this.timeline.endOf(turn);
    const conversation = only === 'files' ? undefined : { turn };
    if (only === 'conversation') return { conversation };
    const spans = (await this.work()).filter((span) => span.turn > turn);
    return { files: { tree: await this.timeline.treeAt(turn), spans, isEverything: everything }, conversation };
  }

  /** How things stood before the last rewind. */
  async beforeLastRewind({ everything = false }: RewindScope = {}): Promise<Target> {
    const record = await this.rewinds.read<RewindRecord>(String((await this.rewinds.keys('')).length));
    if (!record) throw new UserError('This session has not been rewound.');
    const { tree, reached, conversation, work, spansLeft } = record;
    // What the session has done since belongs to the conversation that is being left.
    const since = conversation && spansLeft !== undefined ? (await this.work()).slice(spansLeft) : [];
    if (!tree)
      return { conversation, work: work && [...work, ...since.map((span) => ({ ...span, turn: BEYOND_EVERY_TURN }))] };
    if (!reached && !everything) {
      throw new UserError(
        'An earlier release made that rewind, and kept too little to tell it apart from later changes. Add --everything to put the whole workspace back.',
      );
    }
    const own = reached ? [{ from: { tree }, to: { tree: reached }, turn: BEYOND_EVERY_TURN }] : [];
    return { files: { tree, spans: [...own, ...since], isEverything: everything }, conversation, work };
  }

  /** What a rewind would do to the files. */
  async preview({ files }: Target): Promise<Preview | undefined> {
    if (!files) return undefined;
    const { workspace, timeline, root } = this;
    const plan = await workspace.plan(goalOf(files));
    const named = new Set([...plan.changes, ...plan.skipped].map(({ path }) => path));
    const turns = new Set(files.spans.map(({ turn }) => turn));
    const outside = timeline.entries
      .flatMap(({ turn, written }) => (turns.has(turn) ? written : []))
      .filter((file) => !file.startsWith(`${root}/`));
    const unrecorded = new Set([...(await workspace.leftOutChanges(files.spans)), ...outside]);
    return {
      ...plan,
      keptFiles: (await workspace.changes(files.tree, plan.tree)).length,
      unrecorded: [...unrecorded].filter((path) => !named.has(path)),
      movesOfHead: movesOfHead(root, files.spans),
    };
  }

  /** The way back is on record before anything changes. If the result names collisions, nothing has. */
  async rewind(target: Target): Promise<RestorePlan | undefined> {
    const { store, rewinds } = this;
    const { files, conversation } = target;
    const head = await store.latest.get();
    const work = await this.work();
    const remember = async (plan?: RestorePlan): Promise<unknown> =>
      rewinds.create<RewindRecord>(String((await rewinds.keys('')).length + 1), {
        tree: plan?.undo,
        reached: plan?.tree,
        conversation: conversation && head ? { head } : undefined,
        work,
        spansLeft: this.workAfter(target, work, plan).length,
      });

    if (!files) await remember();
    const restored = files && (await this.workspace.restore(goalOf(files), remember));
    if (restored?.collisions.length) return restored;
    const left = this.workAfter(target, work, restored);
    if (conversation && 'turn' in conversation) await this.branch(store, conversation.turn, left);
    else if (head) await moveTo(store, conversation?.head ?? head, left);
    return restored;
  }

  /** Makes a closed session that has this one's conversation up to `turn`. The two share the workspace. */
  async fork(sessionId: string, turn = this.timeline.lastTurn): Promise<void> {
    await assertIdIsFresh(this.storage, sessionId);
    const work = (await this.work()).filter((span) => span.turn <= turn);
    await this.branch(new SessionStore(this.storage, sessionId), turn, work);
  }

  private work(): Promise<WorkSpan[]> {
    return workIn(this.storage, this.timeline.entries);
  }

  /** The session's work that is in the files once they have been rewound, for the next rewind to take out. */
  private workAfter(target: Target, work: WorkSpan[], plan: RestorePlan | undefined): WorkSpan[] {
    const { conversation } = target;
    if (conversation && 'turn' in conversation) {
      const { turn } = conversation;
      return plan ? work.filter((span) => span.turn <= turn) : endingAt(turn, work);
    }
    if (conversation) return [...(target.work ?? work)];
    // The conversation still has the turns that were taken out of the files, so this is one more change.
    const turn = BEYOND_EVERY_TURN;
    return plan ? [...work, { from: { tree: plan.undo }, to: { tree: plan.tree }, turn }] : work;
  }

  private async branch(store: SessionStore, turn: number, work: readonly WorkSpan[]): Promise<void> {
    const { sessionId, head } = this.timeline.endOf(turn);
    const view = await conversationAt(this.storage, { sessionId, head });
    const source = { store: new SessionStore(this.storage, sessionId), setup: view.setup };
    await inheritProtectedFiles(source, { store, setup: view.setup });
    await inheritCheckStart(source, { store, setup: view.setup });

    // What the user said after this turn led to the turns that are being left behind.
    const said = view.parts.findIndex((part) => turn > 0 && part.turn >= turn && part.kind === 'user');
    const parts = said < 0 ? view.parts : view.parts.slice(0, said);
    const snapshot = snapshotOf({ ...view, parts, toolState: { ...view.toolState, tasks: [] } });
    const change = { cause: 'start', from: { sessionId, head } } as const;
    const { id } = await store.transcript.append(null, randomUUID(), { kind: 'epoch', change, snapshot });
    const tree = await this.timeline.treeAt(turn).catch(() => undefined);
    await store.checkpoints.keep(id, { tree });
    await moveTo(store, id, work);
  }
}

function goalOf({ tree, spans, isEverything }: NonNullable<Target['files']>): RestoreTarget {
  return isEverything ? tree : spans;
}

async function moveTo(store: SessionStore, head: Head, work: readonly WorkSpan[]): Promise<void> {
  await store.checkpoints.keep(`${head}.${randomUUID()}`, { takenAt: Date.now(), work });
  await store.latest.set(head, { flush: true });
}
