import { type BatchStatus, ITEM_STATUSES } from '../../core/batch-api';
import { endedIn } from '../../core/batch-progress';
import { deliveryTotalsOf } from '../../core/delivery';
import { clip, plural } from '../../core/text';
import { currency } from '../../features/batch/report/markup';

const BAR_CELLS = { least: 10, most: 24 };
const SEPARATOR = ' · ';

/** A narrow terminal loses these from the end. What asks for a person lasts longest. */
const IMPORTANCE = [
  'findings',
  'ended',
  'phase',
  'approvals',
  'failed',
  'conflict',
  'cost',
  'left',
  'round',
  'bar',
  'merged',
  'done',
  'working',
  'merging',
  'unchanged',
  'skipped',
] as const;

type Parts = Map<(typeof IMPORTANCE)[number], string>;

/** One line of at most `columns` characters, each one cell wide. */
export function progressLine(status: BatchStatus, { columns, now }: { columns: number; now: number }): string {
  const { phase, pausing, isHeld, rounds = [], remaining, delivery } = status;
  if (delivery)
    return clip([deliveryTotalsOf(delivery), ...(phase === 'paused' ? [phase] : [])].join(SEPARATOR), columns);
  const ended = endedIn(status.counts);
  const share = shareDone(status);
  const counted = (count: number, label: string): string => (count > 0 ? `${count} ${label}` : '');
  const parts: Parts = new Map([
    ['bar', bar(share, BAR_CELLS.least)],
    ['findings', remaining === undefined ? '' : `${plural(remaining, 'finding')} left`],
    ['round', rounds.length > 0 ? `round ${rounds.length}` : ''],
    ['ended', `${ended}/${status.total}`],
    ['phase', isHeld ? 'on hold' : pausing ? 'pausing' : phase === 'running' || phase === 'closed' ? '' : phase],
    ...ITEM_STATUSES.map((name) => [name, counted(status.counts[name], name)] as const),
    ['working', counted(status.working, 'working')],
    ['merging', counted(status.merging, 'merging')],
    ['approvals', counted(status.pendingApprovals.length, 'to approve')],
    ['cost', `${status.isEstimate ? '~' : ''}${currency(status.costUsd)}`],
    ['left', timeLeft(status, now)],
  ]);
  for (const name of IMPORTANCE.toReversed()) if (joined(parts).length > columns) parts.delete(name);
  const spare = columns - joined(parts).length;
  if (parts.has('bar')) parts.set('bar', bar(share, Math.min(BAR_CELLS.most, BAR_CELLS.least + spare)));
  return joined(parts);
}

/** A campaign is as far on as its findings are down from their peak, since a round may uncover more. */
function shareDone({ counts, total, rounds = [], remaining }: BatchStatus): number {
  if (remaining !== undefined) return 1 - remaining / Math.max(1, remaining, ...rounds.map(({ findings }) => findings));
  return total > 0 ? Math.min(1, endedIn(counts) / total) : 0;
}

function joined(parts: Parts): string {
  const words = [...parts].filter(([name, text]) => name !== 'bar' && text !== '').map(([, text]) => text);
  return [parts.get('bar'), words.join(SEPARATOR)].filter(Boolean).join(' ');
}

/** Rounded down, so that it is full only when every item has ended. */
function bar(share: number, cells: number): string {
  return '█'.repeat(Math.floor(share * cells)).padEnd(cells, '░');
}

/** Nothing while paused or once the projected time has passed, when any figure would be made up. Nobody knows the next round. */
function timeLeft({ phase, pausing, projection, remaining }: BatchStatus, now: number): string {
  if (phase !== 'running' || pausing || !projection || projection.finishAt <= now) return '';
  const seconds = Math.ceil((projection.finishAt - now) / 1000);
  const minutes = Math.round(seconds / 60);
  const time =
    seconds < 60 ? `${seconds}s` : minutes < 60 ? `${minutes}m` : `${Math.floor(minutes / 60)}h ${minutes % 60}m`;
  return `${time} left${remaining === undefined ? '' : ' in the round'}`;
}
