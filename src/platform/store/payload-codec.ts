import type { Environment } from '../../core/environment';
import { Cipher, isSealed, missingKey } from './cipher';

/** As Temporal has it. */
export interface Payload {
  metadata?: Record<string, Uint8Array> | null;
  data?: Uint8Array | null;
}

const ENCRYPTED = Buffer.from('binary/encrypted');

/** Encrypts what goes to Temporal if there is a key. Without one it is still there, to say that one is needed. */
export class PayloadCodec {
  private readonly cipher: Cipher | undefined;

  constructor(env: Environment) {
    this.cipher = Cipher.from(env);
  }

  get encrypts(): boolean {
    return this.cipher !== undefined;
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
export function packed({ metadata, data }: Payload): Buffer {
  const fields = Object.entries(metadata ?? {}).map(([name, value]) => [name, Buffer.from(value).toString('base64')]);
  return Buffer.concat([Buffer.from(`${JSON.stringify(fields)}\n`), data ?? Buffer.alloc(0)]);
}

export function unpacked(bytes: Buffer): Payload {
  const end = bytes.indexOf('\n');
  const fields = JSON.parse(bytes.toString('utf8', 0, end)) as [string, string][];
  // Copies, since a small Buffer is a view of a pool, all of which would be cloned into the workflow's thread.
  const metadata = fields.map(([name, value]) => [name, new Uint8Array(Buffer.from(value, 'base64'))] as const);
  return { metadata: Object.fromEntries(metadata), data: new Uint8Array(bytes.subarray(end + 1)) };
}
