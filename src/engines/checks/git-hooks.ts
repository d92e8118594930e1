// The user's git hooks, as a check of a staged change.
import { existsSync } from 'node:fs';
import fs from 'node:fs/promises';
import path from 'node:path';
import type { Check } from '../../core/item-record';
import type { Repository } from '../../platform/checkouts/repository';
import { removeTree } from '../../platform/files/file-programs';
import { contains } from '../../platform/files/paths';
import { PLAIN } from '../../platform/git/commits';
import { putBack } from './check-files';

export const HOOKS = ['pre-commit', 'commit-msg'] as const;
export type GitHook = (typeof HOOKS)[number];

const CALLS = { 'pre-commit': 'hook pre-commit', 'commit-msg': 'hook commit-msg -- "$message"' };

/** The hooks find the change staged on its parent, as they would in `git commit`. */
const BEFORE = `set -e
git reset --quiet --soft "$LONGHAUL_PARENT"
message=$(git rev-parse --path-format=absolute --git-path COMMIT_EDITMSG)
printf '%s\\n' "$LONGHAUL_MESSAGE" >"$message"
hook() { git -c core.hooksPath="$LONGHAUL_HOOKS" hook run "$@"; }`;

/** A commit takes only what they staged. */
const AFTER = 'git diff --quiet --no-ext-diff --no-textconv || git checkout --quiet -- :/ || true';

/** Undefined if the user has none of `wanted`. */
export async function hooksCheck(
  repository: Repository,
  wanted: readonly GitHook[],
  { parent, message }: { parent: string; message: string },
): Promise<Check | undefined> {
  const { folder, names } = await repository.hooks(wanted);
  if (names.length === 0) return undefined;
  const from = await fs.realpath(folder);
  const to = placeFor(from, repository.layout);
  return {
    name: `The git hook ${names.join(' or ')}`,
    text: names.join(' and '),
    command: {
      script: [BEFORE, ...names.map((name) => CALLS[name]), AFTER].join('\n'),
      env: { LONGHAUL_PARENT: parent, LONGHAUL_MESSAGE: message, LONGHAUL_HOOKS: to ?? from },
    },
    hooks: { from, to },
  };
}

/** A hook may find its repository from its own path. So it runs from a copy that lies as deep in the checkout. */
function placeFor(folder: string, { top, common }: Repository['layout']): string | undefined {
  if (contains(common, folder)) return path.join('.longhaul-git', path.relative(common, folder));
  if (folder === top || !contains(top, folder)) return undefined;
  return path.join(path.relative(top, path.dirname(folder)), '.longhaul-hooks');
}

export async function copyHooks({ from, to }: NonNullable<Check['hooks']>, root: string): Promise<void> {
  if (to === undefined) return;
  const copy = path.join(root, to);
  const hide = (): Promise<void> => putBack(root, `${to}/.gitignore`, { content: Buffer.from('*\n'), mode: PLAIN });
  // This also takes any link of the work's out of the way.
  await hide();
  await removeTree(copy);
  await fs.cp(from, copy, { recursive: true, verbatimSymlinks: true });
  // One may be a link to a file that git does not track.
  for (const name of HOOKS.filter((hook) => existsSync(path.join(from, hook)) && !existsSync(path.join(copy, hook)))) {
    await fs.rm(path.join(copy, name));
    await fs.copyFile(path.join(from, name), path.join(copy, name));
  }
  await hide();
}
