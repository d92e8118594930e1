/** The end of the line that waits for each path. */
const lines = new Map<string, Promise<unknown>>();

/** Runs `work` once all that this process began earlier on `file` has ended, however it ended. */
export function inTurn<T>(file: string, work: () => Promise<T>): Promise<T> {
  const turn = (lines.get(file) ?? Promise.resolve()).then(work, work);
  lines.set(file, turn);
  return turn.finally(() => lines.get(file) === turn && lines.delete(file));
}
