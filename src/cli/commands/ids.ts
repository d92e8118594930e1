// The session or batch that the user means by the start of an id, or by --continue.
import fs from 'node:fs/promises';
import path from 'node:path';
import { SessionStore } from '../../agent/state/session-store';
import type { Listed } from '../../client/client';
import { UserError } from '../../core/errors';
import type { EventOf } from '../../core/events';
import { firstOf, oneLine } from '../../core/text';
import { longhaulHome } from '../../platform/configuration/variables';
import { statsOf } from '../../platform/files/paths';
import { FolderBlobStore } from '../../platform/store/files';
import { storageIn } from '../../platform/store/storage';

const MAX_LISTED = 20;
const ITEM = /-item-\d+(-|$)/;

/**
 * An id that fits nothing comes back as it is, for the command to say what it lacks. A command that only `readsStore`
 * needs no server, unless the names of this host's folders may not tell every id.
 */
export async function wholeId(given: string, { readsStore = false } = {}): Promise<string> {
  if (given === '' || statsOf(storeOf(given).folder)) return given;
  const start = given.toLowerCase().replace(/[^a-z0-9_-]/g, '_');
  const folders = await sessionFolders();
  const ids = new Set(folders.filter((name) => isId(name) && name.startsWith(given)));
  const mayLackSome =
    storageIn(process.env).bucket || folders.some((name) => !isId(name) && name.startsWith(start.slice(0, 40)));
  if (!readsStore || mayLackSome) {
    await using client = await (await import('./connect.js')).connect();
    // One that no worker has opened yet has no folder.
    if ((await storeOf(given).latest.get()) || (await client.describe(given))) return given;
    for await (const { id } of client.list()) if (id.startsWith(given)) ids.add(id);
  }
  const candidates: string[] = [];
  for (const id of [...ids].sort()) if (!(await isPartOfOne(id, candidates))) candidates.push(id);
  if (candidates.length <= 1) return candidates[0] ?? given;
  const lines = firstOf(candidates, MAX_LISTED).map((id) => `  ${oneLine(id, Infinity)}`);
  throw new UserError([`Several ids start with ${given}. Give more of the one that you mean:`, ...lines].join('\n'));
}

/** The session of this folder in which something happened last. The store remembers longer than Temporal does. */
export async function latestSessionHere(listed: AsyncIterable<Listed>): Promise<string> {
  const here = await fs.realpath(process.cwd());
  const startedAt = new Map(
    (await sessionFolders()).filter((name) => isId(name) && !ITEM.test(name)).map((id) => [id, 0]),
  );
  for await (const run of listed) if (run.kind === 'session' && run.cwd === here) startedAt.set(run.id, run.startedAt);
  const sessions = [...startedAt].map(([id, at]) => {
    const movedAt = statsOf(path.join(storeOf(id).folder, 'head'))?.mtimeMs ?? 0;
    return { id, at: Math.max(at, movedAt) };
  });
  for (const { id } of sessions.filter(({ at }) => at > 0).sort((a, b) => b.at - a.at)) {
    const start = await startOf(id);
    if (start?.type === 'started' && start.cwd === here && isUsers(start)) return id;
  }
  throw new UserError(`There is no session to continue in ${here}. \`longhaul ls\` lists those of other folders.`);
}

/** The ids of a batch's items and of a session's subagents start with its own. */
async function isPartOfOne(id: string, others: readonly string[]): Promise<boolean> {
  const whole = others.find((other) => id.startsWith(`${other}-`));
  if (whole === undefined) return false;
  if (ITEM.test(id.slice(whole.length))) return true;
  const start = await startOf(id);
  return start ? !isUsers(start) : statsOf(storeOf(id).folder) !== undefined && !(await storeOf(id).latest.get());
}

type StartEvent = EventOf<'started' | 'batch_started'>;

async function startOf(id: string): Promise<StartEvent | undefined> {
  for await (const event of storeOf(id).events.read())
    if (event.type === 'started' || event.type === 'batch_started') return event;
  return undefined;
}

function isUsers(start: StartEvent): boolean {
  return start.type === 'batch_started' || start.rootRunId === start.id;
}

function sessionFolders(): Promise<string[]> {
  return new FolderBlobStore(path.join(longhaulHome(process.env), 'sessions')).names('');
}

/** The folder of an id that is no safe name ends in a dot and a digest. */
function isId(folder: string): boolean {
  return !folder.includes('.');
}

function storeOf(id: string): SessionStore {
  return new SessionStore(storageIn(process.env), id);
}
