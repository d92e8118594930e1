/** What became of a request that got no result. */
export type Fate =
  /** The server never began it. */
  | 'unsent'
  /** The server has forgotten the connection, as after a restart, and never began it. */
  | 'stale'
  /** The server answered with an error. */
  | 'refused'
  | 'unknown';

export class McpFailure extends Error {
  override readonly name = 'McpFailure';

  constructor(
    message: string,
    readonly fate: Fate,
  ) {
    super(message);
  }
}
