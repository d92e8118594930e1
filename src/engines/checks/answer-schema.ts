import type { Ajv } from 'ajv';
import { messageOf, UserError } from '../../core/errors';
import type { SessionOptions } from '../../core/session-input';

/** An answer travels through history twice, as text and as a value. */
const MAX_ANSWER_CHARS = 250_000;
const MAX_LISTED_ERRORS = 20;

/** Gives a function that says what is wrong with an answer, if anything is. */
export async function compileSchema(
  given: NonNullable<SessionOptions['jsonSchema']>,
): Promise<(answer: string) => string | undefined> {
  try {
    // Ajv knows each draft under one spelling only, and with `$async` it gives a promise, which would pass for a yes.
    const { $schema, $async: _, ...schema } = objectIn(given);
    const Validator = await validatorFor(typeof $schema === 'string' ? $schema : '');
    const ajv = new Validator({ allErrors: true, strict: false, validateFormats: false });
    const isValid = ajv.compile(schema);
    return (answer) => {
      if (answer.length > MAX_ANSWER_CHARS) return `It is over ${MAX_ANSWER_CHARS} characters long.`;
      try {
        if (isValid(jsonIn(answer))) return undefined;
      } catch (error) {
        return `It is not JSON: ${messageOf(error)}`;
      }
      const errors = (isValid.errors ?? []).slice(0, MAX_LISTED_ERRORS);
      return errors
        .map(({ instancePath, message, params }) => `answer${instancePath} ${message} ${JSON.stringify(params)}`)
        .join('\n');
    };
  } catch (error) {
    throw new UserError(`jsonSchema is not a valid JSON Schema: ${messageOf(error)}`);
  }
}

function objectIn(given: string | Record<string, unknown>): Record<string, unknown> {
  const value: unknown = typeof given === 'string' ? JSON.parse(given) : given;
  if (typeof value !== 'object' || value === null || Array.isArray(value)) throw new Error('it must be an object');
  return { ...value };
}

async function validatorFor(draft: string): Promise<typeof Ajv> {
  if (/draft-0[467]/.test(draft)) return (await import('ajv')).Ajv;
  if (draft.includes('2019-09')) return (await import('ajv/dist/2019.js')).Ajv2019;
  return (await import('ajv/dist/2020.js')).Ajv2020;
}

/** Models like to put JSON in a code fence. */
export function jsonIn(answer: string): unknown {
  return JSON.parse(answer.trim().replace(/^```\w*[ \r]*\n([^]*)```$/, '$1'));
}
