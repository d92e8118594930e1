import { createHash, generateKeyPairSync } from 'node:crypto';

/** Letters and digits that look random, and are the same for each seed. */
export function madeUp(seed: string, length = 24) {
  const digest = createHash('sha512').update(seed).digest('base64').replace(/\W/g, '');
  return `k7Q${digest}`.slice(0, length);
}

export const githubToken = (seed: string) => `ghp_${madeUp(seed, 36)}`;

/** No line starts with a plus sign, which masking takes for a diff's and leaves. */
export function privateKey(): { pem: string; lines: string[] } {
  const { privateKey: key } = generateKeyPairSync('rsa', { modulusLength: 1024 });
  const pem = key.export({ type: 'pkcs8', format: 'pem' }).toString();
  return /^\+/m.test(pem) ? privateKey() : { pem, lines: pem.trim().split('\n').slice(1, -1) };
}
