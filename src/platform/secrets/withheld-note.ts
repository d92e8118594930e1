// Says which variables a command did not get, where that may be why it failed.
import { some } from '../../core/text';

const REFUSED =
  /\b(?:(?:E|(?:HTTP\S*|status|code|error)\W{1,3})40[137]|unauthori[sz]ed|unauthenticated|authentication (?:failed|required|error)|credentials?|api[ _-]?key|ENEEDAUTH|not logged in|(?:missing|invalid|no) (?:\w+ )?(?:token|password|secret))\b/i;

/** Those that the script reads, or that a failure names. After a failure that sounds like a refused login, all. */
export function missedVariables(withheld: readonly string[], script: string, failure: string | undefined): string[] {
  const missed = withheld.filter((name) => {
    const word = `${name.replace(/\W/g, '\\$&')}\\b`;
    const isSetHere = new RegExp(`\\b${word}=`).test(script);
    const isRead = new RegExp(`(?:\\$\\{?|printenv )${word}`).test(script);
    return !isSetHere && (isRead || new RegExp(`\\b${word}`).test(failure ?? ''));
  });
  return missed.length === 0 && REFUSED.test(failure ?? '') ? [...withheld] : missed;
}

export function withheldNote(names: readonly string[]): string {
  const [only] = names.length === 1 ? names : [];
  return only
    ? `${only} is a secret, so commands do not get it. The user can allow it with --pass-env ${only}, or passEnv.`
    : `${some(names)} are secrets, so commands do not get them. The user can allow one with --pass-env NAME, or passEnv.`;
}

/** For a failure that gives no sign of its cause. */
export function withheldReminder(names: readonly string[]): string {
  return `In case it matters: ${withheldNote(names)}`;
}

/** Such a line is the same after failures that have nothing else in common. */
export function withoutWithheldNote(log: string): string {
  return log.replace(/^\[.* so commands do not get (?:it|them)\. .*\]\n?/gm, '');
}
