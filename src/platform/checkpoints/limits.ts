import { UserError } from '../../core/errors';

export const LIMITS = {
  /** A larger file is left out. */
  fileBytes: 20e6,
  /** How much new and changed content one snapshot may read. */
  snapshotBytes: 500e6,
  /** How much content a first snapshot may copy from the user's repository, counted before compression. */
  borrowedBytes: 10e9,
  /** In a smaller workspace, reading every file is about as quick as borrowing from the user's repository. */
  borrowFromFiles: 2000,
  /** Entries are borrowed so many at a time, which bounds both memory and the time between two turns of the event loop. */
  borrowBatch: 20_000,
  /** Git compares each object that it adds to a pack with all those before it, so one long run takes quadratic time. */
  filesInPack: 8000,
  files: 600_000,
  /**
   * Git names no untracked file until it has found them all, so only a clock can cut its search short. This is for a
   * folder of which nothing is known, and which may be a whole disk.
   */
  listingMs: 10_000,
  /** For a repository, or a folder that has a snapshot. It allows for the most files, when none is in the page cache. */
  projectListingMs: 120_000,
};
export type SnapshotLimits = typeof LIMITS;

type SnapshotObstacle = 'no_git' | 'no_workspace' | 'too_many_files' | 'too_many_bytes' | 'too_slow';

/** No checkpoint can be taken of this workspace. A session can go on without. */
export class CheckpointsUnavailable extends UserError {
  constructor(
    readonly obstacle: SnapshotObstacle,
    because: string,
  ) {
    super(`Checkpoints are unavailable, because ${because}`);
  }
}

export function expectFewFiles(count: number, root: string, { files }: SnapshotLimits): void {
  if (count > files) throw tooBig('too_many_files', `${root} has over ${files} files`);
}

export function tooBig(obstacle: SnapshotObstacle, because: string): CheckpointsUnavailable {
  return new CheckpointsUnavailable(obstacle, `${because}. Work in a smaller folder, or add to its .gitignore.`);
}
