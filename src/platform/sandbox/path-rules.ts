import fs from 'node:fs';
import path from 'node:path';
import { contains, statsOf, type Trace, trace } from '../files/paths';
import { blankOf, overlaysOf, plainCachesOf, type Sandbox } from './sandbox';

export type PathAccess = 'write' | 'read' | 'none';

export const TMP = '/tmp';

/** From `path` down, until a later rule says otherwise. */
export interface PathRule {
  readonly path: string;
  /** To the host's own files. */
  readonly access: PathAccess;
  readonly isReserved?: true;
  /** What commands find there instead of those. */
  readonly standIn?: { readonly source: string; readonly isWritable: boolean };
}

/** It applies only where the access is one of `around` without it. */
type CandidateRule = PathRule & { readonly around: readonly PathAccess[] };

export function ruleAt(file: string, rules: readonly PathRule[]): PathRule | undefined {
  return rules.findLast((rule) => contains(rule.path, file));
}

export function accessAt(file: string, rules: readonly PathRule[]): PathAccess {
  return ruleAt(file, rules)?.access ?? 'read';
}

/**
 * The sandbox as it applies to the files of this moment: real paths, the outermost first, each changing what holds
 * around it. The deepest entry wins, and of two for one path the stricter. `overlaid` names the caches with an overlay.
 */
export function rulesOf(
  sandbox: Sandbox,
  overlaid: readonly string[] = [],
  traced = new Map<string, Trace>(),
): PathRule[] {
  const real = (files: readonly string[]): string[] => files.map((file) => trace(file, traced).target);
  // A grant that has turned into a link would hand out whatever a command pointed it at.
  const unmoved = (files: readonly string[]): string[] => files.filter((file) => trace(file, traced).target === file);
  const over = (files: string[], around: PathAccess[], rule: Omit<PathRule, 'path'>): CandidateRule[] =>
    files.map((file) => ({ ...rule, path: file, around }));
  const hasMounts = sandbox.kind === 'bubblewrap';
  const tmp = hasMounts && !sandbox.readable.includes(TMP) ? unmoved([TMP]) : [];
  const blanks = (sandbox.blank ?? []).map((file) => ({ path: file, source: blankOf(sandbox) }));
  const tops = [...sandbox.readable, ...sandbox.writable].flatMap((file) => topInTmp(file) ?? []);

  const candidates = [
    ...over(unmoved([...tops, ...sandbox.readable]), ['none'], { access: 'read' }),
    ...over(unmoved(sandbox.writable), ['none', 'read'], { access: 'write' }),
    ...over(tmp, ['read'], { access: 'none', standIn: { source: sandbox.scratch, isWritable: true } }),
    ...(sandbox.caches ?? []).flatMap(({ name, path: users }) => {
      if (!users || !overlaid.includes(name)) return [];
      const standIn = { source: path.join(overlaysOf(sandbox), name, 'merged'), isWritable: true };
      return over(unmoved([users]), ['read'], { access: 'read', standIn });
    }),
    ...over(real(sandbox.reserved), ['write'], { access: 'read', isReserved: true }),
    ...over(real(sandbox.readOnly), ['write'], { access: 'read' }),
    ...over(real(sandbox.hidden), ['read', 'write'], { access: 'none' }),
    ...(hasMounts ? [...blanks, ...(sandbox.substitutes ?? [])] : []).flatMap(({ path: file, source }) =>
      over(real([file]), ['none', 'read', 'write'], { access: 'none', standIn: { source, isWritable: false } }),
    ),
  ];
  const rules = new Map<string, PathRule>();
  const accessAround = (file: string): PathAccess =>
    rules.get(file)?.access ?? (file === '/' ? 'read' : accessAround(path.dirname(file)));
  for (const { around, ...rule } of candidates.toSorted((a, b) => a.path.length - b.path.length))
    if (around.includes(accessAround(rule.path))) rules.set(rule.path, rule);
  return [...rules.values()];
}

/**
 * The entry of the host's /tmp that holds `file`. All of it is shown, as the surroundings of a workspace are elsewhere.
 * As a mount point it also cannot be swapped for a link, which would lead the mounts below it astray.
 */
export function topInTmp(file: string): string | undefined {
  return /^\/tmp\/[^/]+/.exec(file)?.[0];
}

/** The links on the way to a protected path that a command could replace. */
export function exposedLinks(
  { reserved, readOnly, hidden }: Sandbox,
  rules: readonly PathRule[],
  traced = new Map<string, Trace>(),
): string[] {
  const links = [...reserved, ...readOnly, ...hidden].flatMap((file) => trace(file, traced).links);
  return [...new Set(links)].filter((link) => accessAt(link, rules) === 'write');
}

