import { randomUUID } from 'node:crypto';
import type { Stats } from 'node:fs';
import fs from 'node:fs/promises';
import path from 'node:path';
import { codeOf, ignoring, messageOf } from '../../core/errors';
import { clip, plural, some } from '../../core/text';
import { isReadDenied } from '../../engines/permissions/path-checks';
import { diffOf } from '../../platform/files/diff';
import { inTurn } from '../../platform/files/in-turn';
import { realTarget, shortPath, statsOf } from '../../platform/files/paths';
import { assertSmall, hashOf, loadFile } from '../../platform/files/regular-file';
import { entriesBelow } from '../../platform/files/walk';
import { syncFolder } from '../../platform/store/files';
import { claimKey } from '../../platform/store/journal';
import type { ToolOutput } from './define-tool';
import { type ChangePlanner, planChange } from './masked-change';
import type { ContextWith } from './tool-context';

const MAX_DIFFED_BYTES = 500_000;
const MAX_DIFF_CHARS = 20_000;

export type ChangeService = 'journal' | 'knownSecrets' | 'policy' | 'showDiff';
type ChangeContext = ContextWith<ChangeService>;

interface StagedChange {
  kind: 'staged';
  target: string;
  staged: string;
  /** Hashes of the content. A file that does not exist has none. */
  before: string | undefined;
  after: string;
  message: string;
  diff?: string;
}

/** A refusal is claimed too, or a stalled attempt could still write after the model was told that nothing changed. */
type Proposal = StagedChange | { kind: 'refused'; message: string };

/** The names are stored, so neither may change. */
const changeKeys = {
  proposal: (toolUseId: string) => claimKey<Proposal>(toolUseId),
  /** Why a staged change was not made. */
  withdrawal: (toolUseId: string) => claimKey<string>(`${toolUseId}.withdrawn`),
};

/**
 * Changes a file at most once for a toolUseId, however many attempts run and wherever they die. Any attempt may
 * propose, the journal picks one proposal, and every attempt then acts on that one alone.
 */
export async function changeOnce(file: string, context: ChangeContext, plan: ChangePlanner): Promise<ToolOutput> {
  const { journal, toolUseId } = context;
  const claim = await journal.once(changeKeys.proposal(toolUseId), () =>
    propose(file, context, plan).catch((error: unknown): Proposal => ({
      kind: 'refused',
      message: codeOf(error) ? cannotWrite(file, error) : messageOf(error),
    })),
  );

  // Every other proposal has lost by now, be its maker dead or alive. Failing to tidy must not alter the outcome.
  await realTarget(file)
    .then((target) => sweep(target, toolUseId, claim.kind === 'staged' ? claim.staged : undefined))
    .catch(() => undefined);

  if (claim.kind === 'refused') throw new Error(claim.message);
  // Two agents of one worker must not both find a file untouched, and then both replace it.
  await inTurn(claim.target, () => carryOut(claim, context));
  if (claim.diff) context.showDiff(claim.diff);
  return { text: claim.message, effects: [{ kind: 'file_written', path: claim.target, hash: claim.after }] };
}

async function propose(file: string, context: ChangeContext, plan: ChangePlanner): Promise<Proposal> {
  const { state, toolUseId, knownSecrets } = context;
  const target = await realTarget(file);
  const current = await loadFile(target);
  const known = state.knownFiles.get(target);
  if (current && known === undefined)
    throw new Error(`${file} exists and you have not read it with Read. Read the part that you mean to change.`);
  if (current && known !== current.hash)
    throw new Error(`${file} has changed since you read it, perhaps by a command of yours. Read it again first.`);

  const { bytes, message, shown } = planChange(target, current?.bytes, plan, await knownSecrets([file]));
  assertSmall(`The new content of ${file}`, bytes.length);
  const isSmall = Math.max(bytes.length, current?.bytes.length ?? 0) <= MAX_DIFFED_BYTES;
  const diff = isSmall ? clip(await diffOf(file, shown.before, shown.after), MAX_DIFF_CHARS) : undefined;
  const told = message + (current && current.stats.nlink > 1 ? await partedLinks(target, current.stats, context) : '');
  const staged = await stage(target, toolUseId, bytes, current?.stats);
  return { kind: 'staged', target, staged, before: current?.hash, after: hashOf(bytes), message: told, diff };
}

/**
 * A rename parts a file from its hard links. To write through them would not be atomic, and would change files that no
 * rule has been asked about, such as those of pnpm's store.
 */
