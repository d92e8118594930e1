import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs/promises';
import net from 'node:net';
import type { Environment } from '../../core/environment';
import { loopbackServers } from '../proxy/destinations';
import { NetworkProxy } from '../proxy/proxy';
import { makePlainCaches, withCaches } from './caches';
import { explainFailures } from './explanations';
import { exposedLinks, foldersToPin, type PathAccess, type PathRule, rulesOf } from './path-rules';
import type { Sandbox, SpawnRequest, StartedProcess } from './sandbox';

const BASE = `(version 1)
(deny default)
(allow process-exec process-fork sysctl-read ipc-posix-sem ipc-posix-shm pseudo-tty file-read*)
(allow signal process-info* (target same-sandbox))
(allow file-write-data file-ioctl (regex #"^/dev/(null|zero|stdout|stderr|fd/[0-9]+|ptmx|dtracehelper)$"))
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo" "com.apple.system.opendirectoryd.membership")
  (global-name "com.apple.system.logger" "com.apple.system.notification_center" "com.apple.trustd.agent"))`;

const OWN_SERVERS = `(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))`;

/** Metadata stays readable, or no path could be resolved through a hidden folder to a workspace inside it. */
const CLAUSES: Record<PathAccess, string[]> = {
  write: ['allow file-read-data file-write*'],
  read: ['allow file-read-data', 'deny file-write*'],
  none: ['deny file-read-data file-write*'],
};

/** The arguments of sandbox-exec. A later clause beats an earlier one. Paths are parameters, never profile text. */
export function seatbeltArguments(
  rules: readonly PathRule[],
  frozen: readonly string[],
  ports: readonly number[],
  hostPorts?: readonly number[],
): string[] {
  const paths: string[] = [];
  const parameter = (file: string): string => `(param "P${paths.push(file) - 1}")`;
  const pinned = foldersToPin([...rules.map(({ path }) => path), ...frozen], rules);
  const profile = [
    BASE,
    ...rules.flatMap(({ path, access }) => CLAUSES[access].map((clause) => `(${clause} (subpath ${parameter(path)}))`)),
    ...frozen.map((file) => `(deny file-write* (literal ${parameter(file)}))`),
    ...pinned.map((folder) => `(deny file-write-unlink (literal ${parameter(folder)}))`),
    ...(hostPorts ? [OWN_SERVERS] : []),
    ...(hostPorts ?? []).map((port) => `(deny network-outbound (remote ip "localhost:${port}"))`),
    ...ports.map((port) => `(allow network-outbound (remote ip "localhost:${port}"))`),
  ];
  return [...paths.flatMap((file, index) => ['-D', `P${index}=${file}`]), '-p', profile.join('\n')];
}

/** macOS has no namespaces, so the proxy and a command's own servers listen on the host's loopback. */
export async function seatbelt(sandbox: Sandbox, request: SpawnRequest): Promise<StartedProcess> {
  const { argv, cwd, env, stdin, egress } = request;
  await fs.mkdir(sandbox.scratch, { recursive: true, mode: 0o700 });
  await makePlainCaches(sandbox);
  const rules = rulesOf(sandbox);
  const frozen = [...exposedLinks(sandbox, rules), ...sandbox.absent];
  const listener = net.createServer().listen(0, '127.0.0.1');
  await once(listener, 'listening');
  const { port } = listener.address() as net.AddressInfo;
  const open = [port, ...loopbackServers(sandbox).map((server) => server.port)];
  const refusals = new Set<string>();
  const proxy = new NetworkProxy(sandbox, (refusal) => refusals.add(refusal));
  proxy.use(egress);
  proxy.serve(listener);
  const finish = (output: string): string[] => {
    proxy.close();
    return [...refusals, ...explainFailures(output, sandbox, rules, cwd)];
  };
  const confined = (base: Environment): Environment =>
    withCaches(proxy.withVariables({ ...base, ...sandbox.variables, TMPDIR: sandbox.scratch }), sandbox, []);
  try {
    const inside = confined(env);
    const child = spawn(sandbox.program, [...seatbeltArguments(rules, frozen, open, sandbox.hostPorts), ...argv], {
      cwd,
      env: inside,
      detached: true,
      stdio: [stdin, 'pipe', 'pipe', 'pipe'],
    });
    await once(child, 'spawn');
    return { child, finish, env: inside, own: Object.keys(confined({})) };
  } catch (error) {
    proxy.close();
    throw error;
  }
}
