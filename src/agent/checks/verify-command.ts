import { escapeRegExp, oneLine } from '../../core/text';
import type { StopCause } from '../../core/tool-calls';
import { readTests, removeReport } from '../../engines/checks/test-report';
import type { CheckRun } from '../../engines/checks/verdict';
import { withValuesShown } from '../../engines/templates/template';
import { withPlainPaths } from '../../platform/checkouts/relocation';
import { inScratch } from '../../platform/sandbox/path-rules';
import { redacted } from '../../platform/secrets/redaction';
import type { EventLog } from '../../platform/store/event-log';
import type { StepScope } from '../session/session';
import { type CheckLocation, sessionKeys } from '../state/journal-keys';
import { howItEnded } from '../tools/result-texts';

const OUTPUT_CHARS = 10_000;
const MAX_NAME_CHARS = 200;
/** A command whose outcome is unknown runs again. One that takes its supervisor down each time must not do so for ever. */
const MAX_RUNS = 3;

/** The runs of `verify` that a step can make, and what the timeline calls each. */
const TITLES = {
  baseline: 'Verify before any work:',
  verify: 'Verify',
  originals: 'Verify with the original check files:',
  control: 'Verify in an unchanged copy:',
};

export type RunKind = keyof typeof TITLES;

export function nameOfCheck(script: string, { conversation }: StepScope): string {
  return `\`${oneLine(withValuesShown(script, conversation.setup.variables), MAX_NAME_CHARS)}\``;
}

export const commandKey = ({ key }: StepScope, kind: RunKind, nth = 1): string =>
  `${key}-${kind}${nth > 1 ? `-${nth}` : ''}`;

/** Runs `script` in the workspace or in the place that `prepare` makes. A retry attaches to it, or finds its result. */
export async function runVerify(
  scope: StepScope,
  kind: RunKind,
  script: string,
  prepare?: () => Promise<CheckLocation>,
): Promise<CheckRun> {
  const { session, conversation, attempt } = scope;
  const { root, sandbox, options, settings, variables } = conversation.setup;
  const { journal, outputs, events } = session.store;
  const report = options.testReport && inScratch(sandbox, options.testReport);
  const runKey = sessionKeys.checkRun(commandKey(scope, kind));
  const stored = await journal.read(runKey);
  if (stored) return stored;

  async function placeFor(key: string): Promise<CheckLocation> {
    const inUse =
      (await journal.exists(sessionKeys.callClaim(key))) && (await journal.read(sessionKeys.checkLocation(key)));
    if (inUse) return inUse;
    const place = (await prepare?.()) ?? { cwd: root, sandbox };
    await removeReport(report, place.cwd);
    return journal.write(sessionKeys.checkLocation(key), place);
  }

  for (let nth = 1; ; nth += 1) {
    const key = commandKey(scope, kind, nth);
    const place = await placeFor(key);
    const secrets = await session.secrets(conversation);
    const end = announceCheck(events, key, `${TITLES[kind]} ${redacted(withValuesShown(script, variables), secrets)}`);
    const { HOME } = await session.environment(conversation);
    const own = place.cwd === root ? script : relocated(await withPlainPaths(script, root, HOME), root, place.cwd);
    const command = {
      ...place,
      script: own,
      isUsers: true,
      timeoutMs: settings.verifyTimeoutMinutes * 60_000,
    } as const;
    const progress = (text: string): void => events.emit({ type: 'tool_progress', toolUseId: key, text });
    const exit = await session.commands(conversation).run(key, command, { signal: attempt.signal, progress });
    const code = exit.kind === 'exited' ? exit.code : undefined;
    const log = await outputs.excerpt(key, OUTPUT_CHARS);
    if (exit.kind === 'unknown' && nth < MAX_RUNS) {
      end(false, `It ${howItEnded(exit)}, and runs again.`);
      continue;
    }
    end(code === 0, log);
    const tests = await readTests({ outputFile: outputs.fileOf(key), report, cwd: place.cwd, secrets });
    return journal.write(runKey, { failure: code === 0 ? undefined : howItEnded(exit), code, log, tests });
  }
}

/** A command that names the workspace by its path would otherwise leave the copy for it. */
function relocated(script: string, root: string, cwd: string): string {
  return script.replace(new RegExp(`(?<![\\w./-])${escapeRegExp(root)}(?![\\w.-])`, 'g'), () => cwd);
}

/** Shows a check to followers as a call, and gives the function that ends it. */
export function announceCheck(
  events: EventLog,
  key: string,
  title: string,
): (hasPassed: boolean, output: string) => void {
  const call = { toolUseId: key, summary: oneLine(title) };
  events.emit({ type: 'tool_start', ...call });
  return (hasPassed, output) =>
    events.emit({ type: 'tool_end', ...call, tool: 'Verify', status: hasPassed ? 'ok' : 'error', output });
}

/** Ends the run that is under way, and keeps any that is on its way to the supervisor from starting. */
export async function stopVerify(scope: StepScope, kind: RunKind, cause: StopCause): Promise<void> {
  const commands = scope.session.commands(scope.conversation);
  for (let nth = 1; nth <= MAX_RUNS; nth += 1) {
    const key = commandKey(scope, kind, nth);
    await commands.stop(key, cause);
    if (!(await scope.session.store.journal.exists(sessionKeys.callClaim(key)))) return;
    if ((await commands.awaitExit(key, scope.attempt.signal)).kind !== 'unknown') return;
  }
}
