import { diffOf } from '../../platform/files/diff';
import { realTarget } from '../../platform/files/paths';
import { load } from '../../platform/files/regular-file';
import type { ToolContext } from './define-tool';
import { type Plan, planChange } from './masked-change';

/** What `plan` would do to a file, as a unified diff. */
export async function previewChange(file: string, { knownSecrets }: ToolContext, plan: Plan): Promise<string> {
  const target = await realTarget(file);
  const { shown } = planChange(target, (await load(target))?.bytes, plan, await knownSecrets([file]));
  return diffOf(file, shown.before, shown.after);
}
