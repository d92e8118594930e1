import { randomUUID } from 'node:crypto';
import { createInterface } from 'node:readline';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { COMPENSATED, type Undoable } from '../../agent/state/entries';
import type { LonghaulClient } from '../../client/client';
import { UserError } from '../../core/errors';
import { firstOf, plural, shellWord } from '../../core/text';
import { batchDiff } from '../../features/batch/report/diff';
import { Ledger } from '../../features/batch/state/ledger';
import { type Preview, Review, type RewindScope, type Target } from '../../features/review/review';
import type { RestorePlan } from '../../platform/checkpoints/checkpoints';
import { storageIn } from '../../platform/store/storage';
import { confirms, hasTerminal } from '../view/prompt';
import { paintDiffLine, painterFor, print, printable, printLine, say } from '../view/terminal';
import { connect } from './connect';

const MAX_LISTED = 50;
const VERBS = { added: 'create', modified: 'change', deleted: 'delete' };

interface RewindFlags extends RewindScope {
  to?: number;
  undo?: boolean;
  compensate?: boolean;
  yes?: boolean;
}

interface DiffFlags {
  from?: number;
  to?: number;
  stat?: boolean;
}

export async function diff(id: string, flags: DiffFlags): Promise<void> {
  const chunks = await patchOf(id, flags);
  if (!process.stdout.isTTY) return pipeline(chunks, process.stdout, { end: false });
  const paint = painterFor(process.stdout);
  for await (const line of createInterface({ input: Readable.from(chunks), crlfDelay: Infinity }))
    await printLine(paintDiffLine(printable(line), paint));
}

async function patchOf(id: string, flags: DiffFlags): Promise<AsyncGenerator<Buffer>> {
  const { env } = process;
  const ledger = new Ledger(storageIn(env), id);
  if (!(await ledger.findPlan())) return (await Review.of(id, env)).diff(flags);
  if (flags.from !== undefined || flags.to !== undefined)
    throw new UserError(`--from and --to count the turns of a session, and ${id} is a batch. Leave them out.`);
  return batchDiff(ledger, env, flags);
}

export async function fork(id: string, flags: { at?: number; sessionId?: string }): Promise<void> {
  const { at, sessionId = randomUUID() } = flags;
  await (await Review.of(id, process.env)).fork(sessionId, at);
  print(sessionId);
  say(`Continue it with: longhaul run --resume ${shellWord(sessionId)} "what to do next"`);
}

export async function rewind(id: string, flags: RewindFlags): Promise<void> {
  const review = await Review.of(id, process.env);
  const target = await targetOf(review, flags);
  const undoable = flags.to === undefined ? [] : review.timeline.undoableAfter(flags.to);
  await using client = await connect();
  await refuseIfRunning(client, id);
  const preview = await review.preview(target);
  refuseIfColliding(preview, id, flags);
  describe(preview, target, undoable);
  if (!flags.yes && !hasTerminal()) throw new UserError('Nothing was changed. Pass --yes to go ahead.');
  if (!flags.yes && !(await confirms('Rewind?'))) throw new UserError('Nothing was changed.');
  // The question may have stood for hours.
  await refuseIfRunning(client, id);

  const restored = await review.rewind(target);
  refuseIfColliding(restored, id, flags);
  const skipped = restored?.skipped ?? [];
  for (const { path, reason } of skipped) say(`Left ${path} as it is (${reason.replaceAll('_', ' ')}).`);
  if (skipped.some(({ reason }) => reason === 'unattributed'))
    say('There is no telling whether the session made the unattributed changes. --everything takes them back too.');
  if (skipped.length > 0) process.exitCode = 1;
  say(`Rewound. To take that back: longhaul rewind ${shellWord(id)} --undo`);

  if (undoable.length === 0) return;
  if (!flags.compensate && (flags.yes || !(await confirms('Run the compensations too? They cannot be undone.')))) {
    return say('The compensations were not run. To run them, take this rewind back and repeat it with --compensate.');
  }
  const outcomes = await client.compensate(undoable.map(({ call }) => call));
  for (const [index, { description }] of undoable.entries()) say(`${description}: ${outcomes[index]}`);
  if (outcomes.some((outcome) => outcome !== COMPENSATED)) process.exitCode = 1;
}

async function refuseIfRunning(client: LonghaulClient, id: string): Promise<void> {
  if (await client.isRunning(id)) throw new UserError(`The session ${id} is still running. Cancel it first.`);
}

function refuseIfColliding(plan: RestorePlan | undefined, id: string, { to, only }: RewindFlags): void {
  if (!plan?.collisions.length) return;
  const flags = [to === undefined ? '--undo' : `--to ${to}`, ...(only ? [`--only ${only}`] : [])].join(' ');
  throw new UserError(
    [
      `Nothing was changed, because later changes collide with the ${to === undefined ? 'rewind' : 'session'}'s in ${plural(plan.collisions.length, 'file')}:`,
      ...listOf(plan.collisions),
      'Take those changes out and try again, or put the whole workspace back, whoever changed it:',
      `  longhaul rewind ${shellWord(id)} ${flags} --everything`,
    ].join('\n'),
  );
}

function targetOf(review: Review, flags: RewindFlags): Promise<Target> {
  if (flags.undo) return review.beforeLastRewind(flags);
  if (flags.to === undefined) throw new UserError('Say where to: --to TURN (0 is the start), or --undo.');
  if (flags.everything && flags.only === 'conversation')
    throw new UserError('--everything is about the files, which --only conversation keeps. Leave one of them out.');
  return review.backTo(flags.to, flags);
}

function listOf(lines: readonly string[]): string[] {
  return firstOf(lines, MAX_LISTED).map((line) => `  ${line}`);
}

function describeFiles({ changes, keptFiles, unrecorded, movesOfHead }: Preview, isEverything: boolean): void {
  say(`This would touch ${plural(changes.length, 'file')}${isEverything ? ', whoever changed them' : ''}:`);
  for (const line of listOf(changes.map(({ kind, path }) => `${VERBS[kind]} ${path}`))) say(line);
  if (keptFiles > 0) say(`Other changes stay, in ${plural(keptFiles, 'file')}.`);
  if (movesOfHead.length > 0) say('What the session did in git stays, since a rewind moves no branch:');
  for (const line of listOf(movesOfHead)) say(line);
  if (unrecorded.length === 0) return;
  say('These cannot be put back, since they are ignored, too large or outside the workspace:');
  for (const line of listOf(unrecorded)) say(line);
}

function describe(preview: Preview | undefined, { files, conversation }: Target, undoable: Undoable[]): void {
  if (preview && files) describeFiles(preview, files.isEverything);
  if (conversation)
    say(`The conversation would go back to ${'turn' in conversation ? `turn ${conversation.turn}` : 'where it was'}.`);
  for (const { description } of undoable) say(`A tool offers a compensation: ${description}`);
}
