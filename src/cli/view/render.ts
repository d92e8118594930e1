import type { SessionEvent } from '../core/events';
import type { SessionResult } from '../core/session-api';
import { oneLine, plural } from '../core/text';
import { printable, say } from './terminal';

/** A blip is ridden out in silence. A longer wait gets a line, or it would look like a hang. */
const NOTABLE_DELAY_MS = 3000;

/** Shows a session's work on stderr as it happens, and its result on stdout. */
export class Renderer {
  private isMidLine = false;
  private streamed = { attempt: '', text: '' };

  show(event: SessionEvent): void {
    switch (event.type) {
      case 'text': {
        const { attempt, text } = event;
        if (attempt !== this.streamed.attempt) this.endLine();
        this.streamed = { attempt, text: attempt === this.streamed.attempt ? this.streamed.text + text : text };
        process.stderr.write(printable(text));
        this.isMidLine = !text.endsWith('\n');
        return;
      }
      case 'tombstone':
        if (event.attempt === this.streamed.attempt) this.line('(That answer broke off and does not count.)');
        return;
      case 'retry':
        if (event.delayMs >= NOTABLE_DELAY_MS)
          this.line(`Trying again in ${Math.round(event.delayMs / 1000)} s: ${event.why}`);
        return;
      case 'tool_start':
        return this.line(`→ ${event.summary}`);
      case 'tool_progress':
        return this.line(
          `  │ ${oneLine(
            event.text
              .trimEnd()
              .split(/[\r\n]/)
              .at(-1) ?? '',
          )}`,
        );
      case 'tool_end':
        if (event.status !== 'ok') this.line(`✗ ${event.summary} (${event.status}): ${oneLine(event.preview, 200)}`);
        return;
      case 'message_consumed':
        return this.line(`> ${event.preview}`);
      case 'task_ended':
        return this.line(`Task ${event.taskId} (${event.summary}) ${event.how}`);
      case 'compacted':
        return this.line(`Freed ${plural(event.freedTokens, 'token')} of context (${event.layer})`);
      case 'checked':
        return this.line(`${event.passed ? '✓' : '✗'} ${event.summary}`);
      case 'hook':
        if (event.message) this.line(`${event.event} hook ${event.hook}: ${event.message}`);
        return;
      case 'approval_needed':
        return this.endLine();
      case 'permission':
      case 'milestone':
        return;
      case 'notice':
        return this.line(event.text);
    }
  }

  finish({ reason, result, turns, costUsd, unansweredMessages }: SessionResult): void {
    this.endLine();
    const isOnScreen = process.stdout.isTTY && process.stderr.isTTY && this.streamed.text === result;
    if (reason !== 'completed') say(result);
    else if (!isOnScreen) console.log(printable(result));
    if (unansweredMessages)
      say(`${plural(unansweredMessages, 'message')} came too late. Resume to have them answered.`);
    say(`${reason} after ${plural(turns, 'turn')}, $${costUsd.toFixed(4)}`);
  }

  private line(text: string): void {
    this.endLine();
    say(text);
  }

  private endLine(): void {
    if (this.isMidLine) say('');
    this.isMidLine = false;
  }
}
