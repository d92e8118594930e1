/** What an event log is written on. An offset is a number that only grows, and means nothing on another log. */
export interface AppendLog {
  /** Returns at once, and never fails: a line that cannot be stored is dropped. */
  append(line: string, onStored?: (start: number, end: number) => void): void;
  /** Waits until what this process has appended is stored or dropped. */
  flush(): Promise<void>;
  end(): Promise<number>;
  /** The whole lines that are there now, each with the offset after it. One may have been torn by a crash. */
  linesFrom(offset: number): AsyncGenerator<{ line: string; offset: number }>;
  /** How long a follower waits before it looks again. */
  readonly pollMs: number;
}
