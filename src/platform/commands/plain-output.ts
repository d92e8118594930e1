// Makes what was written for a terminal into plain text.
/* oxlint-disable no-control-regex */
import { type OutputSink, redacting, type Secrets } from '../secrets/redaction';

// Node's `stripVTControlCharacters` leaves parts of a title that has a space, and of a colour that is written with colons.
const ESCAPE = /\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]P_][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()#][0-~]|[78=>DEMc])?|[\x07\x0e\x0f]/g;
const UNFINISHED_ESCAPE = /\x1b(?:\[[0-?]*[ -/]*|[\]P_][^\x07\x1b\n]*\x1b?|[()#])?$/;
const MAX_ESCAPE_CHARS = 4096;
const TO_FIRST_COLUMN = /\x1b\[[01]?G/g;
/** Before a colon or a quote, it ends a name that an error message quotes from a file with CRLF line ends. */
const REDRAW = /\r[^\r:'"]/;
const LAST_REDRAW = /^.*\r(?=[^\r:'"])/s;

interface RedrawableSink extends OutputSink {
  /** Takes back what was written since the last newline. */
  eraseLine(): void;
}

/** No escapes, and only the last state of a line that was redrawn. */
export function plainText(text: string): string {
  return lastStates(withoutEscapes(text));
}

/** The same for a stream, with masks. Escapes go before the masking, since one may stand in the middle of a secret. */
export function plainOutput(file: RedrawableSink, secrets: Secrets): OutputSink {
  const masking = redacting(redrawing(file), secrets);
  return holdingBack(
    (text) => UNFINISHED_ESCAPE.exec(text.slice(-MAX_ESCAPE_CHARS))?.[0].length ?? 0,
    (text) => masking.write(Buffer.from(withoutEscapes(text), 'latin1')),
    () => masking.close(),
  );
}

/** A line is written before it ends, so that whoever watches a running command sees its current state. */
function redrawing(file: RedrawableSink): OutputSink {
  return holdingBack(
    (text) => Number(text.endsWith('\r')),
    (text) => {
      if (REDRAW.test(text.split('\n', 1).join(''))) file.eraseLine();
      file.write(Buffer.from(lastStates(text).replace(/(?<!\r)\r+$/, ''), 'latin1'));
    },
    () => file.close(),
  );
}

/** Passes on all but an end whose meaning depends on what follows. Each character stands for one byte. */
function holdingBack(unfinished: (text: string) => number, pass: (text: string) => void, end: () => void): OutputSink {
  let held = '';
  return {
    write(chunk) {
      const text = held + chunk.toString('latin1');
      const at = text.length - unfinished(text);
      held = text.slice(at);
      pass(text.slice(0, at));
    },
    close() {
      pass(held);
      held = '';
      end();
    },
  };
}

function withoutEscapes(text: string): string {
  const plain = text.replace(TO_FIRST_COLUMN, '\r').replace(ESCAPE, '');
  if (!plain.includes('\b')) return plain;
  const kept: string[] = [];
  for (const [char] of plain.matchAll(/[\xC0-\xFF][\x80-\xBF]+|./gsu)) {
    if (char !== '\b') kept.push(char);
    else if (!/[\r\n]/.test(kept.at(-1) ?? '')) kept.pop();
  }
  return kept.join('');
}

/** The line ends of a CRLF file stay, since they may be what is wrong with it. */
function lastStates(text: string): string {
  if (!text.includes('\r')) return text;
  return text
    .split('\n')
    .map((line) => (REDRAW.test(line) ? line.replace(LAST_REDRAW, '').replace(/(?<!\r)\r+$/, '') : line))
    .join('\n');
}
