import fs from 'node:fs';
import path from 'node:path';
import { ignoringCodes } from '../../core/errors';

const NOT_ASCII = /[\x80-\xff]/;
const UNREACHABLE = ['ENOTDIR', 'EACCES', 'EPERM', 'ELOOP', 'ENAMETOOLONG'];

/** A path from the workspace's root, at one character a byte, since a file's name need not be UTF-8. */
export type RawPath = string;

export const nameOf = (text: string): RawPath => Buffer.from(text).toString('latin1');
export const textOf = (name: RawPath): string => Buffer.from(name, 'latin1').toString();
export const splitNames = (output: Buffer): RawPath[] => output.toString('latin1').split('\0').slice(0, -1);
export const joinNames = (names: RawPath[]): Buffer => Buffer.from(`${names.join('\0')}\0`, 'latin1');

export function locate(root: string, name: RawPath): Buffer {
  return Buffer.from(`${nameOf(root)}/${name}`, 'latin1');
}

/** The folders that hold a name, outermost first. */
export function foldersOf(name: RawPath): RawPath[] {
  const parent = path.posix.dirname(name);
  return parent === '.' ? [] : [...foldersOf(parent), parent];
}

/** A folder among `names` stands for all that is in it. */
export function isAmong(names: ReadonlySet<RawPath>, name: RawPath): boolean {
  return [...foldersOf(name), name].some((one) => names.has(one));
}

/** What is at a name, if anything that can be reached. Synchronous, as that is several times quicker in bulk. */
export function statOf(root: string, name: RawPath): fs.Stats | undefined {
  const file = NOT_ASCII.test(name) ? locate(root, name) : `${root}/${name}`;
  return ignoringCodes(UNREACHABLE, () => fs.lstatSync(file, { throwIfNoEntry: false }));
}