/** The writable folders above `files`. Moving one away would take the protection along and free the name. */
export function foldersToPin(files: readonly string[], rules: readonly PathRule[]): string[] {
  const above = (file: string): string[] => (file === '/' ? [] : [...above(path.dirname(file)), path.dirname(file)]);
  return [...new Set(files.flatMap(above))].filter((folder) => accessAt(path.dirname(folder), rules) === 'write');
}

// The sandbox as the file tools meet it. They run in the worker, so they keep to the rules that commands get as mounts.

/** A search asks about every file that it finds. */
const known = new WeakMap<Sandbox, PathRule[]>();

function rulesFor(sandbox: Sandbox): PathRule[] {
  const rules = known.get(sandbox) ?? rulesOf(sandbox);
  known.set(sandbox, rules);
  return rules;
}

/** Where the file is that commands see at the absolute path `file`, if that is in their own /tmp. */
export function inScratch(sandbox: Sandbox | undefined, file: string): string {
  const rule = sandbox && ruleAt(file, rulesFor(sandbox));
  return rule?.path === TMP && rule.standIn ? rule.standIn.source + file.slice(TMP.length) : file;
}

/** The same for a file that is expected to be there, also in a cache. If only the host has it, that one is meant. */
export function existingPath(sandbox: Sandbox | undefined, file: string): string {
  const own = inScratch(sandbox, file);
  if (own !== file) return statsOf(own) || !statsOf(file) ? own : file;
  const cache = sandbox?.caches?.find((one) => one.path && contains(one.path, file));
  if (sandbox?.kind !== 'bubblewrap' || !cache?.path || fs.existsSync(file)) return file;
  const added = path.join(upperOf(sandbox, cache.name), file.slice(cache.path.length));
  return fs.existsSync(added) ? added : file;
}

/** Whether a real path is in a folder that only this sandbox's commands write. */
export function isSandboxsOwn(sandbox: Sandbox | undefined, file: string, use: 'read' | 'edit'): boolean {
  if (!sandbox) return false;
  const caches = use === 'read' && sandbox.kind === 'bubblewrap' ? (sandbox.caches ?? []) : [];
  const uppers = caches.map(({ name }) => upperOf(sandbox, name));
  return [sandbox.scratch, plainCachesOf(sandbox), ...uppers].some((folder) => contains(folder, file));
}

/** Why the sandbox stands in the way of this use of a real path, if it does. */
export function sandboxObjection(sandbox: Sandbox | undefined, file: string, use: 'read' | 'edit'): string | undefined {
  if (!sandbox || isSandboxsOwn(sandbox, file, use)) return undefined;
  const rules = rulesFor(sandbox);
  const access = accessAt(file, rules);
  return access === 'write' || (access === 'read' && use === 'read') ? undefined : whyClosed(file, sandbox, rules);
}

/** The hidden folder or file that holds a real path. */
export function hiddenAround(sandbox: Sandbox | undefined, file: string): string | undefined {
  const rule = sandbox && ruleAt(file, rulesFor(sandbox));
  return rule?.access === 'none' && !isSandboxsOwn(sandbox, file, 'read') ? rule.path : undefined;
}

const upperOf = (sandbox: Sandbox, name: string): string => path.join(overlaysOf(sandbox), name, 'upper');

/** Why a file that is not writable in the sandbox is as it is, and what would change that. */
export function whyClosed(file: string, sandbox: Sandbox, rules: readonly PathRule[]): string {
  const rule = ruleAt(file, rules);
  if (rule?.access === 'none') {
    const setting = statsOf(file)?.isSocket() ? 'sandbox.network.allowUnixSockets' : 'sandbox.filesystem.allowRead';
    const why = rule.path === TMP ? `has a ${TMP} of its own, without ${file}` : `hides ${file}`;
    return `The sandbox ${why}. An entry in ${setting} allows it.`;
  }
  const isProtected = rule && [...sandbox.reserved, ...sandbox.readOnly].some((one) => trace(one).target === rule.path);
  return isProtected
    ? `The sandbox protects ${rule.path}, as it does git's configuration and hooks, agents' settings and all in sandbox.filesystem.denyWrite. Only the user's approval allows a change.`
    : `The sandbox keeps ${file} read-only. An entry in sandbox.filesystem.allowWrite, or --add-dir, allows writing there.`;
}
