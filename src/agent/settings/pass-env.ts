import { z } from 'zod';
import { passEnvSchema } from '../../core/session-input';
import type { Layer } from '../../platform/configuration/layer';

const keySchema = z.object({ passEnv: passEnvSchema.default([]) });

/** The secrets that a session's commands get: all that its input, Longhaul's settings and the trusted files name. */
export function passEnvOf(
  layers: readonly Layer[],
  ...given: readonly { passEnv?: readonly string[] }[]
): { passEnv: string[]; notices: string[] } {
  const files = layers.map((layer) => ({ ...layer, ...layer.read(keySchema) }));
  const granting = [...given, ...files.filter(({ isTrusted }) => isTrusted)];
  return {
    passEnv: [...new Set(granting.flatMap(({ passEnv = [] }) => passEnv))],
    notices: files
      .filter(({ isTrusted, passEnv }) => !isTrusted && passEnv.length > 0)
      .map(({ source }) => `passEnv in ${source} is ignored until the workspace is trusted.`),
  };
}
