import type { Environment } from '../settings/home';

/** A shorter value would be found all over ordinary output. */
const MIN_SECRET_CHARS = 4;
const BASE64_LINE = /.{76}(?=.)/g;

/** Each way of writing each secret, with what stands in for it. Longest first. */
export type Secrets = readonly { readonly form: string; readonly mark: string }[];

export interface Output {
  write(chunk: Buffer): void;
  close(): void;
}

export function secretsIn(env: Environment, names: readonly string[]): Secrets {
  const marks = new Map<string, string>();
  for (const name of names) {
    const value = env[name]?.toWellFormed() ?? '';
    if (value.length < MIN_SECRET_CHARS) continue;
    for (const form of formsOf(value)) {
      if (form.length >= MIN_SECRET_CHARS && !marks.has(form)) marks.set(form, `[redacted ${name}]`);
    }
  }
  return longestFirst([...marks].map(([form, mark]) => ({ form, mark })));
}

export function longestFirst(secrets: Secrets): Secrets {
  return secrets.toSorted((a, b) => b.form.length - a.form.length);
}

function formsOf(value: string): string[] {
  // `echo $TOKEN | base64` encodes a line end too, and breaks its output into lines.
  const base64 = [value, `${value}\n`].map((one) => Buffer.from(one).toString('base64'));
  return [
    value,
    value.trim(),
    JSON.stringify(value).slice(1, -1),
    encodeURIComponent(value),
    new URLSearchParams({ '': value }).toString().slice('='.length),
    ...base64.flatMap((one) => [one, one.replace(/=+$/, ''), one.replaceAll(BASE64_LINE, '$&\n')]),
  ];
}

export function redacted(text: string, secrets: Secrets): string {
  return redactUpTo(text.length, text, secrets).done;
}

/** Holds back only an end that could be the start of a secret, until more comes or the output is closed. */
export function redacting(output: Output, secrets: Secrets): Output {
  if (secrets.length === 0) return output;
  // One character for each byte: output need not be text, and a chunk may end inside a character.
  const bytewise = (text: string): string => Buffer.from(text).toString('latin1');
  const inBytes = longestFirst(secrets.map(({ form, mark }) => ({ form: bytewise(form), mark: bytewise(mark) })));
  let held = '';
  const pass = (text: string, limit: number): void => {
    const { done, rest } = redactUpTo(limit, text, inBytes);
    held = rest;
    if (done !== '') output.write(Buffer.from(done, 'latin1'));
  };
  return {
    write(chunk) {
      const text = held + chunk.toString('latin1');
      pass(text, Math.min(...inBytes.map(({ form }) => unfinishedFrom(text, form))));
    },
    close() {
      pass(held, held.length);
      output.close();
    },
  };
}

/**
 * Replaces the secrets that start before `limit`. A mark is left as it is, so redacting twice does no harm. One
 * regular expression would be shorter, but a long secret makes it too large to compile.
 */
function redactUpTo(limit: number, text: string, secrets: Secrets): { done: string; rest: string } {
  const marks = [...new Set(secrets.map(({ mark }) => mark))].map((mark) => ({ form: mark, mark }));
  let ahead = [...secrets, ...marks].map((secret) => ({ ...secret, index: -1 }));
  let [done, at] = ['', 0];
  for (;;) {
    for (const one of ahead) if (one.index < at) one.index = text.indexOf(one.form, at);
    ahead = ahead.filter(({ index }) => index >= 0 && index < limit);
    if (ahead.length === 0) return { done: done + text.slice(at, limit), rest: text.slice(Math.max(at, limit)) };
    const first = ahead.reduce((a, b) => (b.index < a.index ? b : a));
    done += text.slice(at, first.index) + first.mark;
    at = first.index + first.form.length;
  }
}

/** Where the longest end of `text` starts that more text could make into `form`. */
function unfinishedFrom(text: string, form: string): number {
  let at = Math.max(0, text.length - form.length + 1);
  while (at < text.length && !form.startsWith(text.slice(at))) at++;
  return at;
}
