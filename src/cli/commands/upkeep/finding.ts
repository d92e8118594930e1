/** What one of the doctor's checks found. Only `fail` keeps sessions from working. */
export type Finding =
  | { readonly status: 'ok'; readonly detail: string }
  | { readonly status: 'warn' | 'fail'; readonly detail: string; readonly mend: string };

export const ok = (detail: string): Finding => ({ status: 'ok', detail });
export const warn = (detail: string, mend: string): Finding => ({ status: 'warn', detail, mend });
export const fail = (detail: string, mend: string): Finding => ({ status: 'fail', detail, mend });
