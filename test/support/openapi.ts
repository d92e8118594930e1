// GitHub's published description of its API, to which a local server's requests and replies are held.
import fs from 'node:fs';
import path from 'node:path';
import Ajv from 'ajv';

interface Schema {
  $ref?: string;
  type?: string;
  nullable?: boolean;
  enum?: unknown[];
  required?: string[];
  properties?: Record<string, Schema>;
  items?: Schema;
  oneOf?: Schema[];
  anyOf?: Schema[];
  allOf?: Schema[];
}
interface Content {
  $ref?: string;
  content?: Record<string, { schema: Schema }>;
}
interface Operation {
  parameters?: { $ref?: string; name: string; in: string; schema: Schema }[];
  requestBody?: Content;
  responses: Record<string, Content>;
}

const FILE = path.join(path.dirname(require.resolve('@octokit/openapi/package.json')), 'generated/api.github.com.json');
const BLANKS: Record<string, unknown> = { string: '', integer: 1, number: 1, boolean: false, array: [] };

// Ajv knows `nullable` only beside a type, and not for a list of values.
const description = JSON.parse(fs.readFileSync(FILE, 'utf8'), (_, value: Schema | null) =>
  value?.nullable === true && (!value.type || value.enum)
    ? { anyOf: [{ ...value, nullable: undefined }, { type: 'null' }] }
    : value,
) as { paths: Record<string, Record<string, Operation>>; components: object };
const ajv = new Ajv({ strict: false, validateFormats: false, validateSchema: false, code: { optimize: false } });
const validators = new Map<Schema, ReturnType<typeof ajv.compile>>();

function resolved<T extends { $ref?: string }>(node: T): T {
  const names = node.$ref?.split('/').slice(1);
  return names ? resolved(names.reduce<object>((at, name) => Reflect.get(at, name) as object, description) as T) : node;
}

function inlined(node: unknown): unknown {
  if (typeof node !== 'object' || node === null) return node;
  if (Array.isArray(node)) return node.map(inlined);
  const entries = Object.entries(resolved(node)).filter(([key]) => !/^examples?$/.test(key));
  return Object.fromEntries(entries.map(([key, value]) => [key, inlined(value)]));
}

function assertFits(schema: Schema, value: unknown): void {
  const validate = validators.get(schema) ?? ajv.compile(inlined(schema) as object);
  validators.set(schema, validate);
  if (!validate(value)) throw new Error(ajv.errorsText(validate.errors));
}

/** `given`, with a blank for whatever else the schema requires. A field that the schema lacks is an error. */
function filled(node: Schema, given?: unknown): unknown {
  const schema = resolved(node);
  const choices = schema.oneOf ?? schema.anyOf ?? schema.allOf ?? [];
  const hasFields = (one: Schema) => Object.keys(given ?? {}).every((name) => resolved(one).properties?.[name]);
  const choice = choices.find(hasFields) ?? choices[0];
  if (given === null || (given === undefined && schema.nullable)) return null;
  if (Array.isArray(given)) return schema.items ? given.map((one) => filled(schema.items ?? {}, one)) : given;
  if (!schema.properties && choice) return filled(choice, given);
  if (!schema.properties) return given ?? schema.enum?.[0] ?? BLANKS[schema.type ?? ''] ?? {};
  const fields = (given ?? {}) as Record<string, unknown>;
  const names = new Set([
    ...(schema.required ?? []),
    ...Object.keys(fields).filter((name) => fields[name] !== undefined),
  ]);
  return Object.fromEntries(
    [...names].map((name) => {
      const property = schema.properties?.[name];
      if (!property) throw new Error(`The description has no field ${name}.`);
      return [name, filled(property, fields[name])];
    }),
  );
}

const jsonOf = (content: Content | undefined): Schema | undefined =>
  content && resolved(content).content?.['application/json']?.schema;

/** Takes a route such as `GET /user`. */
export function operationOf(route: string) {
  const [method = '', template = ''] = route.split(' ');
  const operation = description.paths[template]?.[method.toLowerCase()];
  if (!operation) throw new Error(`The description has no ${route}.`);
  return {
    assertRequest(query: URLSearchParams, body: unknown): void {
      for (const [name, value] of query) {
        const parameter = operation.parameters?.map(resolved).find((one) => one.in === 'query' && one.name === name);
        if (!parameter) throw new Error(`It takes no ${name}.`);
        assertFits(parameter.schema, resolved(parameter.schema).type === 'integer' ? Number(value) : value);
      }
      const schema = jsonOf(operation.requestBody);
      if (!schema) return;
      assertFits(schema, body);
      filled(schema, body);
    },
    reply(status: number, given: unknown): unknown {
      if (!operation.responses[status]) throw new Error(`It never answers ${status}.`);
      const schema = jsonOf(operation.responses[status]);
      if (!schema) return given;
      const whole = filled(schema, given);
      assertFits(schema, whole);
      return whole;
    },
  };
}
