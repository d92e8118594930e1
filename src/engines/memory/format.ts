import type { Stamp } from './stamp';

export interface Addition {
  readonly content: string;
  readonly stamp: Stamp;
  /** Whether the writer chose any of the stamp. If not, an entry that is written again unchanged keeps its own. */
  readonly isStampChosen: boolean;
  readonly now: number;
}

/** How one kind of memory file divides into entries. All text has LF line ends. */
export interface Format {
  /** Throws if that cannot be done without loss. */
  merge(text: string, addition: Addition): string;
  withoutExpired(text: string, now: number): string;
  /** What `text` holds for the entries that `content` would replace or remove. */
  touchedBy(text: string, content: string): string;
}
