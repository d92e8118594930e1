// Finds secrets in text, and puts a mask in the place of each. Line breaks are never masked, so line numbers hold.
import type { Environment } from '../../core/environment';
import { shapesIn, unfinishedShapeFrom } from './shapes';

/** A shorter value would be found all over ordinary output. */
const MIN_SECRET_CHARS = 4;
/** The same for one line of a longer value. */
const MIN_LINE_CHARS = 12;
const BASE64_LINE = /.{76}(?=.)/g;
/** Of what a stream has passed on, this much is kept to recognise what follows a name or a prefix. */
const CONTEXT_CHARS = 256;

const MASK = /\[redacted [A-Z\d_]+\]/g;

/** One way of writing a secret, and what stands in for it. */
export interface Secret {
  readonly form: string;
  readonly mask: string;
  /** It could be an ordinary word, so it is masked only after this text. */
  readonly lead?: string;
  /** The file that it is known from. */
  readonly file?: string;
}

export type Secrets = readonly Secret[];

export interface Span {
  readonly start: number;
  readonly end: number;
  readonly mask: string;
}

export interface OutputSink {
  write(chunk: Buffer): void;
  close(): void;
}

export function maskFor(name: string): string {
  return `[redacted ${name.toUpperCase().replace(/\W+/g, '_')}]`;
}

export function firstMaskIn(text: string): string | undefined {
  return text.match(MASK)?.[0];
}

/** The values of these variables, whatever they look like. */
export function secretsIn(env: Environment, names: readonly string[]): Secrets {
  return names.flatMap((name) => formsOf(name, env[name] ?? ''));
}

export function formsOf(name: string, written: string): Secrets {
  const value = written.toWellFormed();
  if (value.length < MIN_SECRET_CHARS) return [];
  // `echo $TOKEN | base64` encodes a line end too, and breaks its output into lines.
  const base64 = [value, `${value}\n`].map((one) => Buffer.from(one).toString('base64'));
  const forms = [
    value,
    value.trim(),
    JSON.stringify(value).slice(1, -1),
    encodeURIComponent(value),
    new URLSearchParams({ '': value }).toString().slice('='.length),
    ...base64.flatMap((one) => [one, one.replace(/=+$/, ''), one.replaceAll(BASE64_LINE, '$&\n')]),
  ].flatMap((form) => (form.includes('\n') ? linesOf(form) : form));
  return [...new Set(forms)].flatMap((form) => (form.length < MIN_SECRET_CHARS ? [] : { form, mask: maskFor(name) }));
}

function linesOf(value: string): string[] {
  const lines = value.split('\n').map((line) => line.trim());
  return lines.filter((line) => line.length >= MIN_LINE_CHARS && !line.startsWith('-----'));
}

/** Masks the known secrets, and whatever has the shape of one. Doing so twice does no harm. */
export function redacted(text: string, secrets: Secrets): string {
  return withMasks(text, spansIn(text, secrets));
}

/** For a model's own words, in which what merely looks like a secret was made up. */
export function withoutValues(text: string, secrets: Secrets): string {
  return withMasks(text, joined([...masksIn(text), ...valuesIn(text, secrets)]));
}

/** In order, and without overlap. A mask that the text holds already is among them, and stands for itself. */
export function spansIn(text: string, secrets: Secrets): Span[] {
  const shapes = shapesIn(text).map(({ start, end, name }) => ({ start, end, mask: maskFor(name) }));
  return joined([...masksIn(text), ...valuesIn(text, secrets), ...shapes]);
}

export function withMasks(text: string, spans: readonly Span[], from = 0, to = text.length): string {
  let [done, at] = ['', from];
  for (const { start, end, mask } of spans) {
    if (end <= from || start >= to) continue;
    done +=
      text.slice(at, Math.max(at, start)) +
      (text.slice(start, end) === mask ? text.slice(Math.max(at, start), end) : mask);
    at = end;
  }
  return done + text.slice(at, to);
}

export function masksIn(text: string): Span[] {
  return [...text.matchAll(MASK)].map(({ 0: mask, index: start }) => ({ start, end: start + mask.length, mask }));
}

/** One regular expression would be shorter, but a long secret makes it too large to compile. */
function* valuesIn(text: string, secrets: Secrets): Generator<Span> {
  for (const { form, mask, lead = '' } of secrets) {
    const sought = lead + form;
    for (let at = text.indexOf(sought); at !== -1; at = text.indexOf(sought, at + sought.length))
      yield { start: at + lead.length, end: at + sought.length, mask };
  }
}

/** Spans that overlap become one, under the mask of the first and longest. */
function joined(spans: Span[]): Span[] {
  const result: Span[] = [];
  for (const span of spans.sort((a, b) => a.start - b.start || b.end - a.end)) {
    const last = result.at(-1);
    if (!last || span.start >= last.end) result.push(span);
    else if (span.end > last.end) result[result.length - 1] = { ...last, end: span.end };
  }
  return result;
}

/** Redacts a text that comes in pieces. It holds back only an end that could be the start of a secret. */
export class RedactingStream {
  private context = '';
  private held = '';

  constructor(private readonly secrets: Secrets) {}

  add(piece: string): string {
    const text = this.context + this.held + piece;
    const lastLine = text.lastIndexOf('\n') + 1;
    let limit = unfinishedShapeFrom(text);
    for (const { form, lead = '' } of this.secrets)
      limit = Math.min(limit, unfinishedFrom(text, lastLine, lead + form));
    return this.pass(text, limit);
  }

  end(): string {
    const text = this.context + this.held;
    return this.pass(text, text.length);
  }

  private pass(text: string, limit: number): string {
    const from = this.context.length;
    const spans = spansIn(text, this.secrets);
    const to = Math.max(from, spans.find(({ start, end }) => start < limit && limit < end)?.start ?? limit);
    this.context = text.slice(Math.max(0, to - CONTEXT_CHARS), to);
    this.held = text.slice(to);
    return to === from ? '' : withMasks(text, spans, from, to);
  }
}

/** Where the longest end of `text` starts that more text could make into `form`. */
function unfinishedFrom(text: string, lastLine: number, form: string): number {
  const first = form.charAt(0);
  let at = text.indexOf(first, Math.max(lastLine, text.length - form.length + 1));
  while (at !== -1 && !form.startsWith(text.slice(at))) at = text.indexOf(first, at + 1);
  return at === -1 ? text.length : at;
}

export function redacting(output: OutputSink, secrets: Secrets): OutputSink {
  // One character for each byte: output need not be text, and a chunk may end inside a character.
  const bytewise = (text = ''): string => Buffer.from(text).toString('latin1');
  const stream = new RedactingStream(
    secrets.map(({ form, mask, lead }) => ({ form: bytewise(form), mask, lead: bytewise(lead) })),
  );
  const write = (text: string): void => (text === '' ? undefined : output.write(Buffer.from(text, 'latin1')));
  return {
    write: (chunk) => write(stream.add(chunk.toString('latin1'))),
    close() {
      write(stream.end());
      output.close();
    },
  };
}
