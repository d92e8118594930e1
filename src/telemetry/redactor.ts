import { clip, head } from '../core/text';
import { secretIn } from '../memory/secrets';
import { workerSecrets } from '../settings/credentials';
import type { Environment } from '../settings/home';
import { longestFirst, redacted, type Secrets } from '../workspace/redaction';
import type { Content } from './labels';

const MAX_CONTENT_CHARS = 8000;
/** A token that the cut goes through must still be recognised. */
const OVERLAP_CHARS = 500;

export class Redactor {
  constructor(private readonly secrets: Secrets) {}

  /** One that knows the worker's own credentials. */
  static of(env: Environment): Redactor {
    return new Redactor(workerSecrets(env));
  }

  knowing(more: Secrets): Redactor {
    return new Redactor(longestFirst([...this.secrets, ...more]));
  }

  /** A known value is replaced. What only looks like a secret has no certain end, so the whole text is withheld. */
  text(text: string): Content {
    const rest = head(redacted(text, this.secrets), MAX_CONTENT_CHARS + OVERLAP_CHARS);
    const found = secretIn(rest, []);
    return (found ? `[withheld: ${found}]` : clip(rest, MAX_CONTENT_CHARS)) as Content;
  }

  /** Each string first, since escaping hides a secret's shape. Then the whole, where a key may give its value away. */
  json(value: unknown): Content {
    return this.text(JSON.stringify(value, (_, part: unknown) => (typeof part === 'string' ? this.text(part) : part)));
  }
}
