// What may leave the machine. No attribute takes a plain string, so text gets out only through a function here.
import { clip, head } from '../../core/text';
import { digest } from '../../platform/files/digest';
import { secretIn } from '../../platform/secrets/likely-secrets';
import { redacted, type Secrets } from '../../platform/secrets/redaction';

declare const brand: unique symbol;
type Branded<Kind> = string & { readonly [brand]: Kind };

/** A word of Longhaul's own, out of few. */
export type Label = Branded<'label'>;
/** Tells one session or call from another. A metric takes none. */
type Id = Branded<'id'>;
/** What somebody said, with its secrets taken out. */
type Content = Branded<'content'>;

export type Labels = Readonly<Record<string, Label | boolean | undefined>>;
export type Attributes = Readonly<Record<string, Label | Id | Content | number | boolean | undefined>>;

/** `T` if it is a union of literals. `string` and patterns such as `Read ${string}` have no key that must be there. */
type Closed<T extends string> = Record<never, never> extends Record<T, true> ? never : T;

const OTHER = label('other');
const MODEL_NAME = /claude-[a-z]{3,10}(?:-\d{1,2}(?!\d)){1,2}/;
const PLAIN_ID = /^[\w.:-]{1,200}$/;
const MAX_CONTENT_CHARS = 8000;
/** A token that the cut goes through must still be recognised. */
const OVERLAP_CHARS = 500;

export function label<T extends string>(word: T & Closed<T>): Label {
  return word as string as Label;
}

/** For a name that a user, a server or the model may have made up. */
export function oneOf(known: { has(name: string): boolean }, name: string, otherwise = OTHER): Label {
  return known.has(name) ? (name as Label) : otherwise;
}

/** Behind a gateway, the rest of a model's id may name an account or a project. */
export function modelLabel(id: string): Label {
  return (MODEL_NAME.exec(id)?.[0] as Label | undefined) ?? OTHER;
}

/** A user may give a session any text for its id. */
export function idOf(id: string): Id {
  return (PLAIN_ID.test(id) ? id : digest(id)) as Id;
}

export function phrase(...words: (Label | undefined)[]): Label {
  return words.filter(Boolean).join(' ') as Label;
}

/** A known value or shape is masked. What only seems to be a secret has no certain end, so the whole text is withheld. */
export function safeText(text: string, secrets: Secrets): Content {
  const rest = head(redacted(text, secrets), MAX_CONTENT_CHARS + OVERLAP_CHARS);
  const found = secretIn(rest, []);
  return (found ? `[withheld: ${found}]` : clip(rest, MAX_CONTENT_CHARS)) as Content;
}

/** Each string first, since escaping hides a secret's shape. Then the whole, where a key may give its value away. */
export function safeJson(value: unknown, secrets: Secrets): Content {
  const json = JSON.stringify(value, (_, part: unknown) => (typeof part === 'string' ? safeText(part, secrets) : part));
  return safeText(json, secrets);
}

/** OpenTelemetry would export an undefined attribute as an empty one. */
export function defined(attributes: Attributes = {}): Attributes {
  return Object.fromEntries(Object.entries(attributes).filter(([, value]) => value !== undefined));
}
