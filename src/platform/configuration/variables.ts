import { homedir } from 'node:os';
import path from 'node:path';
import type { Environment } from '../../core/environment';
import { UserError } from '../../core/errors';

/** Undefined if it is not set. A word that means neither on nor off is an error, since a guess could be either. */
export function switchIn(env: Environment, name: string): boolean | undefined {
  const word = env[name]?.trim().toLowerCase();
  if (!word) return undefined;
  if (['1', 'true', 'yes', 'on'].includes(word)) return true;
  if (['0', 'false', 'no', 'off'].includes(word)) return false;
  throw new UserError(`${name} is ${JSON.stringify(env[name])}. It must be 1, true, 0 or false.`);
}

export function pick(env: Environment, ...names: RegExp[]): Environment {
  return Object.fromEntries(Object.entries(env).filter(([name]) => names.some((pattern) => pattern.test(name))));
}

/** For a value that is sent as a header. A client would refuse a stray character with an error that quotes it all. */
export function headerIn(env: Environment, name: string): string | undefined {
  const value = env[name]?.trim() || undefined;
  if (value && /[^ -~]/.test(value))
    throw new UserError(`${name} holds a line break or another stray character. Set it again.`);
  return value;
}

/** The folder that holds all of Longhaul's own state. */
export function longhaulHome(env: Environment): string {
  return path.resolve(env.LONGHAUL_HOME || path.join(homedir(), '.longhaul'));
}
