import type { Format } from './format';
import { stampLine, stampOnLine, withoutStamps } from './markdown';
import { isExpired } from './stamp';

/** A file that is one entry, with its stamp on the first line. */
export const whole: Format = {
  merge(_, { content, stamp }) {
    const body = withoutStamps(content).trimEnd();
    return body === '' ? '' : `${stampLine(stamp)}\n${body}\n`;
  },
  withoutExpired: (text, now) => (isExpired(stampOnLine(text.trimStart().split('\n', 1)[0] ?? ''), now) ? '' : text),
  touchedBy: (text) => text,
};
