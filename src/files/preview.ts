import { load, type Plan } from './change-once';
import { diffOf } from './diff';
import { realTarget } from './paths';

/** What `plan` would do to a file, as a unified diff. */
export async function previewChange(file: string, plan: Plan): Promise<string> {
  const before = (await load(await realTarget(file)))?.bytes;
  return diffOf(file, before, plan(before).bytes);
}
