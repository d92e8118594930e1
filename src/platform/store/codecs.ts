import type { Environment } from '../../core/environment';
import type { TemporalTarget } from '../configuration/temporal';
import { OwnerSeal } from './owner-seal';
import { PayloadCodec } from './payload-codec';

/** What a payload passes through on its way to the server, in that order. */
export function codecsFor({ own }: TemporalTarget, env: Environment): (PayloadCodec | OwnerSeal)[] {
  return [new PayloadCodec(env), ...(own?.sealKeyFile ? [new OwnerSeal(own.sealKeyFile)] : [])];
}
