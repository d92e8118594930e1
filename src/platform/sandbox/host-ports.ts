import { execFileSync } from 'node:child_process';
import fs from 'node:fs';

/** The TCP ports on which something listens outside the sandbox. */
export function listeningPorts(): number[] {
  if (process.platform === 'darwin') {
    const listing = execFileSync('/usr/sbin/netstat', ['-anp', 'tcp'], { encoding: 'utf8', maxBuffer: Infinity });
    return [...listing.matchAll(/\.(\d+) +\S+ +LISTEN/g)].map(([, port]) => Number(port));
  }
  const tables = ['/proc/net/tcp', '/proc/net/tcp6'].filter((table) => fs.existsSync(table));
  const rows = tables.flatMap((table) => [...fs.readFileSync(table, 'utf8').matchAll(/:(\w{4}) \S+ 0A /g)]);
  return rows.map(([, port = '']) => parseInt(port, 16));
}
