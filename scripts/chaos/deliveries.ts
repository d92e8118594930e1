// The people's part in a delivery, and its agent's.
import { execFileSync } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { succeeds } from '../../src/core/errors';
import { git } from '../../test/support/rig/broken-repository';
import { type Asked, bash, type Step, text } from '../../test/support/rig/script';
import type { FaultyForge } from './forge';

/** Each is an item, and gets a pull request of its own. */
export const DELIVERED_FILES = ['left', 'right'];
const REVIEW = 'Please go over it again.';
const LOOK_EVERY_MS = 500;

export interface ForgePull {
  readonly number: number;
  readonly state: string;
  readonly merged: boolean;
  readonly head: { readonly label: string; readonly sha: string };
}

export const isDelivered = (task: string): boolean => task.startsWith('d');

/** It leaves the second file to an agent, whose conversation the review then resumes. A fault can leave it the first too. */
export const CODEMOD = `test {{file}} = ${DELIVERED_FILES[1]} || echo changed > {{file}}`;
/** What each file holds in the end. */
export const REVIEWED = 'reviewed';

/** The agent does what the codemod left, or what the review asks for. Its command may be repeated. */
export function answerInDelivery({ body, shown }: Asked, file: string): Step[] {
  const word = shown.includes(REVIEW) ? REVIEWED : 'changed';
  const hasWritten = JSON.stringify(body.messages.at(-1)).includes(`is ${word}`);
  return [hasWritten ? text('Done.') : bash(`echo ${word} > ${file} && printf "is %s" ${word}`)];
}

export async function createForgeRepository(forge: FaultyForge, name: string, cwd: string): Promise<void> {
  const { url, tokens } = forge.gitea;
  await forge.api('/user/repos', { name, default_branch: 'main' });
  await forge.api(`/repos/owner/${name}/collaborators/reviewer`, { permission: 'write' }, 'owner', 'PUT');
  execFileSync(
    'git',
    ['-C', cwd, 'push', `${url.replace('//', `//owner:${tokens.owner}@`)}/owner/${name}.git`, 'main'],
    { stdio: 'pipe' },
  );
  git(cwd, 'remote', 'add', 'origin', `${forge.url}/owner/${name}.git`);
}

export function pullsIn(forge: FaultyForge, name: string): Promise<ForgePull[]> {
  return forge.api(`/repos/owner/${name}/pulls?state=all`);
}

export async function fileOnMain(forge: FaultyForge, name: string, file: string): Promise<string> {
  const { content } = await forge.api<{ content: string }>(`/repos/owner/${name}/contents/${file}`);
  return Buffer.from(content, 'base64').toString();
}

export async function repliesTo(forge: FaultyForge, name: string, { number }: ForgePull): Promise<string[]> {
  const comments = await forge.api<{ body: string }[]>(`/repos/owner/${name}/issues/${number}/comments`);
  return comments.map(({ body }) => body).filter((body) => body !== REVIEW);
}

/**
 * Comments once on each pull request, and merges it when `isAtRest` says that Longhaul is done with its reply. An earlier merge
 * would hide a second reply.
 */
export async function review(
  forge: FaultyForge,
  name: string,
  isAtRest: (number: number) => Promise<boolean>,
  over: AbortSignal,
): Promise<void> {
  const reviewed = new Set<number>();
  for (; !over.aborted; await sleep(LOOK_EVERY_MS)) {
    // Gitea has no such list until it has noticed the first push.
    for (const pull of (await pullsIn(forge, name).catch(() => [])).filter(({ state }) => state === 'open')) {
      const { number } = pull;
      if (!reviewed.has(number))
        await forge.api(`/repos/owner/${name}/issues/${number}/comments`, { body: REVIEW }, 'reviewer');
      else if (await isAtRest(number))
        await succeeds(forge.api(`/repos/owner/${name}/pulls/${number}/merge`, { Do: 'merge' }));
      reviewed.add(number);
    }
  }
}
