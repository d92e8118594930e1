import type { ToolContext } from '../tools/define-tool';
import { load } from './change-once';
import { diffOf } from './diff';
import { type Plan, planChange } from './masked-change';
import { realTarget } from './paths';

/** What `plan` would do to a file, as a unified diff. */
export async function previewChange(file: string, { knownSecrets }: ToolContext, plan: Plan): Promise<string> {
  const target = await realTarget(file);
  const { shown } = planChange(target, (await load(target))?.bytes, plan, await knownSecrets([file]));
  return diffOf(file, shown.before, shown.after);
}
