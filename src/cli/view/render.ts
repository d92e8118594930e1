import type { EventOf, LoggedEvent } from '../../core/events';
import { explanationOf, type Phase, type SessionResult } from '../../core/session-api';
import { clip, dollars, oneLine, plural, tail } from '../../core/text';
import { renderMarkdown, splitBlocks } from './markdown';
import type { Screen } from './screen';
import { hasColour, indented, paintDiffLine, painterFor, printable, printableIn } from './terminal';

/** A blip is ridden out in silence. A longer wait gets a line, or it would look like a hang. */
const NOTABLE_DELAY_MS = 3000;
const NOTABLE_CALL_MS = 1000;
const LIVE_TEXT_LINES = 4;
/** Past this, a block is parsed again only when it has grown by a tenth, or the work would grow with its square. */
const LONG_BLOCK_CHARS = 8000;
/** Room for a note between calls. A summary of long reasoning would bury the work. */
const MAX_THINKING_CHARS = 1000;
const MAX_DIFF_LINES = 40;
const MAX_DENIALS = 5;

const WAITS: Record<EventOf<'waiting'>['phase'], string | undefined> = {
  idle: undefined,
  waiting: 'Waiting for its subagents.',
  paused: 'Paused.',
  interrupted: 'Interrupted. It waits for a message.',
};

interface RunningCall {
  readonly summary: string;
  readonly at: number;
  progress?: string;
  diff?: string;
}

/** Shows a session's work as it happens. */
export class Renderer {
  /** What it waits in, if it is not at work. */
  phase: Phase | undefined;
  /** The total as of the last transition, and the requests since. */
  costUsd = 0;
  /** Whether any cost that it has seen was. */
  isEstimate = false;
  turn = 0;
  showsPrompts = true;
  private readonly paint = painterFor(process.stderr);
  private readonly running = new Map<string, RunningCall>();
  private round: EventOf<'tool_end'>[] = [];
  private answer = { attempt: '', whole: '', unshown: '' };
  private nextSplitAt = 0;

  constructor(private readonly screen: Screen) {}

  show(event: LoggedEvent): void {
    this.take(printableIn(event));
    this.screen.setLive(this.liveLines());
  }

  /** Whether the last answer, which is on the screen, was this. */
  hasShown(text: string): boolean {
    return this.answer.whole === printableIn(text);
  }

  finish(ending: SessionResult): void {
    const { reason, result, turns, costUsd, isEstimate, permissionDenials, unansweredMessages: late } = ending;
    const isCompleted = reason === 'completed';
    this.stop();
    if (!isCompleted) this.screen.print(printable(result));
    const denials = [...new Set(permissionDenials.map(explanationOf))];
    if (denials.length > MAX_DENIALS)
      this.note(`Not shown: ${plural(denials.length - MAX_DENIALS, 'earlier denied call')}.`);
    for (const text of denials.slice(-MAX_DENIALS)) this.screen.print(this.paint('yellow', printable(text)));
    if (late) this.screen.print(`${plural(late, 'message')} came too late. Resume to have them answered.`);
    const line = `${reason} after ${plural(turns, 'turn')}, ${dollars(costUsd)}${isEstimate ? ' (an estimate)' : ''}`;
    this.screen.print(this.paint(isCompleted ? 'green' : 'red', line));
  }

  stop(): void {
    this.flush();
    this.phase = 'closed';
    this.screen.setLive([]);
  }

