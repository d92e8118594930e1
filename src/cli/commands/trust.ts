import fs from 'node:fs/promises';
import { untrustedPlaces } from '../../agent/settings/layers';
import { distrustWorkspace, reviewTrust, trustWorkspace } from '../../agent/settings/trust';
import { changesBetween, type TrustChange, trustItemsOf } from '../../agent/settings/trust-scope';
import { UserError } from '../../core/errors';
import type { ConfigLocations } from '../../engines/extensions/definitions';
import { longhaulHome } from '../../platform/configuration/variables';
import { confirms, hasTerminal } from '../view/prompt';
import { print, say } from '../view/terminal';

const QUESTION = 'Trust these changes?';
const CONTEXT_LINES = 2;
/** Two long texts that share nothing would take minutes to compare. */
const MAX_EDITS = 2000;

export async function trust({ revoke }: { revoke?: boolean }): Promise<void> {
  const [home, places] = [longhaulHome(process.env), await placesHere()];
  const { root } = places;
  if (revoke) {
    await distrustWorkspace(home, root);
    return print(`The hooks, MCP servers and allow rules of ${root} no longer apply.`);
  }
  const review = await reviewTrust(home, places);
  const items = review?.items ?? (await trustItemsOf(places));
  if (review?.changes.length) {
    print(await describeLapse(root, review.changes));
    if (hasTerminal() && !(await confirms(QUESTION))) throw new UserError('The changes are not trusted.');
  } else if (items.length > 0) print(await describeChanges(changesBetween([], items)));
  await trustWorkspace(home, root, items);
  print(`The hooks, MCP servers and allow rules of ${root} now apply. If they change, you are asked again.`);
}

/** Before work starts: shows what has changed in a trusted workspace, and asks about it if somebody can answer. */
export async function renewTrust(flags: { trust?: boolean; bare?: boolean }, mayAsk = true): Promise<void> {
  if (flags.trust || flags.bare) return;
  const [home, places] = [longhaulHome(process.env), await placesHere()];
  const review = await reviewTrust(home, places);
  if (!review?.changes.length) return;
  say(await describeLapse(places.root, review.changes));
  if (mayAsk && hasTerminal() && (await confirms(QUESTION))) await trustWorkspace(home, places.root, review.items);
}

export async function placesHere(): Promise<ConfigLocations> {
  return untrustedPlaces({ root: await fs.realpath(process.cwd()), env: process.env, flags: {} });
}

async function describeLapse(root: string, changes: readonly TrustChange[]): Promise<string> {
  return `${root} has changed since you trusted it.\n\n${await describeChanges(changes)}`;
}

export async function describeChanges(changes: readonly TrustChange[]): Promise<string> {
  const { structuredPatch } = await import('diff');
  const textOf = (lines: readonly string[]): string => lines.map((line) => `${line}\n`).join('');
  const sections = changes.map(({ file, key, before, after }) => {
    const options = { context: CONTEXT_LINES, maxEditLength: MAX_EDITS };
    const hunks = structuredPatch('', '', textOf(before), textOf(after), '', '', options)?.hunks ?? [
      { lines: [...before.map((line) => `-${line}`), ...after.map((line) => `+${line}`)] },
    ];
    const heading = `${file}, ${key}:`.replaceAll('\n', '\\n');
    return `${heading}\n${hunks.map(({ lines }) => textOf(lines)).join('…\n')}`;
  });
  return sections.join('\n');
}
