import type { Environment } from '../../core/environment';
import { UserError } from '../../core/errors';
import { durationMs } from '../../core/time';
import type { TemporalTarget } from './temporal';
import { switchIn } from './variables';

export const WORKER_DEFAULTS = { modelSlots: 256, commandSlots: 64, grace: '60s' } as const;
const MAX_SLOTS = 10_000;
const MAX_GRACE_MS = 86_400_000;
const HEARTBEAT_TIMEOUT_MS = { least: 3000, most: 600_000 };
/** A heartbeat every 15 s then does, where the usual timeout takes one every 1.25 s. */
const REMOTE_HEARTBEAT_TIMEOUT_MS = 30_000;

export interface Address {
  readonly host: string;
  readonly port: number;
}

interface WorkerSettings {
  readonly modelSlots: number;
  readonly commandSlots: number;
  /** How long what is under way may take, once the worker is told to stop. */
  readonly graceMs: number;
  readonly healthAddress: Address | undefined;
  /** How long a dead worker goes unnoticed. Unless the user has set it, it depends on where the server is. */
  readonly heartbeatTimeoutMs: number | undefined;
  readonly keepsAwake: boolean;
}

export function workerSettings(env: Environment): WorkerSettings {
  return {
    modelSlots: slotsIn(env, 'LONGHAUL_MODEL_SLOTS', WORKER_DEFAULTS.modelSlots),
    commandSlots: slotsIn(env, 'LONGHAUL_COMMAND_SLOTS', WORKER_DEFAULTS.commandSlots),
    graceMs: graceIn(env.LONGHAUL_DRAIN_GRACE || WORKER_DEFAULTS.grace),
    healthAddress: env.LONGHAUL_HEALTH_ADDRESS ? addressIn(env.LONGHAUL_HEALTH_ADDRESS) : undefined,
    heartbeatTimeoutMs: env.LONGHAUL_HEARTBEAT_TIMEOUT ? heartbeatTimeoutIn(env.LONGHAUL_HEARTBEAT_TIMEOUT) : undefined,
    keepsAwake: switchIn(env, 'LONGHAUL_KEEP_AWAKE') ?? true,
  };
}

/** Undefined for the workflows' own, which is the shortest. */
export function heartbeatTimeoutFor(target: TemporalTarget, env: Environment): number | undefined {
  return workerSettings(env).heartbeatTimeoutMs ?? (isRemote(target) ? REMOTE_HEARTBEAT_TIMEOUT_MS : undefined);
}

/** Such a server may bill each heartbeat. One on this machine that wants TLS or a key is likely a tunnel to one. */
function isRemote({ own, connection: { address, tls, apiKey } }: TemporalTarget): boolean {
  return !own && (Boolean(tls || apiKey) || !/^(127\.[\d.]+|localhost|\[::1\])(:|$)/i.test(address));
}

function slotsIn(env: Environment, name: string, usual: number): number {
  const text = env[name]?.trim();
  if (!text) return usual;
  if (/^[1-9]\d*$/.test(text) && Number(text) <= MAX_SLOTS) return Number(text);
  throw new UserError(`${name} is ${JSON.stringify(text)}. It must be a whole number from 1 to ${MAX_SLOTS}.`);
}

function graceIn(text: string): number {
  if (durationMs(text) <= MAX_GRACE_MS) return Math.round(durationMs(text));
  throw new UserError(
    `LONGHAUL_DRAIN_GRACE is ${JSON.stringify(text)}. It must be a duration of at most a day, such as 25s or 5m.`,
  );
}

function heartbeatTimeoutIn(text: string): number {
  const ms = Math.round(durationMs(text));
  if (ms >= HEARTBEAT_TIMEOUT_MS.least && ms <= HEARTBEAT_TIMEOUT_MS.most) return ms;
  throw new UserError(`LONGHAUL_HEARTBEAT_TIMEOUT is ${JSON.stringify(text)}. It must be a duration from 3s to 10m.`);
}

function addressIn(text: string): Address {
  const [, name, ipv6, port] = /^(?:([\w.-]+)|\[([\da-f:.]+)\]):(\d+)$/i.exec(text.trim()) ?? [];
  const host = name ?? ipv6;
  if (host && Number(port) >= 1 && Number(port) <= 65_535) return { host, port: Number(port) };
  throw new UserError(
    `LONGHAUL_HEALTH_ADDRESS is ${JSON.stringify(text)}. It must be a host and a port, such as 127.0.0.1:9464.`,
  );
}
