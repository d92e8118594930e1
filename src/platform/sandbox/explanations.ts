// The kernel does not say that it was the sandbox which stopped a program. So the errors that a command printed are
// held against the rules, and where they agree, the model and the user are told which setting decides.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { statsOf, trace } from '../files/paths';
import { type PathRule, ruleAt, whyClosed } from './path-rules';
import type { Sandbox } from './sandbox';

const MAX_LINES = 50;
const MAX_LINE_CHARS = 1000;

// Node's `mkdir -p` gives ENOENT for a folder that it may not make.
const NOT_WRITTEN =
  /ENOENT.*\bmkdir\b|read-only file system|\bEROFS\b|resource busy|\bEBUSY\b|operation not permitted|\bEPERM\b/i;
const NOT_READ = /no such file|\bENOENT\b|permission denied|\bEACCES\b|operation not permitted|cannot connect to/i;
const NOT_CONNECTED = /ECONNREFUSED|connection refused|failed to connect/i;
const NO_NETWORK =
  /could not resolve host|getaddrinfo E[A-Z]|failure in name resolution|network is unreachable|connect ENETUNREACH|java\.net\.UnknownHostException:/i;
const NOT_SIGNED = /^error: (gpg failed to sign the data|Couldn't load public key|Load key .*: )/;
const TROUBLE = [NOT_WRITTEN, NOT_READ, NOT_CONNECTED, NO_NETWORK];

const LOOPBACK = /localhost|127\.0\.0\.1|::1/;
/** What is quoted, or else a word with a slash in it or a dot before it. */
const NAMED_FILE = /['"‘`]([^'"’`]+)['"’`]|(?<![^\s(=])(?:unix:\/\/)?(\.[^\s:,;'")]+|[^\s:,;'"(=]*\/[^\s:,;'")]+)/g;

export function explainFailures(output: string, sandbox: Sandbox, rules: readonly PathRule[], cwd: string): string[] {
  const lines = output.split('\n').map((line) => line.slice(0, MAX_LINE_CHARS));
  if (lines.some((line) => NOT_SIGNED.test(line)))
    return ['The sandbox hides your signing keys. A commit needs --no-gpg-sign, or approval to run outside it.'];
  const errors = lines.filter((line) => TROUBLE.some((pattern) => pattern.test(line))).slice(-MAX_LINES);
  const found = errors.flatMap((line) => [aboutNetwork(line, sandbox), aboutFiles(line, sandbox, rules, cwd)]);
  return [...new Set(found.filter((one) => one !== undefined))];
}

function aboutNetwork(line: string, sandbox: Sandbox): string | undefined {
  if (NO_NETWORK.test(line))
    return 'The sandbox reaches the network only through the proxy in HTTPS_PROXY, and only the hosts in sandbox.network.allowedDomains.';
  if (!NOT_CONNECTED.test(line) || !LOOPBACK.test(line)) return undefined;
  const numbers = new Set(line.match(/\d+/g)?.map(Number));
  const port = (sandbox.hostPorts ?? listeningPorts()).find((one) => numbers.has(one));
  return port === undefined
    ? undefined
    : `The sandbox does not reach the server on port ${port} of this machine. The entry localhost:${port} in sandbox.network.allowedDomains allows it.`;
}

function aboutFiles(line: string, sandbox: Sandbox, rules: readonly PathRule[], cwd: string): string | undefined {
  // What was to be written comes after what was to be copied.
  for (const [, quoted, word] of [...line.matchAll(NAMED_FILE)].toReversed()) {
    if (word?.startsWith('//')) continue;
    const file = trace(path.resolve(cwd, (quoted ?? word ?? '').replace(/(?<=\w)\.$/, ''))).target;
    // These are the sandbox's own, and the host's say nothing about them.
    if (/^\/(proc|dev)\//.test(file)) continue;
    const rule = ruleAt(file, rules);
    const isWrite = NOT_WRITTEN.test(line) && rule?.access !== 'write' && !rule?.standIn?.isWritable;
    const isThere = statsOf(file) && !(rule?.standIn && statsOf(rule.standIn.source + file.slice(rule.path.length)));
    const isRead = NOT_READ.test(line) && rule?.access === 'none' && isThere;
    if (isRead || isWrite) return whyClosed(file, sandbox, rules);
  }
  return undefined;
}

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
