import { createHash, randomBytes } from 'node:crypto';
import fs from 'node:fs';
import type { Environment } from '../../core/environment';
import { tryOrUndefined, ignoringCodes } from '../../core/errors';
import type { TemporalTarget } from '../configuration/temporal';
import { Cipher, ENCRYPTION_KEY, isSealed, missingKey } from './cipher';
import { publish } from './files';

/** As Temporal has it. */
export interface Payload {
  metadata?: Record<string, Uint8Array> | null;
  data?: Uint8Array | null;
}

/** What a payload passes through on its way to the server, in that order. */
export function codecsFor({ own }: TemporalTarget, env: Environment): (PayloadCodec | OwnerSeal)[] {
  return [new PayloadCodec(env), ...(own?.sealKeyFile ? [new OwnerSeal(own.sealKeyFile)] : [])];
}

const ENCRYPTED = Buffer.from('binary/encrypted');

/** Encrypts what goes to Temporal if there is a key. Without one it is still there, to say that one is needed. */
export class PayloadCodec {
  readonly encrypts: boolean;
  private readonly cipher: Cipher | undefined;

  constructor(env: Environment) {
    this.cipher = Cipher.from(env);
    this.encrypts = this.cipher !== undefined;
  }

  async encode(payloads: Payload[]): Promise<Payload[]> {
    const { cipher } = this;
    if (!cipher) return payloads;
    const metadata = { encoding: ENCRYPTED, 'encryption-key-id': Buffer.from(cipher.keyId) };
    return payloads.map((payload) => ({ metadata, data: cipher.seal(packed(payload)) }));
  }

  async decode(payloads: Payload[]): Promise<Payload[]> {
    return payloads.map((payload) => {
      const { metadata, data } = payload;
      if (!data || !metadata?.encoding || !ENCRYPTED.equals(metadata.encoding) || !isSealed(data)) return payload;
      if (!this.cipher) throw missingKey(data);
      return unpacked(this.cipher.open(data));
    });
  }
}

/** A line of JSON with the metadata, and then the data. */
function packed({ metadata, data }: Payload): Buffer {
  const fields = Object.entries(metadata ?? {}).map(([name, value]) => [name, Buffer.from(value).toString('base64')]);
  return Buffer.concat([Buffer.from(`${JSON.stringify(fields)}\n`), data ?? Buffer.alloc(0)]);
}

function unpacked(bytes: Buffer): Payload {
  const end = bytes.indexOf('\n');
  const fields = JSON.parse(bytes.toString('utf8', 0, end)) as [string, string][];
  // Copies, since a small Buffer is a view of a pool, all of which would be cloned into the workflow's thread.
  const metadata = fields.map(([name, value]) => [name, new Uint8Array(Buffer.from(value, 'base64'))] as const);
  return { metadata: Object.fromEntries(metadata), data: new Uint8Array(bytes.subarray(end + 1)) };
}

const SEALED = Buffer.from('binary/longhaul-sealed');
const KEY_BYTES = 32;
const DIGEST_CHARS = 32;
const SCHEDULED_AT = /-\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$/;

/** What Temporal's SDK tells a codec. */
interface CodecContext {
  readonly type: string;
  readonly workflowId?: string;
}

/** Stands for each id that a schedule makes of `workflowId`. */
export function scheduledAs(workflowId: string): string {
  return `${workflowId}-<time>`;
}

/**
 * The codec for a server that other users can reach. It encrypts each payload, with its workflow's id, under a key that
 * only the owner can read. Any other payload is read as no value at all, so a stranger can neither give a workflow an
 * input nor copy one from another workflow. To throw instead would stall the workflow for good.
 */
export class OwnerSeal {
  readonly encrypts = true;
  private readonly cipher: Cipher;
  private earlier: Set<string> | undefined;

  constructor(private readonly keyFile: string) {
    const cipher = Cipher.from({ [ENCRYPTION_KEY]: fs.readFileSync(keyFile, 'utf8') });
    if (!cipher) throw new Error(`${keyFile} is empty.`);
    this.cipher = cipher;
  }

  static async createKey(keyFile: string): Promise<void> {
    await publish(keyFile, randomBytes(KEY_BYTES).toString('hex'));
  }

  async encode(payloads: Payload[], context?: CodecContext): Promise<Payload[]> {
    return payloads.map((payload) => this.sealed(payload, context?.workflowId ?? ''));
  }

  async decode(payloads: Payload[], context?: CodecContext): Promise<Payload[]> {
    const workflowId = context?.workflowId ?? '';
    return payloads.map((payload) => {
      const opened = this.opened(payload);
      if (!opened) return this.unlessForeign(payload, workflowId);
      return !context || namesOf(workflowId).includes(opened.workflowId) ? opened.payload : nothing();
    });
  }

  sealed(payload: Payload, workflowId: string): Payload {
    const plain = packed({ metadata: { workflowId: Buffer.from(workflowId) }, data: packed(payload) });
    return { metadata: { encoding: SEALED }, data: this.cipher.seal(plain) };
  }

  /** Undefined unless this key sealed it. */
  opened({ metadata, data }: Payload): { payload: Payload; workflowId: string } | undefined {
    if (!data || !metadata?.encoding || !SEALED.equals(metadata.encoding)) return undefined;
    return tryOrUndefined(() => {
      const outer = unpacked(this.cipher.open(data));
      const workflowId = Buffer.from(outer.metadata?.workflowId ?? []).toString();
      return { payload: unpacked(Buffer.from(outer.data ?? [])), workflowId };
    });
  }

  /** A payload without a seal counts only if this workflow had it before there was a key. */
  unlessForeign(payload: Payload, workflowId: string): Payload {
    const earlier = (this.earlier ??= new Set(fs.readFileSync(earlierFile(this.keyFile), 'utf8').split('\n')));
    return namesOf(workflowId).some((name) => earlier.has(digestOf(payload, name))) ? payload : nothing();
  }
}

/** Lists, once for each key, the payloads that the server had before it. `find` gets the time of the key's making. */
export async function recordEarlierPayloads(
  keyFile: string,
  find: (beforeMs: number, note: (payload: Payload, workflowId: string) => void) => Promise<void>,
): Promise<void> {
  const madeAt = ignoringCodes(['ENOENT'], () => fs.statSync(keyFile).mtimeMs);
  if (madeAt === undefined || fs.existsSync(earlierFile(keyFile))) return;
  const digests = new Set<string>();
  await find(madeAt, (payload, workflowId) => digests.add(digestOf(payload, workflowId)));
  await publish(earlierFile(keyFile), [...digests].join('\n'));
}

function earlierFile(keyFile: string): string {
  return `${keyFile}.earlier`;
}

function namesOf(workflowId: string): string[] {
  if (workflowId === '') return [];
  return SCHEDULED_AT.test(workflowId) ? [workflowId, scheduledAs(workflowId.replace(SCHEDULED_AT, ''))] : [workflowId];
}

function digestOf({ metadata, data }: Payload, workflowId: string): string {
  const label = JSON.stringify([workflowId, Buffer.from(metadata?.encoding ?? []).toString()]);
  return createHash('sha256')
    .update(label)
    .update(data ?? '')
    .digest('base64')
    .slice(0, DIGEST_CHARS);
}

function nothing(): Payload {
  return { metadata: { encoding: new TextEncoder().encode('binary/null') }, data: new Uint8Array() };
}
