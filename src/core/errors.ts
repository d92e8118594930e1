/** A mistake that the user can mend. Its message is the whole story: it is shown without a stack and never retried. */
export class UserError extends Error {
  override readonly name = 'UserError';
}

/** Another attempt has done this already. What is left of this one must not be taken for a failure of the work. */
export class Superseded extends Error {
  override readonly name = 'Superseded';

  constructor() {
    super('Another attempt has finished this step.');
  }
}

/** The account refuses a request. That is no verdict on the work, so nothing records it: the session holds. */
export class AccountRefused extends Error {
  override readonly name = 'AccountRefused';
}

export function messageOf(error: unknown): string {
  return fieldOf(error, 'message') ?? String(error);
}

/** The `code` of a system error, such as ENOENT. */
export function codeOf(error: unknown): string | undefined {
  return fieldOf(error, 'code');
}

/** For `.catch`: turns the named system errors into `undefined` and rethrows the rest. */
export function ignoring(...codes: string[]): (error: unknown) => undefined {
  return (error) => {
    if (codes.includes(codeOf(error) ?? '')) return undefined;
    throw error;
  };
}

/** As `ignoring`, for a synchronous call. */
export function ignoringCodes<T>(codes: string[], call: () => T): T | undefined {
  try {
    return call();
  } catch (error) {
    return ignoring(...codes)(error);
  }
}

// `instanceof Error` fails for errors from another realm, such as the workflow sandbox.
function fieldOf(error: unknown, name: string): string | undefined {
  const value: unknown = typeof error === 'object' && error !== null ? Reflect.get(error, name) : undefined;
  return typeof value === 'string' ? value : undefined;
}

export function succeeds(work: Promise<unknown>): Promise<boolean> {
  return work.then(
    () => true,
    () => false,
  );
}

/** The store itself failed, as on a full disk. This is never a tool's result: the activity fails and is retried. */
export class StoreError extends Error {
  override readonly name = 'StoreError';
}

/** Undefined if it throws. The error is dropped, since a parser's message may quote a line that holds a token. */
export function tryOrUndefined<T>(action: () => T): T | undefined {
  try {
    return action();
  } catch {
    return undefined;
  }
}
