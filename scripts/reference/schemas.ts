// The fields of a job and of the settings, from their schemas.
import { z } from 'zod';
import { settingsSchema } from '../../src/agent/settings/settings';
import { jobSchema } from '../../src/core/job';
import { isMap } from '../../src/core/parse';
import { TEXT_KEYS } from '../../src/features/batch/job/job-file';
import { flagDescription } from './commands';
import { bullets, code, listed, type ReferenceEntry } from './markdown';

type JsonSchema = z.core.JSONSchema.JSONSchema;

/** Draft 7 is the one that every editor reads. */
function jsonSchemaOf(schema: z.ZodType): JsonSchema {
  return z.toJSONSchema(schema, {
    io: 'input',
    target: 'draft-7',
    override({ jsonSchema }) {
      if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum;
    },
  });
}

/** What a job file may hold, which is a little more than a job, since the file's reader keeps some values as text. */
export function jobFileSchema(): JsonSchema {
  const { $schema, properties = {}, ...rest } = structuredClone(jsonSchemaOf(jobSchema));
  for (const [name, field] of Object.entries(properties)) {
    if (!isSchema(field)) continue;
    field.description ??= flagDescription(name);
    if (TEXT_KEYS.has(name)) takeAnyScalarAsText(field);
    // An item with nothing after its colon waits for nothing.
    if (name === 'dependsOn' && isSchema(field.additionalProperties))
      field.additionalProperties.anyOf?.push({ type: 'null' });
  }
  return { $schema, title: 'Longhaul job', ...rest, properties };
}

function takeAnyScalarAsText(schema: JsonSchema): void {
  const types = [schema.type ?? []].flat();
  if (types.includes('string') && !schema.enum)
    Object.assign(schema, { type: [...new Set([...types, 'number', 'boolean'])] });
  for (const part of [...partsOf(schema), ...Object.values(schema.properties ?? {})].filter(isSchema))
    takeAnyScalarAsText(part);
}

export function jobSections(): Record<string, string> {
  const entries = entriesOf(jsonSchemaOf(jobSchema));
  const isLikeFlag = ({ term, text }: ReferenceEntry): boolean => !text && flagDescription(term) !== '';
  return {
    fields: bullets(entries.filter((entry) => !isLikeFlag(entry))).join('\n'),
    'session-fields': `${listed(entries.filter(isLikeFlag).map(({ term }) => term))}.`,
  };
}

export function settingsSection(): string {
  return bullets(entriesOf(jsonSchemaOf(settingsSchema))).join('\n');
}

/** A field that only holds others needs no description, nor do those whose parent's names them all. */
function entriesOf(schema: JsonSchema, prefix = ''): ReferenceEntry[] {
  const own = Object.entries(schema.properties ?? {}).flatMap(([name, field]) => {
    if (!isSchema(field)) return [];
    const term = prefix + name;
    const inner = entriesOf(field, `${term}.`);
    if (!field.description && inner.length > 0) return inner;
    const isTold = (entry: ReferenceEntry): boolean =>
      !entry.text && field.description?.includes(code(entry.term.slice(term.length + 1))) === true;
    return [{ term, text: field.description && textOf(field) }, ...inner.filter((entry) => !isTold(entry))];
  });
  const under = (part: JsonSchema): string => {
    if (part === schema.items) return prefix.replace(/\.$/, '[].');
    return part === schema.additionalProperties ? `${prefix}ID.` : prefix;
  };
  return [...own, ...partsOf(schema).flatMap((part) => entriesOf(part, under(part)))];
}

/** A bound of 1 is that of a share, and goes without saying. */
function textOf({ description = '', default: usual, maximum, maxItems }: JsonSchema): string {
  const most = maximum ?? maxItems ?? 1;
  const facts = [
    usual !== undefined && typeof usual !== 'object' && `default ${code(JSON.stringify(usual).replaceAll('"', ''))}`,
    most > 1 && `at most ${most}`,
  ].filter(Boolean);
  return facts.length > 0 ? description.replace(/\.$/, ` (${facts.join(', ')}).`) : description;
}

function partsOf({ anyOf = [], items, additionalProperties }: JsonSchema): JsonSchema[] {
  return [...anyOf, items, additionalProperties].filter(isSchema);
}

function isSchema(value: unknown): value is JsonSchema {
  return isMap(value);
}
