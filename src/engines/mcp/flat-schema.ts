// The API takes no `oneOf`, `anyOf` or `allOf` at the top of a tool's schema. One object must then admit every alternative.
import { isDeepStrictEqual } from 'node:util';
import { tryOrUndefined } from '../../core/errors';
import { isMap } from '../../core/parse';
import { oneLine } from '../../core/text';

type JsonSchema = Readonly<Record<string, unknown>>;

/** References can make a small schema stand for an endless one. */
const MAX_VISITS = 1000;
const MAX_ALTERNATIVE_CHARS = 300;

interface ObjectShape {
  readonly properties: ReadonlyMap<string, PropertyShape>;
  readonly required: readonly string[];
  /** What the one object cannot say: for each choice, a line on each of its alternatives. */
  readonly choices: readonly (readonly string[])[];
}

interface PropertyShape {
  readonly schema: unknown;
  /** Some alternative does not mention it, and so may allow other values. */
  readonly isPartial: boolean;
}

const EMPTY: ObjectShape = { properties: new Map(), required: [], choices: [] };

/** Undefined if the schema is a plain object already. */
export function flattened(root: JsonSchema): { schema: JsonSchema; choices: ObjectShape['choices'] } | undefined {
  const { oneOf, anyOf, allOf, $ref, $defs: _, definitions: __, ...rest } = root;
  if ([oneOf, anyOf, allOf, $ref].every((one) => one === undefined)) return undefined;
  let visits = 0;

  function shapeOf(node: unknown, around: readonly unknown[]): ObjectShape {
    if (!isMap(node) || around.includes(node) || ++visits > MAX_VISITS) return EMPTY;
    const inner = (one: unknown): ObjectShape => shapeOf(one, [...around, node]);
    const own = Object.entries(isMap(node.properties) ? node.properties : {});
    const properties = new Map(own.map(([name, schema]) => [name, { schema, isPartial: false }]));
    const choices = [node.oneOf, node.anyOf].map(listOf).map((branches) => {
      const shapes = branches.map(inner);
      const lines = shapes.map((shape, at) => describe(branches[at], shape, root)).filter(Boolean);
      const union = either(shapes);
      return lines.length > 1 ? { ...union, choices: [lines, ...union.choices] } : union;
    });
    const conditional = [
      node.then,
      node.else,
      ...Object.values(isMap(node.dependentSchemas) ? node.dependentSchemas : {}),
    ];
    return [
      { ...EMPTY, properties, required: listOf(node.required).filter((name) => typeof name === 'string') },
      ...[targetOf(node, root), ...listOf(node.allOf)].map(inner),
      ...choices,
      either([EMPTY, ...conditional.map(inner)]),
    ].reduce(both);
  }

  const { properties, required, choices } = shapeOf(root, []);
  const schemas = Object.fromEntries([...properties].map(([name, { schema }]) => [name, schema]));
  const flat = { ...rest, properties: schemas, required: required.length > 0 ? required : undefined };
  return { schema: withDefinitions(flat, root), choices };
}

function both(a: ObjectShape, b: ObjectShape): ObjectShape {
  const properties = new Map(a.properties);
  for (const [name, theirs] of b.properties) {
    const ours = properties.get(name);
    properties.set(name, ours ? bothOf(ours, theirs) : theirs);
  }
  return { properties, required: [...new Set([...a.required, ...b.required])], choices: [...a.choices, ...b.choices] };
}

function bothOf(a: PropertyShape, b: PropertyShape): PropertyShape {
  if (a.isPartial !== b.isPartial) return a.isPartial ? b : a;
  if (a.isPartial) return { schema: anyOfThese([a.schema, b.schema]), isPartial: true };
  return isDeepStrictEqual(a.schema, b.schema) ? a : { schema: { allOf: [a.schema, b.schema] }, isPartial: false };
}

