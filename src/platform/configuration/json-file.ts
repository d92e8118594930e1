import { findNodeAtLocation, type Node, parseTree } from 'jsonc-parser';
import type { z } from 'zod';
import { codeOf, messageOf, UserError } from '../../core/errors';
import { describeIssues } from '../../core/parse';
import { decodeText } from '../files/encoding';
import { lineAt } from '../files/flaw';
import { flawInJson } from '../files/json';
import { MB, readSmallFile } from '../files/regular-file';
import type { SettingsLayer } from './layer';

const MAX_SETTINGS_MB = 4;

/** A way to read a JSON file by any schema, with errors that name the line. Undefined if there is no such file. */
export async function openJsonFile(file: string, maxMb = MAX_SETTINGS_MB): Promise<SettingsLayer['read'] | undefined> {
  let bytes: Buffer | undefined;
  try {
    bytes = await readSmallFile(file, maxMb * MB);
  } catch (error) {
    const code = codeOf(error);
    if (code === 'ENOENT' || code === 'ENOTDIR') return undefined;
    throw new UserError(`${file} cannot be read: ${code ? messageOf(error) : 'it is not a regular file.'}`);
  }
  if (!bytes) throw new UserError(`${file} is over ${maxMb} MB. Shorten it.`);
  const text = decodeText(bytes) ?? bytes.toString();
  return openJson(text.trim() === '' ? '{}' : text, file);
}

export function openJson(text: string, source: string): SettingsLayer['read'] {
  const at = (offset: number): string => `${source}, line ${lineAt(text, offset)},`;
  const flaw = flawInJson(text, { disallowComments: true });
  if (flaw) throw new UserError(`${at(flaw.offset)} ${flaw.message}.`);

  const value: unknown = JSON.parse(text);
  let tree: Node | undefined;
  return <T>(schema: z.ZodType<T>): T => {
    const parsed = schema.safeParse(value);
    if (parsed.success) return parsed.data;
    const offset = offsetOf((tree ??= parseTree(text)), parsed.error.issues[0]?.path ?? []);
    throw new UserError(`${at(offset)} is not valid. ${describeIssues(parsed.error)}`);
  };
}

/** A missing key has no place, so the nearest thing around it stands in. */
function offsetOf(tree: Node | undefined, path: readonly PropertyKey[]): number {
  if (!tree || path.length === 0) return tree?.offset ?? 0;
  const keys = path.filter((key) => typeof key !== 'symbol');
  return findNodeAtLocation(tree, keys)?.offset ?? offsetOf(tree, path.slice(0, -1));
}
