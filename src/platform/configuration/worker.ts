import type { Environment } from '../../core/environment';
import { UserError } from '../../core/errors';
import { durationMs } from '../../core/time';

const MAX_SLOTS = 10_000;
const MAX_GRACE_MS = 86_400_000;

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
}

export function workerSettings(env: Environment): WorkerSettings {
  return {
    modelSlots: slotsIn(env, 'LONGHAUL_MODEL_SLOTS', 256),
    commandSlots: slotsIn(env, 'LONGHAUL_COMMAND_SLOTS', 64),
    graceMs: graceIn(env.LONGHAUL_DRAIN_GRACE || '60s'),
    healthAddress: env.LONGHAUL_HEALTH_ADDRESS ? addressIn(env.LONGHAUL_HEALTH_ADDRESS) : undefined,
  };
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

function addressIn(text: string): Address {
  const [, name, ipv6, port] = /^(?:([\w.-]+)|\[([\da-f:.]+)\]):(\d+)$/i.exec(text.trim()) ?? [];
  const host = name ?? ipv6;
  if (host && Number(port) >= 1 && Number(port) <= 65_535) return { host, port: Number(port) };
  throw new UserError(
    `LONGHAUL_HEALTH_ADDRESS is ${JSON.stringify(text)}. It must be a host and a port, such as 127.0.0.1:9464.`,
  );
}
