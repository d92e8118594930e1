// The sandbox as the file tools meet it. They run in the worker, so they keep to the rules that commands get as mounts.
import fs from 'node:fs';
import path from 'node:path';
import { contains, statsOf } from '../files/real-paths';
import { whyClosed } from './explanations';
import { type PathRule, ruleAt, rulesOf, TMP } from './rules';
import type { Sandbox } from './sandbox';
import { overlaysOf, plainCachesOf } from './scratch';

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
  const caches =
    use === 'read' && sandbox.kind === 'bubblewrap'
      ? sandbox.caches?.map(({ name }) => upperOf(sandbox, name))
      : undefined;
  return [sandbox.scratch, plainCachesOf(sandbox), ...(caches ?? [])].some((folder) => contains(folder, file));
}

/** Why the sandbox stands in the way of this use of a real path, if it does. */
export function sandboxObjection(sandbox: Sandbox | undefined, file: string, use: 'read' | 'edit'): string | undefined {
  if (!sandbox || isSandboxsOwn(sandbox, file, use)) return undefined;
  const rules = rulesFor(sandbox);
  const access = ruleAt(file, rules)?.access ?? 'read';
  return access === 'write' || (access === 'read' && use === 'read') ? undefined : whyClosed(file, sandbox, rules);
}

/** The hidden folder or file that holds a real path. */
export function hiddenAround(sandbox: Sandbox | undefined, file: string): string | undefined {
  const rule = sandbox && ruleAt(file, rulesFor(sandbox));
  return rule?.access === 'none' && !isSandboxsOwn(sandbox, file, 'read') ? rule.path : undefined;
}

const upperOf = (sandbox: Sandbox, name: string): string => path.join(overlaysOf(sandbox), name, 'upper');
