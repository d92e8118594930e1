import type { Environment } from '../../core/environment';
import { clip, head } from '../../core/text';
import { workerSecrets } from '../../platform/secrets/credentials';
import { secretIn } from '../../platform/secrets/likely-secrets';
import { redacted, type Secrets } from '../../platform/secrets/redaction';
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
    return new Redactor([...this.secrets, ...more]);
  }

  /** A known value or shape is masked. What only seems to be a secret has no certain end, so the whole text is withheld. */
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
