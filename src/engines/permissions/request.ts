import type { ParsedScript } from '../../platform/shell/script';

/** What a call would do, as its tool declares it. Paths are absolute, or relative to the current folder. */
export type Access =
  /** A search is `filtered` if the tool drops the files that `isReadDenied` names, and `whole` if it reads them all. */
  | { readonly kind: 'read'; readonly paths: readonly string[]; readonly search?: 'filtered' | 'whole' }
  | { readonly kind: 'edit'; readonly paths: readonly string[] }
  | { readonly kind: 'shell'; readonly command: string; readonly script: ParsedScript; readonly isUnconfined?: boolean }
  | { readonly kind: 'url'; readonly url: string }
  /** An agent or a skill. What it goes on to do is decided call by call. */
  | { readonly kind: 'named'; readonly name: string; readonly args?: string }
  | { readonly kind: 'harmless' }
  /** It needs a rule or an approval. Plan mode lets it ask only if it `isReadOnly`, as ExitPlanMode is. */
  | { readonly kind: 'unknown'; readonly isReadOnly?: boolean };

export interface Request {
  readonly tool: string;
  readonly input: unknown;
  readonly access: Access;
}

export interface Rationale {
  /** One sentence for the model and the user. Unless the call is allowed, it says what would allow it. */
  readonly why: string;
  readonly rule?: string;
  readonly source?: string;
  /** Set if no rule objects, but none allows the call: a rule for the first part of it that lacks one. */
  readonly missingRule?: string;
}

export type Decision =
  | (Rationale & { readonly behaviour: 'allow' })
  | (Rationale & { readonly behaviour: 'deny' })
  | (Rationale & { readonly behaviour: 'ask'; readonly mayClassify: boolean });

/** A reason against a call that no allow rule, hook or classifier overrides. */
export interface PermissionObjection extends Rationale {
  readonly behaviour: 'ask' | 'deny';
}

/** Whether the rules and the mode let a call run unasked. If they do not, someone else still may. */
export interface PermissionGrant extends Rationale {
  readonly isGranted: boolean;
}