function either(shapes: readonly ObjectShape[]): ObjectShape {
  const names = new Set(shapes.flatMap(({ properties }) => [...properties.keys()]));
  const merged = [...names].map((name): [string, PropertyShape] => {
    const found = shapes.flatMap(({ properties }) => properties.get(name) ?? []);
    const isPartial = found.length < shapes.length || found.some((one) => one.isPartial);
    return [name, { schema: anyOfThese(found.map(({ schema }) => schema)), isPartial }];
  });
  return {
    properties: new Map(merged),
    required: (shapes[0]?.required ?? []).filter((name) => shapes.every(({ required }) => required.includes(name))),
    choices: shapes.flatMap(({ choices }) => choices),
  };
}

/** The tags of a tagged union become one `enum`. */
function anyOfThese(all: readonly unknown[]): unknown {
  const schemas = distinct(all);
  if (schemas.length === 1) return schemas[0];
  const lists = schemas.map(valuesOf);
  if (lists.some((values) => values.length === 0)) return { anyOf: schemas };
  const values = distinct(lists.flat());
  const descriptions = distinct(schemas.flatMap((one) => (isMap(one) && one.description) || []));
  return {
    type: values.every((value) => typeof value === 'string') ? 'string' : undefined,
    enum: values,
    description: descriptions.join(' / ') || undefined,
  };
}

function describe(branch: unknown, { properties, required }: ObjectShape, root: JsonSchema): string {
  const keys = [...new Set([...properties.keys(), ...required])].map((name) => {
    const { schema } = properties.get(name) ?? {};
    const values = valuesOf(targetOf(schema, root) ?? schema);
    return `${name}${required.includes(name) ? '' : '?'}${values.length === 1 ? `: ${JSON.stringify(values[0])}` : ''}`;
  });
  const words = [branch, targetOf(branch, root)].filter(isMap).flatMap((one) => [one.description, one.title]);
  const purpose = words.find((one) => typeof one === 'string') ?? '';
  return keys.length > 0 ? `{${keys.join(', ')}} ${oneLine(purpose, MAX_ALTERNATIVE_CHARS)}`.trim() : '';
}

/** A reference may lead into a branch that is gone, so each target that is still used moves to `$defs`. */
function withDefinitions(flat: JsonSchema, root: JsonSchema): JsonSchema {
  const names = new Map<unknown, string>();
  const copy = (schema: unknown): unknown =>
    JSON.parse(
      JSON.stringify(schema, (key, value: unknown) => {
        if (key !== '$ref' || typeof value !== 'string') return value;
        const target = targetOf({ $ref: value }, root);
        if (target === undefined) return undefined;
        const name = names.get(target) ?? `${/\w*$/.exec(value)?.[0]}_${names.size}`;
        names.set(target, name);
        return `#/$defs/${name}`;
      }),
    );
  const schema = copy(flat) as JsonSchema;
  const $defs: Record<string, unknown> = {};
  for (const [target, name] of names) $defs[name] = copy(target === root ? flat : target);
  return names.size > 0 ? { ...schema, $defs } : schema;
}

/** Only a pointer into the same schema is followed. */
function targetOf(node: unknown, root: JsonSchema): unknown {
  const pointer = isMap(node) && typeof node.$ref === 'string' ? node.$ref : '';
  const [start, ...keys] = (tryOrUndefined(() => decodeURIComponent(pointer)) ?? pointer).split('/');
  if (start !== '#') return undefined;
  return keys
    .map((key) => key.replaceAll('~1', '/').replaceAll('~0', '~'))
    .reduce<unknown>(
      (at, key) => (typeof at === 'object' && at && Object.hasOwn(at, key) ? Reflect.get(at, key) : undefined),
      root,
    );
}

function valuesOf(schema: unknown): unknown[] {
  if (!isMap(schema)) return [];
  return 'const' in schema ? [schema.const] : listOf(schema.enum);
}

const listOf = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);
const distinct = (all: readonly unknown[]): unknown[] => [
  ...new Map(all.map((one) => [JSON.stringify(one), one])).values(),
];
