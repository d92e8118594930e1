import { SessionStore } from '../../agent/state/session-store';
import type { RunEvent, SessionHandle } from '../../client/run-handle';
import type { LoggedEvent } from '../../core/events';
import type { SessionResult } from '../../core/session-api';
import { storageIn } from '../../platform/store/storage';
import { JsonRenderer } from '../view/json-output';
import type { Renderer } from '../view/render';
import { type Screen, StderrScreen } from '../view/screen';
import { print, printJson, say } from '../view/terminal';
import { ApprovalPrompter, type Backlog } from './approvals';
import { exitIfHeld } from './held';
import { exitOnInterrupt, StallDetector } from './stall-detector';

export type OutputFormat = 'text' | 'json' | 'stream-json';

/** Notes that a start has passed a stage, now or `at` so many milliseconds since 1970. */
export type StartProfile = (stage: string, at?: number) => void;

interface FollowOptions {
  readonly format: OutputFormat;
  readonly profile?: StartProfile;
  readonly backlog?: Backlog;
}

/** Shows a session until it ends: its work on stderr, and its result on stdout. */
export async function follow(session: SessionHandle, { format, profile, backlog }: FollowOptions): Promise<void> {
  const screen = new StderrScreen();
  let renderer: Renderer | undefined;
  const json = new JsonRenderer(session.id);
  exitOnInterrupt('session', session.id, (text) => {
    renderer?.stop();
    say(`\n${text}`);
  });
  // Its Markdown parser is slow to load, just when the worker needs the processor to open the session.
  if (format === 'text') renderer = new (await import('../view/render.js')).Renderer(screen);

  async function toJson(event: LoggedEvent, parent: string | null): Promise<void> {
    const line = json.take(event, parent);
    if (line && format === 'stream-json') await printJson(line);
    if (parent || event.type !== 'subagent' || !event.reason) return;
    const { events } = new SessionStore(storageIn(process.env), event.sessionId);
    for await (const its of events.read()) await toJson(its, event.toolUseId ?? event.sessionId);
  }

  for await (const event of eventsWithPrompts(session, screen, backlog)) {
    if (event.type === 'result') break;
    if (event.type === 'milestone') profile?.(event.name, event.at);
    if (renderer) renderer.show(event);
    else await toJson(event, null);
    if (format !== 'text' && event.type === 'notice') say(event.text);
    if (event.type === 'waiting' && event.phase === 'paused')
      void exitIfHeld(session, format === 'text' ? undefined : json);
  }
  renderer?.stop();
  profile?.('the session has ended');
  const result = await session.result();
  if (renderer) conclude(renderer, result);
  else await printJson(json.result(result));
  if (result.reason !== 'completed') process.exitCode = 1;
}

/** A session's events, while its questions are put to the user and a missing worker is pointed out. */
export async function* eventsWithPrompts(
  session: SessionHandle,
  screen: Screen,
  backlog?: Backlog,
): AsyncGenerator<RunEvent> {
  using prompter = new ApprovalPrompter(session, screen, backlog);
  using stalls = new StallDetector(session, (text) => screen.print(text));
  for await (const event of session.events()) {
    stalls.heard();
    yield event;
    prompter.see(event);
  }
}

function conclude(renderer: Renderer, result: SessionResult): void {
  const isOnScreen = process.stdout.isTTY && process.stderr.isTTY && renderer.hasShown(result.result);
  if (result.reason === 'completed' && !isOnScreen) print(result.result);
  renderer.finish(result);
}
