import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { UserError } from '../../src/core/errors';

/** It has a folder for each version. */
export function releasesIn(root: string): string {
  return path.join(root, 'test/upgrades/releases');
}

/** A set that is recorded anew passes whatever the code now does, and so proves nothing about what users have. */
export function assertMayRecord(root: string, version: string, mayReplace: boolean): void {
  if (!fs.existsSync(path.join(releasesIn(root), version))) return;
  const tag = String(spawnSync('git', ['tag', '--list', version, `v${version}`], { cwd: root }).stdout).trim();
  const raise = 'Raise the version in package.json, and record a set beside it.';
  if (tag) throw new UserError(`${version} has been released, as the tag ${tag}, so its set stays as it is. ${raise}`);
  if (!mayReplace)
    throw new UserError(
      `There is a set for ${version}. If that was never released, add --replace. If it was: ${raise}`,
    );
}