  private take(event: LoggedEvent): void {
    const { paint } = this;
    switch (event.type) {
      case 'started':
      case 'message_consumed': {
        const text = 'text' in event ? event.text : event.prompt;
        this.phase = undefined;
        if (event.type === 'started') this.costUsd = 0;
        if (text && this.showsPrompts) this.line(paint('bold', `> ${oneLine(text, 500)}`));
        return;
      }
      case 'text':
        return this.stream(event);
      case 'thinking':
        return this.think(event);
      case 'answer':
        return this.flush();
      case 'tombstone':
        if (event.attempt === this.answer.attempt) this.note('(That answer broke off and does not count.)');
        return;
      case 'request':
        this.costUsd += event.costUsd;
        this.isEstimate ||= event.isEstimate === true;
        return;
      case 'retry':
        if (event.delayMs >= NOTABLE_DELAY_MS)
          this.line(paint('yellow', `Trying again in ${Math.round(event.delayMs / 1000)} s: ${event.why}`));
        return;
      case 'tool_start':
        if (this.running.has(event.toolUseId)) return;
        this.running.set(event.toolUseId, event);
        return this.screen.isLive ? this.flush() : this.line(`→ ${event.summary}`);
      case 'tool_progress': {
        const progress = oneLine(event.text.trimEnd().split('\n').at(-1) ?? '');
        Object.assign(this.running.get(event.toolUseId) ?? {}, { progress });
        return this.screen.isLive ? undefined : this.line(`  │ ${progress}`);
      }
      case 'diff':
        return void Object.assign(this.running.get(event.toolUseId) ?? {}, { diff: event.diff });
      case 'tool_end':
        return this.endCall(event);
      case 'step':
        return this.endStep(event);
      case 'label':
        // It comes while the next answer streams, which must not be cut in two for it.
        return this.screen.print(paint('dim', `Turn ${event.turn}: ${event.text}\n`));
      case 'waiting':
        if (event.phase !== this.phase && WAITS[event.phase]) this.note(WAITS[event.phase] ?? '');
        this.phase = event.phase;
        return;
      case 'subagent':
        if (event.reason) this.note(`Subagent ${event.sessionId} (${event.agentType}): ${event.reason}`);
        return;
      case 'task_ended':
        return this.note(`Task ${event.taskId} (${event.summary}) ${event.how}`);
      case 'compacted':
        return this.note(`Freed ${plural(event.freedTokens, 'token')} of context (${event.layer})`);
      case 'checked':
        return this.line(`${this.mark(event.passed)} ${event.summary}`);
      case 'hook':
        if (event.message) this.line(`${event.event} hook ${event.hook}: ${event.message}`);
        return;
      case 'notice':
        return this.line(paint('yellow', event.text));
      case 'approval_needed':
      case 'permission':
      case 'prepared':
      case 'batch_started':
      case 'batch_ended':
      case 'milestone':
        return;
    }
  }

  private beginAnswer(attempt: string): void {
    if (attempt !== this.answer.attempt) {
      this.flush();
      this.answer = { attempt, whole: '', unshown: '' };
    }
    this.phase = undefined;
  }

  private think({ attempt, text }: EventOf<'thinking'>): void {
    this.beginAnswer(attempt);
    if (text.trim()) this.note(clip(text.trim(), MAX_THINKING_CHARS));
  }

  private stream({ attempt, text }: EventOf<'text'>): void {
    this.beginAnswer(attempt);
    this.answer.whole += text;
    this.answer.unshown += text;
    if (!text.includes('\n') || this.answer.unshown.length < this.nextSplitAt) return;
    const [complete, rest] = splitBlocks(this.answer.unshown);
    this.answer.unshown = rest;
    this.nextSplitAt = rest.length > LONG_BLOCK_CHARS ? rest.length * 1.1 : 0;
    this.printBlocks(complete);
  }

  private flush(): void {
    const { unshown } = this.answer;
    this.answer.unshown = '';
    this.nextSplitAt = 0;
    this.printBlocks(unshown);
  }

  /** Without colour, the Markdown itself says more than its rendering would. */
  private printBlocks(markdown: string): void {
    const text = hasColour(process.stderr) ? renderMarkdown(markdown, this.paint) : markdown.replace(/^\n+/, '');
    if (text.trim()) this.screen.print(`${text.trimEnd()}\n`);
  }

