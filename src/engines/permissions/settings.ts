import path from 'node:path';
import { z } from 'zod';
import { MODES } from '../../core/session-api';
import { oneLine } from '../../core/text';
import type { SettingsLayer } from '../../platform/configuration/layer';
import { digest } from '../../platform/files/digest';
import { readRule } from './rule-syntax';

/** Checked as the file is read, so that the error names the line. */
const restrictingRule = z.string().superRefine((text, context) => {
  const reading = readRule(text, 'deny');
  if ('malformed' in reading) context.addIssue(`the rule ${oneLine(text)} is malformed: ${reading.malformed}`);
});

const modeSchema = z.preprocess((mode) => (mode === 'manual' ? 'default' : mode), z.enum(MODES));

/** The keys of a settings layer that bear on permissions. */
export const permissionKeysSchema = z.object({
  allowManagedPermissionRulesOnly: z.boolean().optional(),
  permissions: z
    .object({
      allow: z.array(z.string()).default([]),
      ask: z.array(restrictingRule).default([]),
      deny: z.array(restrictingRule).default([]),
      defaultMode: modeSchema.optional(),
      additionalDirectories: z.array(z.string().min(1)).default([]),
      disableBypassPermissionsMode: z.literal('disable').optional(),
      blockReadsOutsideWorkingDirectories: z.boolean().optional(),
      blockWritesOutsideWorkingDirectories: z.boolean().optional(),
      denyInsteadOfPrompting: z.boolean().optional(),
    })
    .prefault({}),
});
export type PermissionKeys = z.infer<typeof permissionKeysSchema>['permissions'];

/** Holds the rules that the user has saved for a project by answering "always". */
export function savedRulesLayer(home: string, root: string): Omit<SettingsLayer, 'read'> {
  const name = `${path.basename(root).slice(0, 40)}-${digest(root)}.json`;
  return { scope: 'local', source: path.join(home, 'permissions', name), base: root, isTrusted: true };
}
