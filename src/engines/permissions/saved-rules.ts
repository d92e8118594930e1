// The rules that the user has saved by answering "always". They are kept in LONGHAUL_HOME and not in the project, where
// they would wait for trust, and where a session could write.
import fs from 'node:fs/promises';
import path from 'node:path';
import { z } from 'zod';
import { openJsonFile } from '../../platform/configuration/json-file';
import { contains, realPath } from '../../platform/files/paths';
import { overwrite } from '../../platform/store/files';
import { type CallSituation, decidePermission, missingRules } from './decide';
import { type Policy, withRules } from './policy';
import type { Request } from './request';
import { savedRulesLayer } from './settings';

const fileSchema = z.looseObject({
  permissions: z.looseObject({ allow: z.array(z.string()).default([]) }).prefault({}),
});

/** Each save reads the file first, so a worker makes one at a time. */
let saving: Promise<unknown> = Promise.resolve();

/** Returns the file, or undefined if it had them all. */
export function saveRules(home: string, root: string, rules: readonly string[]): Promise<string | undefined> {
  const { source } = savedRulesLayer(home, root);
  async function save(): Promise<string | undefined> {
    const { permissions, ...rest } = await contentOf(source);
    if (rules.every((rule) => permissions.allow.includes(rule))) return undefined;
    const allow = [...new Set([...permissions.allow, ...rules])];
    await fs.mkdir(path.dirname(source), { recursive: true, mode: 0o700 });
    await overwrite(source, `${JSON.stringify({ ...rest, permissions: { ...permissions, allow } }, null, 2)}\n`, true);
    return source;
  }
  const saved = saving.then(save, save);
  saving = saved;
  return saved;
}

/** The policy with the rules that are saved for the project by now. */
export async function withSavedRules(policy: Policy, projectRoot: string): Promise<Policy> {
  const layer = savedRulesLayer(policy.home, projectRoot);
  const { allow } = (await contentOf(layer.source)).permissions;
  return (await withRules(policy, { allow }, { ...layer, base: policy.root })).policy;
}

/**
 * Rules with which this call and its like would run unasked, or undefined if there are none. They are never the bare name
 * of a tool that takes a command or a path, which would allow every command, or every file of the machine.
 */
export async function rulesToSave(
  request: Request,
  policy: Policy,
  situation: CallSituation,
): Promise<string[] | undefined> {
  const allow = await candidatesFor(request, policy, situation);
  const widened = await withRules(policy, { allow }, savedRulesLayer(policy.home, policy.root));
  const { behaviour } = await decidePermission(request, widened.policy, situation);
  return behaviour === 'allow' && allow.length > 0 ? allow : undefined;
}

async function candidatesFor(request: Request, policy: Policy, situation: CallSituation): Promise<string[]> {
  const { access } = request;
  if (access.kind === 'read' || access.kind === 'edit') {
    const files = await Promise.all(access.paths.map((file) => realPath(path.resolve(situation.cwd, file))));
    const patternOf = (file: string): string =>
      contains(policy.root, file) ? '/**' : `/${file.replaceAll(/[*?[\]\\]/g, String.raw`\$&`)}`;
    return [...new Set(files.map((file) => `${access.kind === 'read' ? 'Read' : 'Edit'}(${patternOf(file)})`))];
  }
  const rules = (await missingRules(request, policy, situation)) ?? [];
  if (access.kind !== 'shell' || rules.every((rule) => /^Bash\([^*]/.test(rule))) return rules;
  return /[*\n]/.test(access.command) ? [] : [`Bash(${access.command.trim()})`];
}

async function contentOf(file: string): Promise<z.infer<typeof fileSchema>> {
  return (await openJsonFile(file))?.(fileSchema) ?? fileSchema.parse({});
}
