import { DELIVERED_FILES, fileOnMain, pullsIn, repliesTo, REVIEWED } from '../deliveries';
import type { FaultyForge } from '../forge';
import type { CheckReport, Evidence } from './evidence';

/** One for the work, and one for the review. */
const PUSHES = 2;

/** By what the forge has: each item is one pull request, with one push and one reply for its review, and its fix is merged. */
export async function checkDeliveries({ deliveries }: Evidence, forge: FaultyForge): Promise<CheckReport> {
  const violations: string[] = [];
  const totals = { pulls: 0, pushes: 0, replies: 0 };
  for (const { id, result, failure } of deliveries) {
    const pulls = await pullsIn(forge, id);
    if (!result?.isSuccess) violations.push(`${id} did not succeed: ${result?.problem ?? failure ?? 'it never ended'}`);
    if (pulls.length !== DELIVERED_FILES.length) violations.push(`${id} has ${pulls.length} pull requests.`);
    for (const { state, url } of result?.pull_requests ?? [])
      if (state !== 'merged') violations.push(`${id} reports ${url} as ${state}.`);
    for (const file of DELIVERED_FILES) {
      const merged = await fileOnMain(forge, id, file);
      if (merged !== `${REVIEWED}\n`) violations.push(`${id} ends with ${JSON.stringify(merged)} in ${file}.`);
    }
    for (const pull of pulls) {
      const name = `The pull request ${pull.number} of ${id}`;
      const pushes = forge.pushes.get(`${id} ${pull.head.label}`) ?? [];
      const replies = await repliesTo(forge, id, pull);
      if (pushes.length !== PUSHES) violations.push(`${name} had ${pushes.length} pushes.`);
      if (replies.length !== 1 || !replies[0]?.includes(`pushed ${pull.head.sha.slice(0, 12)}`))
        violations.push(`${name} had the replies ${JSON.stringify(replies)}.`);
      totals.pulls += 1;
      totals.pushes += pushes.length;
      totals.replies += replies.length;
    }
  }
  const branches = forge.pushes.size;
  if (branches !== totals.pulls) violations.push(`${branches} branches were pushed for ${totals.pulls} pull requests.`);
  return { figures: `${totals.pulls} pull requests; ${totals.pushes} pushes; ${totals.replies} replies`, violations };
}
