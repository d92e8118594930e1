// What a user says enters history, so its secrets are masked before it is sent. Commands are left as they are.
import type { Stage } from '../core/job';
import { isMap } from '../core/parse';
import { redacted, type Secrets } from '../platform/secrets/redaction';

const WORDS = [
  'prompt',
  'title',
  'systemPrompt',
  'appendSystemPrompt',
  'judge',
  'commitMessage',
  'guidance',
  'text',
  'reason',
  'instructions',
];

interface Nested {
  readonly job?: object;
  readonly stages?: readonly Stage[];
  readonly answers?: Readonly<Record<string, string>>;
}

export function hasWords(signal: unknown): signal is object {
  return isMap(signal) && [...WORDS, 'answers'].some((name) => signal[name] !== undefined);
}

/** A session's input, a job or a signal. */
export function withWordsMasked<Input extends object>(input: Input, secrets: Secrets): Input {
  const { job, stages, answers } = input as Nested;
  const masked = (fields: object, names?: string[]): object =>
    Object.fromEntries(
      Object.entries(fields).map(([name, value]: [string, unknown]) => [
        name,
        typeof value === 'string' && (names?.includes(name) ?? true) ? redacted(value, secrets) : value,
      ]),
    );
  return {
    ...(masked(input, WORDS) as Input),
    ...(job && { job: withWordsMasked(job, secrets) }),
    ...(stages && { stages: stages.map((stage) => masked(stage, WORDS)) }),
    ...(answers && { answers: masked(answers) }),
  };
}
