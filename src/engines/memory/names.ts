import path from 'node:path';
import { oneLine } from '../../core/text';

/** Starts the names of the files that all projects share. */
export const USER = 'user/';

export const INDEX = 'MEMORY.md';
export const PERSONA = 'persona.md';
export const PROFILE = 'profile.yaml';
export const NOTES = 'notes.md';
export const DIALOGUE = 'dialogue.md';

const MAX_NAME_BYTES = 200;
/** No part starts with a dot, which rules out `..`. */
const PART = /^[\p{L}\p{N}_][\p{L}\p{M}\p{N}_ .+@()-]*$/u;
const EXTENSION = /\.(md|ya?ml)$/i;

export function isName(file: string): boolean {
  const isPlain = file.split('/').every((part) => PART.test(part));
  return isPlain && EXTENSION.test(file) && Buffer.byteLength(file) <= MAX_NAME_BYTES;
}

export function assertName(file: string): void {
  if (isName(file)) return;
  throw new Error(
    `"${oneLine(file)}" cannot name a memory file. Give a short relative name that ends in .md or .yaml, ` +
      `such as ${INDEX} or ${USER}${PROFILE}.`,
  );
}

/** On macOS, Persona.md is persona.md. */
export function isOneOf(file: string, ...names: string[]): boolean {
  return names.some((name) => name.toLowerCase() === path.basename(file).normalize('NFKC').toLowerCase());
}
