// The comments and attributes that tell a tool to overlook something.
import { oneLine } from '../../core/text';

const DIRECTIVE =
  /(?:eslint-disable|oxlint-disable|@ts-(?:ignore|nocheck|expect-error)|\bnoqa\b|type: *ignore|#!?\[allow|\bnolint\b|@SuppressWarnings).*/gi;

export function newSuppressions(_file: string, before: string, after: string): string[] {
  const old: string[] = [...(before.match(DIRECTIVE) ?? [])];
  return (after.match(DIRECTIVE) ?? [])
    .filter((one) => !old.includes(one) || !old.splice(old.indexOf(one), 1))
    .map((one) => oneLine(one));
}
