import type { Script } from '../../platform/shell/script';
import type { Rule } from './rules';

/** What a call would do, as its tool declares it. Paths are absolute, or relative to the current folder. */
export type Access =
  /** A search is `filtered` if the tool drops the files that `isReadDenied` names, and `whole` if it reads them all. */
  | { readonly kind: 'read'; readonly paths: readonly string[]; readonly search?: 'filtered' | 'whole' }
  | { readonly kind: 'edit'; readonly paths: readonly string[] }
  | { readonly kind: 'shell'; readonly command: string; readonly script: Script; readonly isUnconfined?: boolean }
  | { readonly kind: 'url'; readonly url: string }
  /** An agent or a skill. What it goes on to do is judged call by call. */
  | { readonly kind: 'named'; readonly name: string; readonly args?: string }
  | { readonly kind: 'harmless' }
  /** It needs a rule or an approval. Plan mode lets it ask only if it `isReadOnly`, as ExitPlanMode is. */
  | { readonly kind: 'unknown'; readonly isReadOnly?: boolean };

export interface Request {
  readonly tool: string;
  readonly input: unknown;
  readonly access: Access;
}

export interface Grounds {
  /** One sentence for the model and the user. Unless the call is allowed, it says what would allow it. */
  readonly why: string;
  readonly rule?: string;
  readonly source?: string;
  /** Set if no rule objects, but none allows the call: a rule for the first part of it that lacks one. */
  readonly missingRule?: string;
}

export type Decision =
  | (Grounds & { readonly behaviour: 'allow' })
  | (Grounds & { readonly behaviour: 'deny' })
  | (Grounds & { readonly behaviour: 'ask'; readonly mayClassify: boolean });

/** A reason against a call that no allow rule, hook or classifier overrides. */
export interface PermissionObjection extends Grounds {
  readonly behaviour: 'ask' | 'deny';
}

/** Whether the rules and the mode let a call run unasked. If they do not, someone else still may. */
export interface PermissionGrant extends Grounds {
  readonly isGranted: boolean;
}

/** A deny or ask rule applies to `what`. */
export function ruledOut({ behaviour, text, source }: Rule, what: string): PermissionObjection {
  const named = `The rule ${text} in ${source}`;
  return behaviour === 'deny'
    ? { behaviour, why: `${named} denies ${what}; only the user can lift it, by removing it.`, rule: text, source }
    : { behaviour: 'ask', why: `${named} wants the user's approval each time for ${what}.`, rule: text, source };
}

/** A deny or ask rule may apply, and only running the call would tell. */
export function mayBeRuledOut({ text, source }: Rule, what: string, advice: string): PermissionObjection {
  const why = `The rule ${text} in ${source} may apply to ${what}; ${advice}, or have the user approve it.`;
  return { behaviour: 'ask', why, rule: text, source };
}

export function grantedBy({ text, source }: Rule): PermissionGrant {
  return { isGranted: true, why: `The rule ${text} in ${source} allows it.`, rule: text, source };
}

export function granted(why: string): PermissionGrant {
  return { isGranted: true, why };
}

export function ungranted(what: string, rule: string, otherwise?: string): PermissionGrant {
  const flag = `--allowedTools ${/^[\w-]+$/.test(rule) ? rule : `'${rule.replaceAll("'", String.raw`'\''`)}'`}`;
  const how = otherwise ? `${flag} or ${otherwise}` : flag;
  return { isGranted: false, why: `No rule allows ${what}; the user can allow it with ${how}.`, missingRule: rule };
}
