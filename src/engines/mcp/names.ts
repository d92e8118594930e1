import { digest } from '../../platform/files/digest';

const MAX_NAME_CHARS = 128;
const MAX_SERVER_CHARS = 64;
const MARK_CHARS = 8;

/** Two underscores end the server's part of a tool's name, so that part can neither hold them nor end in one. */
export function serverNameFor(given: string): string {
  const plain = given.replace(/[^A-Za-z0-9-]+/g, '_').slice(0, MAX_SERVER_CHARS);
  return plain.replace(/^_|_$/g, '') || `server-${markOf(given)}`;
}

/** The server's part of `mcp__server__tool`. Undefined for any other name. */
export function serverOf(name: string): string | undefined {
  return name.length > MAX_NAME_CHARS ? undefined : /^mcp__([\w-]+?)__[\w-]+$/.exec(name)?.[1];
}

/** A server's tools or prompts under names that the API accepts, in order of name. */
export function byFullName<T extends { readonly name: string }>(server: string, items: readonly T[]): Map<string, T> {
  const plainOf = ({ name }: T): string => `mcp__${server}__${name.replace(/[^\w-]/g, '_')}`;
  const unique = [...new Map(items.map((item) => [item.name, item])).values()];
  const counts = new Map<string, number>();
  for (const plain of unique.map(plainOf)) counts.set(plain, (counts.get(plain) ?? 0) + 1);

  const named = unique.map((item): [string, T] => {
    const plain = plainOf(item);
    const isOwn = counts.get(plain) === 1 || plain === `mcp__${server}__${item.name}`;
    if (isOwn && plain.length <= MAX_NAME_CHARS) return [plain, item];
    return [`${plain.slice(0, MAX_NAME_CHARS - MARK_CHARS - 1)}_${markOf(item.name)}`, item];
  });
  return new Map(named.sort(([a], [b]) => (a < b ? -1 : 1)));
}

function markOf(name: string): string {
  return digest(name).slice(0, MARK_CHARS);
}
