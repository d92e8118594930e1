export function logLine(level: string, message: string, fields: object = {}, time = new Date()): string {
  return `${JSON.stringify({ time, level, message, pid: process.pid, ...fields })}\n`;
}

/** A line of a log, as a person would read it. One that is not Longhaul's stays as it is. */
export function wordsOf(line: string): string {
  try {
    const { message = line, error } = JSON.parse(line) as { message?: string; error?: { message?: string } };
    return [message, error?.message].filter(Boolean).join(': ');
  } catch {
    return line;
  }
}
