/** Each path that occurs in some lines of JSON, under the line's `type` if it has one. */
export function fieldsIn(output: string): string {
  const values = output
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
  const paths = values.flatMap((value) => pathsIn(value, value.type ?? ''));
  return [...new Set(paths)].toSorted().join('\n');
}

function pathsIn(value: unknown, prefix: string): string[] {
  if (Array.isArray(value)) return value.flatMap((item) => pathsIn(item, `${prefix}[]`));
  if (typeof value !== 'object' || value === null) return [];
  return Object.entries(value).flatMap(([key, field]) => {
    const path = `${prefix}.${prefix.endsWith('.modelUsage') ? '*' : key}`;
    return [path, ...pathsIn(field, path)];
  });
}
