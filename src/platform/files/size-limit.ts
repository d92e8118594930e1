export const MB = 2 ** 20;

/** Edit and Write hold a whole file in memory, several times over. */
export const MAX_CHANGE_MB = 16;
/** Read goes through all of a file, for its hash and its number of lines. */
const MAX_READ_MB = 1024;

export function assertSmall(what: string, size: number): void {
  if (size > MAX_CHANGE_MB * MB) {
    throw new Error(`${what} is over the ${MAX_CHANGE_MB} MB that Edit and Write handle. Change it with Bash.`);
  }
}

/** The chunks of a file that claims to have `size` bytes. It may have more by the time that they are read. */
export async function* withinReadLimit(
  file: string,
  size: number,
  chunks: AsyncIterable<Buffer>,
): AsyncGenerator<Buffer> {
  let read = 0;
  for await (const chunk of chunks) {
    read += chunk.length;
    if (Math.max(size, read) > MAX_READ_MB * MB) {
      const limit = `${MAX_READ_MB.toLocaleString('en-US')} MB`;
      throw new Error(`${file} is over the ${limit} that Read handles. Use Grep, or head and tail in Bash.`);
    }
    yield chunk;
  }
}
