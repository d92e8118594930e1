import { randomUUID } from 'node:crypto';
import { createInterface } from 'node:readline';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import type { LonghaulClient } from '../client/client';
import { UserError } from '../core/errors';
import { plural } from '../core/text';
import { batchDiff } from '../features/batch/diff';
import { Ledger } from '../features/batch/ledger';
import { COMPENSATED, type Undoable } from '../review/compensation';
import { Review, type Target } from '../review/review';
import { storageIn } from '../store/storage';
import type { Change } from '../workspace/checkpoints/checkpoints';
import type { Wiring } from './program';
import { hasTerminal, print, printable, printLine, prompt, say } from './terminal';
import { paintDiffLine, painterFor } from './view/style';
import { withClient } from './with-client';

const MAX_LISTED = 50;
const VERBS = { added: 'create', modified: 'change', deleted: 'delete' };

export interface RewindFlags {
  to?: number;
  undo?: boolean;
  only?: 'files' | 'conversation';
  compensate?: boolean;
  yes?: boolean;
}

interface DiffFlags {
  from?: number;
  to?: number;
  stat?: boolean;
}

export async function diff(id: string, flags: DiffFlags, { env }: Wiring): Promise<void> {
  const chunks = await patchOf(id, flags, env);
  if (!process.stdout.isTTY) return pipeline(chunks, process.stdout, { end: false });
  const paint = painterFor(process.stdout);
  for await (const line of createInterface({ input: Readable.from(chunks), crlfDelay: Infinity }))
    await printLine(paintDiffLine(printable(line), paint));
}

async function patchOf(id: string, flags: DiffFlags, env: Wiring['env']): Promise<AsyncGenerator<Buffer>> {
  const ledger = new Ledger(storageIn(env), id);
  if (!(await ledger.findPlan())) return (await Review.of(id, env)).diff(flags);
  if (flags.from !== undefined || flags.to !== undefined)
    throw new UserError(`--from and --to count the turns of a session, and ${id} is a batch. Leave them out.`);
  return batchDiff(ledger, env, flags);
}

export async function fork(id: string, flags: { at?: number; sessionId?: string }, { env }: Wiring): Promise<void> {
  const { at, sessionId = randomUUID() } = flags;
  await (await Review.of(id, env)).fork(sessionId, at);
  print(sessionId);
  say(`Continue it with: longhaul run --resume ${sessionId} "what to do next"`);
}

export async function rewind(id: string, flags: RewindFlags, wiring: Wiring): Promise<void> {
  const review = await Review.of(id, wiring.env);
  const target = await targetOf(review, flags);
  const undoable = flags.to === undefined ? [] : review.timeline.undoableAfter(flags.to);
  await withClient(wiring, async (client) => {
    await refuseIfRunning(client, id);
    describe(await review.changesFor(target), target, undoable);
    if (!flags.yes && !hasTerminal()) throw new UserError('Nothing was changed. Pass --yes to go ahead.');
    if (!flags.yes && !(await confirms('Rewind?'))) throw new UserError('Nothing was changed.');
    // The question may have stood for hours.
    await refuseIfRunning(client, id);

    const restored = await review.rewind(target);
    for (const { path, reason } of restored?.skipped ?? [])
      say(`Left ${path} as it is (${reason.replaceAll('_', ' ')}).`);
    if (restored?.skipped.length) process.exitCode = 1;
    say(`Rewound. To take that back: longhaul rewind ${id} --undo`);

    if (undoable.length === 0) return;
    if (!flags.compensate && (flags.yes || !(await confirms('Run the compensations too? They cannot be undone.')))) {
      return say('The compensations were not run. To run them, take this rewind back and repeat it with --compensate.');
    }
    const outcomes = await client.compensate(undoable.map(({ call }) => call));
    for (const [index, { description }] of undoable.entries()) say(`${description}: ${outcomes[index]}`);
    if (outcomes.some((outcome) => outcome !== COMPENSATED)) process.exitCode = 1;
  });
}

async function refuseIfRunning(client: LonghaulClient, id: string): Promise<void> {
  if (await client.isRunning(id)) throw new UserError(`The session ${id} is still running. Cancel it first.`);
}

async function targetOf(review: Review, { to, undo, only }: RewindFlags): Promise<Target> {
  if (undo) return review.beforeLastRewind();
  if (to === undefined) throw new UserError('Say where to: --to TURN (0 is the start), or --undo.');
  const { turn } = review.timeline.endOf(to);
  return {
    tree: only === 'conversation' ? undefined : await review.timeline.treeAt(turn),
    conversation: only === 'files' ? undefined : { turn },
  };
}

function describe(changes: Change[], { tree, conversation }: Target, undoable: Undoable[]): void {
  if (tree) say(`This would touch ${plural(changes.length, 'file')}, whoever changed them:`);
  for (const { kind, path } of changes.slice(0, MAX_LISTED)) say(`  ${VERBS[kind]} ${path}`);
  if (changes.length > MAX_LISTED) say(`  and ${changes.length - MAX_LISTED} more`);
  if (conversation)
    say(`The conversation would go back to ${'turn' in conversation ? `turn ${conversation.turn}` : 'where it was'}.`);
  for (const { description } of undoable) say(`A tool offers a compensation: ${description}`);
}

async function confirms(question: string): Promise<boolean> {
  return /^y(es)?$/i.test((await prompt(`${question} [y/N] `)) ?? '');
}
