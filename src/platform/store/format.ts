import { tryOrUndefined, UserError } from '../../core/errors';

/** The version of all that Longhaul stores. docs/contributing/releasing.md says when it rises, and what else changes. */
export const FORMAT = 1;

/** To guess at what a later release wrote could repeat a command, or lose what this one does not know of. */
export function refuseNewer(format: unknown, where: string, known = FORMAT): void {
  if (typeof format !== 'number' || format <= known) return;
  throw new UserError(
    `${where} was written by a newer Longhaul, in format ${format}. This one reads up to format ${known}. Upgrade it.`,
  );
}

export function asRecord(value: unknown): Buffer {
  return Buffer.from(JSON.stringify({ format: FORMAT, value }));
}

export function valueIn<T>(record: Buffer, where: string): T {
  const { format, value } = tryOrUndefined(() => JSON.parse(record.toString()) as Record<string, unknown> | null) ?? {};
  if (!Number.isInteger(format))
    throw new UserError(`${where} is damaged: it is not one of Longhaul's records. Restore it from a backup.`);
  refuseNewer(format, where);
  return value as T;
}
