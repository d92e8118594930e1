import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import { SHARED_TASK_QUEUE } from '../../core/session-api';
import { FileRecords } from './records';

/** A host is whoever shares one LONGHAUL_HOME. Its queue is named once, so it survives restarts and renaming. */
export async function ensureHostQueue(home: string): Promise<string> {
  const fresh = `${SHARED_TASK_QUEUE}-host-${randomUUID().slice(0, 13)}`;
  return (await hostQueue(home)) ?? (await new FileRecords(home).create('host-queue', fresh)).value;
}

/** Undefined if no worker has ever run here. */
export function hostQueue(home: string): Promise<string | undefined> {
  return new FileRecords(home).read<string>('host-queue');
}

/** Temporal lists the workers that poll a queue under these names, which is how hosts learn of each other. */
export function identityOf(queue: string): string {
  return `${process.pid}@${hostname()} ${queue}`;
}

export function queueIn(identity: string): string | undefined {
  return identity.split(' ').find((word) => word.startsWith(`${SHARED_TASK_QUEUE}-host-`));
}