  private endCall(event: EventOf<'tool_end'> & LoggedEvent): void {
    const { toolUseId, summary, status, output, at } = event;
    const { at: startedAt = at, diff } = this.running.get(toolUseId) ?? {};
    this.running.delete(toolUseId);
    if (event.id) this.round.push(event);
    const took =
      at - startedAt >= NOTABLE_CALL_MS ? this.paint('dim', ` · ${((at - startedAt) / 1000).toFixed(1)} s`) : '';
    if (status !== 'ok') this.line(`${this.mark(false)} ${summary} (${status}): ${oneLine(output, 200)}`);
    else if (this.screen.isLive) this.line(`${this.mark(true)} ${summary}${took}`);
    if (!diff) return;
    const lines = diff.trimEnd().split('\n').slice(2);
    const shown = lines.slice(0, MAX_DIFF_LINES).map((line) => paintDiffLine(line, this.paint));
    if (lines.length > shown.length)
      shown.push(this.paint('dim', `and ${plural(lines.length - shown.length, 'more line')}`));
    if (shown.length > 0) this.line(indented(shown.join('\n'), '    '));
  }

  private endStep({ turn, costUsd, isEstimate, reason }: EventOf<'step'>): void {
    this.turn = turn;
    this.costUsd = costUsd;
    this.isEstimate ||= isEstimate === true;
    if (reason !== 'awaiting_user') this.phase = undefined;
    if (this.round.length > 0)
      this.note(`Turn ${turn}: ${roundSummary(this.round)} · ${dollars(costUsd, isEstimate)} so far\n`);
    this.round = [];
    this.running.clear();
  }

  private liveLines(): string[] {
    const { paint, phase } = this;
    if (!this.screen.isLive || phase === 'closed') return [];
    const calls = [...this.running.values()].map(
      ({ summary, progress }) => `${paint('yellow', '→')} ${summary}${progress ? paint('dim', ` │ ${progress}`) : ''}`,
    );
    const arriving = this.answer.unshown.split('\n').filter(Boolean).slice(-LIVE_TEXT_LINES);
    const doing = phase ?? `working on turn ${this.turn + 1}`;
    return [...arriving.map(endOfLine), ...calls, paint('dim', `${doing} · ${dollars(this.costUsd, this.isEstimate)}`)];
  }

  private mark(isGood: boolean): string {
    return isGood ? this.paint('green', '✓') : this.paint('red', '✗');
  }

  private note(text: string): void {
    this.line(this.paint('dim', text));
  }

  private line(text: string): void {
    this.flush();
    this.screen.print(text);
  }
}

/** A paragraph arrives as one long line, and what is new is at its end. */
function endOfLine(line: string): string {
  const room = (process.stderr.columns || 80) - 2;
  return line.length > room ? `…${tail(line, room)}` : line;
}

const WORDS = new Map<string, readonly [verb: string, noun: string]>([
  ['Read', ['read', 'file']],
  ['Edit', ['made', 'edit']],
  ['Write', ['wrote', 'file']],
  ['Bash', ['ran', 'command']],
  ['Glob', ['made', 'look-up']],
  ['Grep', ['made', 'look-up']],
  ['WebFetch', ['fetched', 'page']],
  ['Agent', ['started', 'subagent']],
]);

/** Such as "read 2 files, ran 1 command, 1 call did not succeed". */
export function roundSummary(calls: readonly Pick<EventOf<'tool_end'>, 'tool' | 'status'>[]): string {
  const done = calls
    .filter(({ status }) => status === 'ok')
    .map(({ tool }) => WORDS.get(tool) ?? ['made', `${tool} call`]);
  const phrases = done.map(([verb, noun]) => {
    const count = done.filter((other) => other[0] === verb && other[1] === noun).length;
    return `${verb} ${plural(count, noun)}`;
  });
  const failed = calls.length - done.length;
  return [...new Set(phrases), ...(failed > 0 ? [`${plural(failed, 'call')} did not succeed`] : [])].join(', ');
}
