import { createCipheriv, createDecipheriv, createHmac, randomBytes } from 'node:crypto';
import type { Environment } from '../../core/environment';
import { UserError } from '../../core/errors';
import { refuseNewer } from './format';

export const ENCRYPTION_KEY = 'LONGHAUL_ENCRYPTION_KEY';

const ALGORITHM = 'aes-256-gcm';
/** No UTF-8 text starts with 0x89. */
const SEAL = Buffer.from('\x89LHSEAL', 'latin1');
/** The version of the layout: magic, key id, nonce, tag, ciphertext. */
const LAYOUT = 1;
const MAGIC = Buffer.from([...SEAL, LAYOUT]);
const ID_BYTES = 8;
const NONCE_BYTES = 12;
const TAG_BYTES = 16;
const NONCE_AT = MAGIC.length + ID_BYTES;
const TAG_AT = NONCE_AT + NONCE_BYTES;
const BODY_AT = TAG_AT + TAG_BYTES;

const HEX_KEY = /^[0-9a-f]{64}$/i;
const BASE64_KEY = /^[\w+/-]{43}=?$/;

interface Key {
  readonly id: string;
  readonly secret: Buffer;
}

export function isSealed(bytes: Uint8Array): boolean {
  return SEAL.equals(bytes.subarray(0, SEAL.length));
}

/** For a reader that has no cipher and meets sealed bytes. */
export function missingKey(sealed: Uint8Array): UserError {
  return new UserError(
    `The data is encrypted with key ${keyIdOf(sealed)}, and ${ENCRYPTION_KEY} is not set. Set it to that key.`,
  );
}

/** AES-256-GCM under the keys of the environment. The first key seals, and each opens what it once sealed. */
export class Cipher {
  /** Names the key that seals, and reveals nothing of it. */
  readonly keyId: string;
  readonly keyIds: string[];
  // A field that is private at run time too, so that logging a cipher shows no key.
  readonly #keys: readonly [Key, ...Key[]];

  private constructor(listed: string) {
    const [first = '', ...older] = listed.split(',');
    this.#keys = [keyFrom(first, 1), ...older.map((text, index) => keyFrom(text, index + 2))];
    this.keyId = this.#keys[0].id;
    this.keyIds = this.#keys.map(({ id }) => id);
  }

  static from(env: Environment): Cipher | undefined {
    return env[ENCRYPTION_KEY] ? new Cipher(env[ENCRYPTION_KEY]) : undefined;
  }

  seal(plain: Uint8Array): Buffer {
    const [{ id, secret }] = this.#keys;
    const label = Buffer.concat([MAGIC, Buffer.from(id, 'hex')]);
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv(ALGORITHM, secret, nonce).setAAD(label);
    const body = [cipher.update(plain), cipher.final()];
    return Buffer.concat([label, nonce, cipher.getAuthTag(), ...body]);
  }

  open(sealed: Uint8Array): Buffer {
    if (!isSealed(sealed) || sealed.length < BODY_AT)
      throw new UserError('The data is not encrypted, or is cut short.');
    refuseNewer(sealed[SEAL.length], 'The encrypted data', LAYOUT);
    const id = keyIdOf(sealed);
    const key = this.#keys.find((known) => known.id === id);
    if (!key) {
      const held = this.keyIds.join(', ');
      throw new UserError(
        `The data is encrypted with key ${id}, but ${ENCRYPTION_KEY} holds only ${held}. Add that key, after a comma.`,
      );
    }
    const decipher = createDecipheriv(ALGORITHM, key.secret, sealed.subarray(NONCE_AT, TAG_AT))
      .setAAD(sealed.subarray(0, NONCE_AT))
      .setAuthTag(sealed.subarray(TAG_AT, BODY_AT));
    try {
      return Buffer.concat([decipher.update(sealed.subarray(BODY_AT)), decipher.final()]);
    } catch {
      throw new UserError(`The data that was encrypted with key ${id} has been damaged or changed.`);
    }
  }
}

function keyIdOf(sealed: Uint8Array): string {
  return Buffer.from(sealed.subarray(MAGIC.length, NONCE_AT)).toString('hex');
}

function keyFrom(listed: string, position: number): Key {
  const text = listed.trim();
  if (!HEX_KEY.test(text) && !BASE64_KEY.test(text)) {
    throw new UserError(
      `Key ${position} of ${ENCRYPTION_KEY} is not 32 bytes in base64 or hex. Make one with: openssl rand -base64 32`,
    );
  }
  const secret = Buffer.from(text, HEX_KEY.test(text) ? 'hex' : 'base64');
  const id = createHmac('sha256', secret).update('longhaul key id').digest().toString('hex', 0, ID_BYTES);
  return { id, secret };
}
