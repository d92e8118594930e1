// What a server asks of the user in the middle of a call: a form to fill in, or a page to visit.
import { z } from 'zod';
import type { Question } from '../../core/approvals';
import type { ElicitationAnswer } from '../../core/effects';
import type { McpResult } from './content';

const text = z.string().optional().catch(undefined);
const bound = z.number().optional().catch(undefined);
const titled = z.array(z.object({ const: z.string(), title: text })).optional();
const choices = {
  enum: z.array(z.string()).optional(),
  enumNames: z.array(z.string()).optional(),
  oneOf: titled,
  anyOf: titled,
};

const fieldSchema = z.object({
  type: z.enum(['string', 'number', 'integer', 'boolean', 'array']),
  title: text,
  description: text,
  format: text,
  default: z
    .union([z.string(), z.number(), z.boolean(), z.array(z.string())])
    .optional()
    .catch(undefined),
  minimum: bound,
  maximum: bound,
  minLength: bound,
  maxLength: bound,
  minItems: bound,
  maxItems: bound,
  items: z.object(choices).optional(),
  ...choices,
});
type FormField = z.infer<typeof fieldSchema>;
type FieldValue = NonNullable<FormField['default']>;

/** A question travels through history. */
const MAX_CHARS = 20_000;

export const elicitationSchema = z
  .object({
    message: z.string(),
    url: z.url({ protocol: /^https?$/ }).optional(),
    requestedSchema: z
      .object({
        properties: z.record(z.string().max(200), fieldSchema).default({}),
        required: z.array(z.string()).default([]),
      })
      .optional(),
  })
  .refine((request) => JSON.stringify(request).length <= MAX_CHARS, `is over ${MAX_CHARS} characters`);
export type Elicitation = z.infer<typeof elicitationSchema>;

/** A call that cannot go on without the user. */
export interface InputNeeded {
  /** By the server's own keys. */
  readonly elicitations: Readonly<Record<string, Elicitation>>;
  /** Since 2026-07-28 the request is over, and is made again with this and the answers. Before, it stays open. */
  readonly retry?: CallRetry;
}

export type CallStep = McpResult | InputNeeded;

/** `withdrawn` fires if the server stops waiting. */
export type Elicit = (request: Elicitation, withdrawn: AbortSignal) => Promise<ElicitationAnswer>;

export interface CallRetry {
  readonly requestState?: string;
  readonly inputResponses: Readonly<Record<string, unknown>>;
}

interface NamedField extends FormField {
  readonly name: string;
  readonly isOptional: boolean;
}

/** Those that need an answer come first, so that the user can leave off the rest. */
function fieldsOf({
  requestedSchema: { properties, required } = { properties: {}, required: [] },
}: Elicitation): NamedField[] {
  return Object.entries(properties)
    .map(([name, field]) => ({ ...field, name, isOptional: !required.includes(name) || field.default !== undefined }))
    .toSorted((a, b) => Number(a.isOptional) - Number(b.isOptional));
}

function optionsOf(field: FormField): Question['options'] {
  if (field.type === 'boolean') return [{ label: 'yes' }, { label: 'no' }];
  const { enum: values = [], enumNames = [], oneOf, anyOf = oneOf } = field.items ?? field;
  if (anyOf) return anyOf.map(({ const: label, title }) => ({ label, description: title }));
  return values.map((label, index) => ({ label, description: enumNames[index] }));
}

/** Each is known by its field's name, which is also the key of its answer. */
export function questionsOf(request: Elicitation): Question[] {
  return fieldsOf(request).map((field) => ({
    question: field.name,
    options: optionsOf(field),
    multiSelect: field.type === 'array' || undefined,
    isOptional: field.isOptional || undefined,
  }));
}

export function describeElicitation(request: Elicitation): string {
  const { message, url } = request;
  const page =
    url === undefined ? [] : [`It wants you to open this page on ${new URL(url).host}. Approve once you have.`, url];
  const fields = fieldsOf(request).flatMap((field) => {
    const { name, title, description = title, isOptional, default: preset } = field;
    const need = preset === undefined ? (isOptional ? ' (optional)' : '') : ` (by default ${JSON.stringify(preset)})`;
    return [
      `${name}${need}${description ? `: ${description}` : ''}`,
      ...optionsOf(field).map(
        ({ label, description: about }, index) => `  ${index + 1}. ${label}${about ? `: ${about}` : ''}`,
      ),
    ];
  });
  return [message, ...page, ...fields].join('\n');
}

/** The user's words as the values that the server asked for, or what is wrong with them. */
export function acceptance(
  request: Elicitation,
  answers: Readonly<Record<string, string>> = {},
): ElicitationAnswer | string {
  if (!request.requestedSchema) return { action: 'accept' };
  const fields = fieldsOf(request);
  const given = new Map(Object.entries(answers));
  const stray = [...given.keys()].find((key) => !fields.some(({ name }) => name === key));
  if (stray !== undefined) return `There is no field named ${stray}.`;
  const content: [string, FieldValue][] = [];
  for (const field of fields) {
    const words = given.get(field.name)?.trim() ?? '';
    if (words === '') {
      if (!field.isOptional) return `${field.name} needs an answer.`;
      if (field.default !== undefined) content.push([field.name, field.default]);
      continue;
    }
    const parsed = parserOf(field).safeParse(words);
    if (!parsed.success) return `The answer for ${field.name} does not fit: ${parsed.error.issues[0]?.message}.`;
    content.push([field.name, parsed.data]);
  }
  return { action: 'accept', content: Object.fromEntries(content) };
}

const FORMATS = new Map<string | undefined, z.ZodType<string, string>>([
  ['email', z.email()],
  ['uri', z.url()],
  ['date', z.iso.date()],
  ['date-time', z.iso.datetime({ offset: true })],
]);

function parserOf(field: FormField): z.ZodType<FieldValue, string> {
  const { type, minimum = -Infinity, maximum = Infinity, minLength = 0, maxLength = Infinity } = field;
  if (type === 'boolean') return z.stringbool({ error: 'it must be yes or no' });
  if (type === 'number' || type === 'integer') {
    return z
      .string()
      .transform(Number)
      .refine(
        type === 'integer' ? Number.isInteger : Number.isFinite,
        `it must be a ${type === 'integer' ? 'whole ' : ''}number`,
      )
      .pipe(z.number().min(minimum).max(maximum));
  }
  const options = optionsOf(field);
  const choice = z
    .string()
    .transform((words) => chosen(options, words))
    .pipe(z.string(`it must be one of ${options.map(({ label }) => label).join(', ')}`));
  if (type === 'array') {
    const list = z
      .array(options.length > 0 ? choice : z.string())
      .min(field.minItems ?? 0)
      .max(field.maxItems ?? Infinity);
    return z
      .string()
      .transform((words) => words.split(/\s*,\s*/))
      .pipe(list);
  }
  return options.length > 0
    ? choice
    : z
        .string()
        .min(minLength)
        .max(maxLength)
        .pipe(FORMATS.get(field.format) ?? z.string());
}

/** By its value, or else by that or its title in any case. */
function chosen(options: Question['options'], words: string): string | undefined {
  const isMeant = (name?: string): boolean => name?.toLowerCase() === words.toLowerCase();
  const exact = options.find(({ label }) => label === words);
  return (exact ?? options.find(({ label, description }) => isMeant(label) || isMeant(description)))?.label;
}
