import { plural } from '../../../core/text';
import type { ReportData, ReportItem } from './data';
import { dollars, figure } from './figures';
import type { Group } from './groups';
import { markup, type Markup, webUiLink } from './markup';
import { hasSucceeded, tally } from './statuses';

const GROUPS_IN_VIEW = 8;
const NAMES_IN_VIEW = 3;

export function headline(data: ReportData): string {
  const { items } = data;
  const succeeded = items.filter((item) => hasSucceeded(item, data)).length;
  return `${figure(succeeded)} of ${plural(items.length, 'item')} succeeded`;
}

export function summary(data: ReportData): Markup {
  const { items, branch, problem, warnings = [] } = data;
  const counts = tally(items);
  const ended = items.filter(({ status }) => status !== 'pending');
  const cost = data.costUsd ?? costOf(items);
  return markup`<header>
<p class="batch"><span>Longhaul batch <code>${data.batchId}</code></span>${webUiLink(data.link)}</p>
<div class="verdict">
<h1>${headline(data)}</h1>
<p class="cost"><b>${dollars(cost)}</b> spent${ended.length > 0 && `, ${dollars(costOf(ended) / ended.length)} an item`}</p>
</div>
<div class="bar" aria-hidden="true">${counts.map(({ status }) => markup`<i class="${status}"></i>`)}</div>
<ul class="counts">${counts.map(({ status, count }) => markup`<li class="status ${status}"><b>${figure(count)}</b> ${status}</li>`)}</ul>
${ended.length < items.length && markup`<p class="notice pending">${plural(items.length - ended.length, 'item')} had not ended when this report was written.</p>`}
${problem && markup`<p class="notice failed" tabindex="0">${problem}</p>`}
${warnings.map((warning) => markup`<p class="notice warning" tabindex="0"><b>Warning:</b> ${warning}</p>`)}
<dl>
<dt>Prompt</dt><dd tabindex="0">${data.prompt}</dd>
<dt>Folder</dt><dd><code>${data.cwd}</code></dd>
${branch !== null && markup`<dt>Branch</dt><dd><code>${branch}</code></dd>`}
</dl>
</header>`;
}

/** The widths are rules of their own because the page's policy allows no style attribute. */
export function barStyle(items: readonly ReportItem[]): string {
  return tally(items)
    .map(({ status, count }) => `.bar .${status} { flex-grow: ${count} }`)
    .join('\n');
}

export function attention(groups: readonly Group[]): Markup | undefined {
  if (groups.length === 0) return undefined;
  const items = groups.flatMap((group) => group.items);
  const cards = groups.map(card);
  const rest = cards.slice(GROUPS_IN_VIEW);
  return markup`<section>
<h2>What needs you <small>${plural(items.length, 'item')} in ${plural(groups.length, 'group')}, ${dollars(costOf(items))}</small></h2>
<div class="panel">${cards.slice(0, GROUPS_IN_VIEW)}
${rest.length > 0 && markup`<details class="more"><summary>${plural(rest.length, 'more group')}</summary>${rest}</details>`}
</div>
</section>`;
}

function card({ status, reason, line, items }: Group, index: number): Markup {
  const names = items.slice(0, NAMES_IN_VIEW).map(({ item }) => item);
  const others = items.length - names.length;
  const alreadyFailing = items.filter(({ baseline }) => baseline === 'failing').length;
  return markup`<a class="group ${status}" href="#group-${index}" data-group="${index}">
<span class="size"><b>${figure(items.length)}</b> ${status}</span>
<span class="cause"><span>${reason}${alreadyFailing > 0 && markup` <span class="tag">${figure(alreadyFailing)} already failing</span>`}</span>
${line && markup`<code>${line}</code>`}
<small>${names.join(', ')}${others > 0 && ` and ${figure(others)} more`}</small></span>
</a>`;
}

function costOf(items: readonly ReportItem[]): number {
  return items.reduce((sum, { costUsd }) => sum + costUsd, 0);
}
