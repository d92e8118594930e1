import { z } from 'zod';

const BOUNDS = { minimum: '>=', exclusiveMinimum: '>', maximum: '<=', maxLength: 'length <=', maxItems: 'length <=' };

/** What a schema accepts, at one key a line. */
export function keysOf(schema: z.ZodType): string {
  const json = z.toJSONSchema(schema, { io: 'input', unrepresentable: 'any' });
  return linesOf('', json).join('\n') || typeOf(json);
}

function linesOf(prefix: string, json): string[] {
  const own = Object.keys(json.properties ?? {})
    .toSorted()
    .flatMap((key) => {
      const field = json.properties[key];
      const mark = json.required?.includes(key) ? '' : '?';
      const initial = field.default === undefined ? '' : ` = ${JSON.stringify(field.default)}`;
      return [`${prefix}${key}${mark}: ${typeOf(field)}${initial}`, ...linesOf(`${prefix}${key}.`, field)];
    });
  return [
    ...own,
    ...(json.anyOf ?? json.oneOf ?? []).flatMap((option) => linesOf(prefix, option)),
    ...(json.items ? linesOf(prefix.replace(/\.$/, '[].'), json.items) : []),
    ...(json.additionalProperties ? linesOf(`${prefix}*.`, json.additionalProperties) : []),
  ];
}

function typeOf(json): string {
  const options = json.anyOf ?? json.oneOf;
  if (options) return [...new Set(options.map(typeOf))].join(' | ');
  if (json.enum || 'const' in json) return (json.enum ?? [json.const]).map((one) => JSON.stringify(one)).join(' | ');
  const bounds = Object.entries(BOUNDS)
    .filter(([name]) => Math.abs(json[name]) < Number.MAX_SAFE_INTEGER)
    .map(([name, sign]) => `${sign} ${json[name]}`);
  const type = json.items ? `list of (${typeOf(json.items)})` : [json.type ?? 'anything'].flat().join(' | ');
  return [type, ...bounds].join(' ');
}
