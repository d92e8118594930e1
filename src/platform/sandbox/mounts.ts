import fs from 'node:fs';
import { dirname } from 'node:path';
import { statsOf, trace } from '../files/real-paths';
import { foldersToPin, type PathRule } from './rules';
import type { Sandbox } from './sandbox';

/** A read-only mount does not stop `connect`, so the host's sockets have to be out of sight. */
export function withoutHostSockets(sandbox: Sandbox): Sandbox {
  const listening = [...fs.readFileSync('/proc/net/unix', 'utf8').matchAll(/^(?:\S+ +){7}(\/.*)$/gm)];
  const sockets = new Set(listening.map(([, file = '']) => file).filter((file) => statsOf(file)?.isSocket()));
  const closed = [...sockets].filter((file) => !sandbox.readable.includes(trace(file).target));
  return { ...sandbox, hidden: [...sandbox.hidden, '/run', '/var/run', ...closed] };
}

/** Bubblewrap's arguments for the file system. `links` are kept in their folders. */
export function mountsOf(rules: readonly PathRule[], links: readonly string[], devices: string): string[] {
  const present = rules.filter(({ path }) => statsOf(path)?.isSymbolicLink() === false && isReachable(path));
  const emptied = present.filter(
    ({ path, access, standIn }) => access === 'none' && !standIn && statsOf(path)?.isDirectory(),
  );
  const mount = (rule: PathRule): string[] => {
    if (rule.standIn) return [rule.standIn.isWritable ? '--bind' : '--ro-bind', rule.standIn.source, rule.path];
    if (rule.access === 'write') return ['--bind', rule.path, rule.path];
    if (rule.access === 'read') return [rule.isReserved ? '--ro-bind' : '--ro-bind-try', rule.path, rule.path];
    return emptied.includes(rule) ? ['--tmpfs', rule.path] : ['--ro-bind', '/dev/null', rule.path];
  };
  return [
    // With it comes the /proc of the shared processes. Root needs no capability to write to /proc/sys.
    ['--ro-bind', '/', '/'],
    // A folder cannot be renamed while anything is mounted on it, even under a later mount. Covering these again keeps
    // the workspace one mount, within which `rename` and `link` work.
    ...foldersToPin([...present.map(({ path }) => path), ...links], rules).map((dir) => ['--ro-bind', dir, dir]),
    ['--dev-bind', devices, '/dev'],
    ...present.map(mount),
    // NixOS keeps its programs here.
    ['--ro-bind-try', '/run/current-system', '/run/current-system'],
    ...emptied.map(({ path }) => ['--remount-ro', path]),
  ].flat();
}

/** Root gives up its power over other users' folders, and so can neither use nor cover what is in a closed one. */
function isReachable(file: string): boolean {
  if (file === '/' || process.getuid?.() !== 0) return true;
  const { uid, gid, mode = 0 } = statsOf(dirname(file)) ?? {};
  const isMember = process.getgroups?.().some((group) => group === gid);
  const mayEnter = uid === 0 || (mode & (isMember ? 0o010 : 0o001)) !== 0;
  return mayEnter && isReachable(dirname(file));
}