async function partedLinks(target: string, own: Stats, context: ChangeContext): Promise<string> {
  const { root, state, policy, signal } = context;
  const others: string[] = [];
  // Only the model's advice depends on this, so a stop must not be journalled as a refusal.
  const walk = entriesBelow(root, { root, signal: new AbortController().signal, entersIgnored: true });
  for await (const { file, kind } of walk) {
    const stats = kind === 'file' && file !== target ? statsOf(file) : undefined;
    if (stats?.ino === own.ino && stats.dev === own.dev) others.push(file);
    if (others.length === own.nlink - 1 || signal.aborted) break;
  }
  const names = others.filter((file) => !isReadDenied(policy, file, root)).map((file) => shortPath(state.cwd, file));
  const parted = `\nThis file had ${plural(own.nlink - 1, 'other hard link')}, and is now a file of its own.`;
  return names.length > 0
    ? `${parted} The old content stays in ${some(names)}. If they belong together, join them again with \`ln -f\`.`
    : `${parted} The old content stays under any other name, as it should in a package manager's store.`;
}

/** The staged file is consumed by exactly one rename: into place, or aside when the change has to be withdrawn. */
async function carryOut(change: StagedChange, { journal, toolUseId }: ChangeContext): Promise<void> {
  const { target, staged, before, after } = change;
  let obstacle = `${target} was changed by something else during this call, so it was left alone. Read it again first.`;
  if (await isUntouched(change)) {
    const renamed = await fs.rename(staged, target).then(
      () => true,
      (error: unknown) => {
        if (codeOf(error) !== 'ENOENT') obstacle = cannotWrite(target, error);
        return false;
      },
    );
    if (renamed) return syncFolder(path.dirname(target));
  }

  // A missing staged file means success, so a withdrawn one stays in sight until the journal knows of it.
  const [withdrawn, withdrawalKey] = [`${staged}.withdrawn`, changeKeys.withdrawal(toolUseId)];
  await fs.rename(staged, withdrawn).catch(ignoring('ENOENT', 'ENOTDIR'));
  if (await fs.stat(withdrawn).catch(ignoring('ENOENT', 'ENOTDIR'))) {
    await journal.write(withdrawalKey, obstacle);
    await fs.rm(withdrawn, { force: true });
  }
  const reason = await journal.read(withdrawalKey);
  if (reason !== undefined) throw new Error(reason);

  if (before !== after && (await isUntouched(change))) {
    throw new Error(
      `The outcome is unknown: this call was interrupted, and ${target} is now as it was before. ` +
        'The change was either never made or undone since. Check the file, and repeat the call if it is still wanted.',
    );
  }
  // The attempt that renamed may have died before it synced.
  await syncFolder(path.dirname(target)).catch(ignoring('ENOENT', 'ENOTDIR'));
}

function isUntouched({ target, before }: StagedChange): Promise<boolean> {
  return loadFile(target).then(
    (current) => current?.hash === before,
    () => false,
  );
}

function cannotWrite(file: string, error: unknown): string {
  return `${file} could not be written (${messageOf(error)}). Check the path, its permissions and the free space.`;
}

/** Puts `bytes` on disk beside `target`, under a name of their own, with the owner and mode of the file they replace. */
async function stage(target: string, key: string, bytes: Buffer, like: Stats | undefined): Promise<string> {
  const folder = path.dirname(target);
  const staged = path.join(folder, `${prefixOf(target, key)}${randomUUID()}`);
  const firstMade = await fs.mkdir(folder, { recursive: true });
  const handle = await fs.open(staged, 'wx', like ? 0o600 : 0o666);
  try {
    await handle.writeFile(bytes);
    if (like) {
      // Anyone may keep a group of their own, and only root another's ownership. Either change clears setuid.
      await handle.chown(-1, like.gid).catch(ignoring('EPERM', 'EINVAL'));
      await handle.chown(like.uid, -1).catch(ignoring('EPERM', 'EINVAL'));
      await handle.chmod(like.mode & 0o7777);
    }
    await handle.sync();
  } finally {
    await handle.close();
  }
  await syncFolder(folder, firstMade);
  return staged;
}

/** Removes what any attempt staged under `key`, except for the files whose path begins with `kept`. */
async function sweep(target: string, key: string, kept: string | undefined): Promise<void> {
  const folder = path.dirname(target);
  const prefix = prefixOf(target, key);
  for (const name of await fs.readdir(folder)) {
    const file = path.join(folder, name);
    if (name.startsWith(prefix) && !(kept && file.startsWith(kept))) await fs.rm(file, { force: true });
  }
}

function prefixOf(target: string, key: string): string {
  return `.longhaul-${hashOf(`${key}\0${target}`).slice(0, 16)}-`;
}

/** What `plan` would do to a file, as a unified diff. */
export async function previewChange(
  file: string,
  { knownSecrets }: ChangeContext,
  plan: ChangePlanner,
): Promise<string> {
  const target = await realTarget(file);
  const { shown } = planChange(target, (await loadFile(target))?.bytes, plan, await knownSecrets([file]));
  return diffOf(file, shown.before, shown.after);
}
