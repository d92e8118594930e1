import type Anthropic from '@anthropic-ai/sdk';
import { z } from 'zod';
import { clip, wellFormed } from '../../core/text';
import type { ListedTool } from './messages';

const MAX_DESCRIPTION_CHARS = 4000;
const MAX_SCHEMA_CHARS = 16_000;
const PROPERTY_NAME = /^[\w.-]{1,64}$/;
const LOOSENED = '\n\n(The input schema is simplified. An input that does not fit is answered with the full one.)';

type Schema = Anthropic.Tool.InputSchema;

const propertiesSchema = z.record(z.string(), z.unknown()).catch({});
const branchesSchema = z.array(z.object({ properties: propertiesSchema }).catch({ properties: {} })).catch([]);

/** A definition stays in every later request, so one that the API refuses would end the session. */
export async function definitionOf(name: string, tool: ListedTool): Promise<Anthropic.Tool> {
  const { $schema: _, $id: __, oneOf, anyOf, allOf, ...rest } = tool.inputSchema;
  const branches = [oneOf, anyOf, allOf].flatMap((list) => branchesSchema.parse(list));
  const all = [...branches.map(({ properties }) => properties), propertiesSchema.parse(rest.properties)].flatMap(
    (properties) => Object.entries(properties),
  );
  const named = all.filter(([key]) => PROPERTY_NAME.test(key));
  const whole: Schema = { ...rest, type: 'object', properties: Object.fromEntries(named) };
  const outline: Schema = { type: 'object', properties: Object.fromEntries(named.map(([key]) => [key, {}])) };

  const isValid = await metaValidator();
  const fits = (schema: Schema): boolean => JSON.stringify(schema).length <= MAX_SCHEMA_CHARS && isValid(schema);
  const schema = [whole, outline].find(fits) ?? { type: 'object', properties: {} };
  const isExact = schema === whole && branches.length === 0 && named.length === all.length;
  const description = clip(tool.description?.trim() || tool.name, MAX_DESCRIPTION_CHARS) + (isExact ? '' : LOOSENED);
  return wellFormed({ name, description, input_schema: schema });
}

let validator: Promise<(schema: Schema) => boolean> | undefined;

/** The API takes draft 2020-12 only. */
function metaValidator(): Promise<(schema: Schema) => boolean> {
  return (validator ??= import('ajv/dist/2020.js').then(({ Ajv2020 }) => {
    const ajv = new Ajv2020({ strict: false, validateFormats: false });
    return (schema) => ajv.validateSchema(schema) === true;
  }));
}
