// The top of the report: how it went, in a line, and what stands in the way.
import { isSuccess } from '../../../core/batch-progress';
import { deliveryProgressOf, deliveryTotalsOf } from '../../../core/delivery';
import { oneLine, plural } from '../../../core/text';
import { plainText } from '../../../platform/commands/plain-output';
import type { ReportData } from './data';
import type { ReportItem } from './items';
import { currency, figure, markup, type Markup, webAnchor } from './markup';
import { command, noticeOf } from './state';

const CAUSE_CHARS = 90;
/** In the order of the bar and the filters. */
const STATUSES = ['merged', 'done', 'cleared', 'failed', 'conflict', 'unchanged', 'skipped', 'pending'] as const;
const MOMENT = new Intl.DateTimeFormat('en-US', { dateStyle: 'medium', timeStyle: 'long', hourCycle: 'h23' });

export function hasSucceeded({ status }: ReportItem, { allowUnchanged }: ReportData): boolean {
  return status === 'cleared' || (status !== 'pending' && isSuccess(status, allowUnchanged));
}

export function countsByStatus(items: readonly ReportItem[]): { status: ReportItem['status']; count: number }[] {
  const counts = STATUSES.map((status) => ({ status, count: items.filter((item) => item.status === status).length }));
  return counts.filter(({ count }) => count > 0);
}

export function costOf(items: readonly ReportItem[]): number {
  return items.reduce((sum, { costUsd }) => sum + costUsd, 0);
}

/** Every item may have passed while the whole has not. The count of items would then mislead. */
function failsAsAWhole(data: ReportData): boolean {
  const isShort = data.problem !== undefined || (data.hasEnded && Boolean(data.campaign?.remaining));
  return isShort && data.items.every((item) => hasSucceeded(item, data));
}

export function headline(data: ReportData): string {
  const { batchId, workflow, hasEnded, items, campaign, problem, pullRequests = [] } = data;
  const succeeded = items.filter((item) => hasSucceeded(item, data)).length;
  const tally = campaign
    ? `${campaign.remaining === 0 ? 'no findings' : plural(campaign.remaining, 'finding')} left`
    : `${figure(succeeded)} of ${plural(items.length, 'item')} succeeded`;
  const notice = noticeOf(batchId, workflow, hasEnded);
  if (notice) return `${notice.label}: ${tally}`;
  const isTallyShort = campaign ? campaign.remaining > 0 : succeeded < items.length;
  if (isTallyShort) return `Not done: ${tally}`;
  if (problem !== undefined) return `Not done: ${oneLine(partsOf(problem).cause, CAUSE_CHARS)}`;
  if (data.isRehearsal) return `Only rehearsed: ${tally}`;
  const unmerged = pullRequests.filter(({ state }) => state !== 'merged');
  if (unmerged.length === 0) return `Done: ${tally}`;
  const isStuck = unmerged.some(({ state }) => state === 'failed' || state === 'closed');
  return `${isStuck ? 'Not all delivered' : 'In review'}: ${tally}`;
}

export function summary(data: ReportData): Markup {
  const { batchId, batches, items, branch, problem, warnings = [], pullRequests = [], writtenAt } = data;
  const counts = countsByStatus(items);
  const ended = items.filter(({ status }) => status !== 'pending');
  const notice = noticeOf(batchId, data.workflow, data.hasEnded);
  const kind = data.campaign ? 'campaign' : 'batch';
  return markup`<header>
<p class="batch"><span>Longhaul ${kind} <code>${batchId}</code>, as of <time datetime="${new Date(writtenAt).toISOString()}">${MOMENT.format(writtenAt)}</time></span>${webAnchor(data.link, 'Web UI')}</p>
<div class="verdict">
<h1>${headline(data)}</h1>
<p class="cost"><b>${data.spending.isEstimate && '~'}${currency(data.costUsd)}</b> spent${ended.length > 0 && `, ${currency(costOf(ended) / ended.length)} an item`}</p>
</div>
<div class="bar${failsAsAWhole(data) && ' rejected'}" aria-hidden="true">${counts.map(({ status }) => markup`<i class="${status}"></i>`)}</div>
<ul class="counts">${counts.map(({ status, count }) => markup`<li class="status ${status}"><b>${figure(count)}</b> ${status}</li>`)}</ul>
${notice && markup`<p class="notice ${notice.tone}" tabindex="0"><b>${notice.label}.</b> ${notice.text}\n<small>This page does not change. Write it again with ${command('report', batchId)}.</small></p>`}
${problem && problemNotice(problem)}
${data.campaign?.left && problemNotice(data.campaign.left)}
${warnings.map((warning) => markup`<p class="notice warning" tabindex="0"><b>Warning:</b> ${plainText(warning)}</p>`)}
<dl>
<dt>Prompt</dt><dd tabindex="0">${data.prompt}</dd>
${data.campaign && markup`<dt>Survey</dt><dd><code>${data.campaign.survey}</code></dd>`}
${!data.repos && markup`<dt>Folder</dt><dd><code>${data.cwd}</code></dd>`}
${branch !== null && markup`<dt>Branch</dt><dd><code>${branch}</code></dd>`}
${batches.length > 1 && markup`<dt>Retries</dt><dd><code>${batches.join(' → ')}</code></dd>`}
${pullRequests.length > 0 && markup`<dt>Delivery</dt><dd><a href="#pull-requests">${deliveryTotalsOf(deliveryProgressOf(pullRequests))}</a></dd>`}
</dl>
</header>`;
}

/** A problem is a line, and then the log of the check if there is one. */
function partsOf(problem: string): { cause: string; log: string } {
  const [cause = '', ...log] = plainText(problem).split('\n');
  return { cause, log: log.join('\n').trimEnd() };
}

function problemNotice(problem: string): Markup {
  const { cause, log } = partsOf(problem);
  return markup`<div class="notice failed" tabindex="0"><b>${cause}</b>${log && markup`<pre>${log}</pre>`}</div>`;
}
