import type { Records } from '../store/records';

/** The workspace at one time. Release 0.1.0 kept only the tree. */
export interface WorkspaceState {
  readonly tree: string;
  readonly takenAt?: number;
  /** The key of the list of what was there but is not in the tree. */
  readonly leftOut?: string;
  /** The length of git's log of HEAD, if the workspace is in a repository. */
  readonly reflogBytes?: number;
}

/** What changed between two states. */
export interface CheckpointSpan {
  readonly from: WorkspaceState;
  /** Left out if no checkpoint followed, so that it runs up to now. */
  readonly to?: WorkspaceState;
  /** The session may have made these changes, and so may anyone else. */
  readonly isUnattributed?: boolean;
}

/** A span in which the session worked. */
export interface WorkSpan extends CheckpointSpan {
  readonly turn: number;
}

/** Who made some changes, if it is not known to be the session. */
export type OtherAuthor = 'others' | 'unknown';

/** It has no tree if the snapshot failed. */
export interface Checkpoint extends Partial<WorkspaceState> {
  /** No later one would succeed either. */
  readonly isHopeless?: boolean;
  /** Who changed the workspace since the checkpoint before this one. */
  readonly since?: OtherAuthor;
  /** Who changes it from here to the next one. */
  readonly next?: OtherAuthor;
  /** Left by a rewind or a fork, in place of all the checkpoints before it: the session's work that is in the files. */
  readonly work?: readonly WorkSpan[];
}

/**
 * The state of the workspace at some heads of the transcript, and, under a run's id, at the start of that run. Further
 * checkpoints at a head are under `HEAD.NAME`.
 */
export class CheckpointLog {
  private keysByHead: Promise<Map<string, string[]>> | undefined;

  constructor(private readonly records: Records) {}

  at(key: string): Promise<Checkpoint | undefined> {
    return this.records.read<Checkpoint>(key);
  }

  async keep(key: string, checkpoint: Checkpoint): Promise<Checkpoint> {
    return (await this.records.create(key, checkpoint)).value;
  }

  /** Oldest first. The log is listed once, so this misses what is kept after the first call. */
  async allAt(head: string): Promise<Checkpoint[]> {
    const keys = (await (this.keysByHead ??= this.list())).get(head) ?? [];
    const found = await Promise.all(keys.map((key) => this.at(key)));
    return found.filter((one) => one !== undefined).sort((a, b) => (a.takenAt ?? 0) - (b.takenAt ?? 0));
  }

  private async list(): Promise<Map<string, string[]>> {
    const byHead = new Map<string, string[]>();
    for (const key of await this.records.keys('')) {
      const [head = ''] = key.split('.', 1);
      byHead.set(head, [...(byHead.get(head) ?? []), key]);
    }
    return byHead;
  }
}
