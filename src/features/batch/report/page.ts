import { createHash } from 'node:crypto';
import { isSuccess } from '../../../core/batch-state';
import { clip, plural } from '../../../core/text';
import { plainText } from '../../../platform/commands/plain-output';
import { type FailureGroup, groupAlike } from '../checks/failure-groups';
import { BLOCK_ROWS, SCRIPT, STYLE } from './assets';
import type { ReportData, ReportItem } from './data';
import { colouredDiff, currency, figure, markup, Markup, webUiAnchor } from './markup';

const GROUPS_IN_VIEW = 8;
const NAMES_IN_VIEW = 3;
const OPTION_CHARS = 80;
/** In the order of the bar and the filters. */
const STATUSES = ['merged', 'done', 'failed', 'conflict', 'unchanged', 'skipped', 'pending'] as const;

type ItemGroup = FailureGroup<ReportItem>;

/** One page that needs no other file. Its policy lets its own style and script run, and nothing be fetched. */
export function reportPage(data: ReportData): string {
  const groups = groupAlike(data.items.filter((item) => !hasSucceeded(item, data)));
  // The widths are rules of their own because the page's policy allows no style attribute.
  const widths = countsByStatus(data.items).map(({ status, count }) => `.bar .${status} { flex-grow: ${count} }`);
  const style = [STYLE, ...widths].join('\n');
  const policy = `default-src 'none'; style-src ${hashOf(style)}; script-src ${hashOf(SCRIPT)}; base-uri 'none'; form-action 'none'`;
  return markup`<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>${data.batchId}: ${headline(data)}</title>
<style>${new Markup(style)}</style>
</head>
<body>
<main>
${summary(data)}
${attention(groups)}
${data.gathered && markup`<section><h2>Gathered answer</h2><div class="panel"><pre class="prose" tabindex="0">${data.gathered}</pre></div></section>`}
${itemList(data.items, groups)}
</main>
<script>${new Markup(SCRIPT)}</script>
</body>
</html>
`.source;
}

function hashOf(source: string): string {
  return `'sha256-${createHash('sha256').update(source).digest('base64')}'`;
}

function headline(data: ReportData): string {
  const { items } = data;
  const succeeded = items.filter((item) => hasSucceeded(item, data)).length;
  return `${figure(succeeded)} of ${plural(items.length, 'item')} succeeded`;
}

function summary(data: ReportData): Markup {
  const { items, branch, problem, warnings = [] } = data;
  const counts = countsByStatus(items);
  const ended = items.filter(({ status }) => status !== 'pending');
  const cost = data.costUsd ?? costOf(items);
  return markup`<header>
<p class="batch"><span>Longhaul batch <code>${data.batchId}</code></span>${webUiAnchor(data.link)}</p>
<div class="verdict">
<h1>${headline(data)}</h1>
<p class="cost"><b>${currency(cost)}</b> spent${ended.length > 0 && `, ${currency(costOf(ended) / ended.length)} an item`}</p>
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

function attention(groups: readonly ItemGroup[]): Markup | undefined {
  if (groups.length === 0) return undefined;
  const items = groups.flatMap((group) => group.items);
  const cards = groups.map(card);
  const rest = cards.slice(GROUPS_IN_VIEW);
  return markup`<section>
<h2>What needs you <small>${plural(items.length, 'item')} in ${plural(groups.length, 'group')}, ${currency(costOf(items))}</small></h2>
<div class="panel">${cards.slice(0, GROUPS_IN_VIEW)}
${rest.length > 0 && markup`<details class="more"><summary>${plural(rest.length, 'more group')}</summary>${rest}</details>`}
</div>
</section>`;
}

function card({ status, reason, line, items }: ItemGroup, index: number): Markup {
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

/** Every item: first those that need someone, group by group, and then the rest in the batch's order. */
function itemList(items: readonly ReportItem[], groups: readonly ItemGroup[]): Markup {
  const grouped = new Set(groups.flatMap((group) => group.items));
  const rows = [
    ...groups.flatMap((group, index) => group.items.map((item, place) => row(item, index, place === 0))),
    ...items.filter((item) => !grouped.has(item)).map((item) => row(item)),
  ];
  const blocks = Array.from({ length: Math.ceil(rows.length / BLOCK_ROWS) }, (_, index) =>
    rows.slice(index * BLOCK_ROWS, (index + 1) * BLOCK_ROWS),
  );
  return markup`<section id="items">
<h2>Results <small role="status">${plural(items.length, 'item')}</small></h2>
${filters(items, groups)}
<div class="panel">${blocks.map((block) => markup`<div class="block">${block}</div>`)}
<p id="empty" hidden>No item matches. <button type="reset" form="filters">Clear the filters</button></p>
</div>
</section>`;
}

/** Hidden until the script that makes them work has run. */
function filters(items: readonly ReportItem[], groups: readonly ItemGroup[]): Markup {
  const choices = countsByStatus(items).map(
    ({ status, count }) =>
      markup`<label><input type="radio" name="status" value="${status}">${status} <small>${figure(count)}</small></label>`,
  );
  const options = groups.map(
    (group, index) =>
      markup`<option value="${index}">${figure(group.items.length)} × ${clip(group.line || group.reason, OPTION_CHARS)}</option>`,
  );
  return markup`<form id="filters" autocomplete="off" hidden>
<div role="radiogroup" aria-label="Status"><label><input type="radio" name="status" value="" checked>all</label>${choices}</div>
<input type="search" name="text" aria-label="Search" placeholder="Search items, reasons, diffs and logs">
<select name="group" aria-label="Group"${groups.length === 0 && ' hidden'}><option value="">Any group</option>${options}</select>
<button type="reset">Clear</button>
</form>`;
}

function row(item: ReportItem, group?: number, opensGroup = false): Markup {
  const { status, baseline, answer, diff, log, ref } = item;
  const parts = [
    log && part('Check log', 'log', plainText(log)),
    answer && part('Answer', 'prose', answer),
    diff && part('Diff', 'diff', colouredDiff(diff)),
  ];
  return markup`<div class="item" data-status="${status}" data-group="${group}"${opensGroup && markup` id="group-${group}"`}>
<details><summary><span class="status ${status}">${status}</span><b class="name">${item.item}</b><span class="why"><span class="reason">${item.reason}</span>${baseline === 'failing' && markup` <span class="tag">already failing</span>`}</span><span class="price">${currency(item.costUsd)}</span></summary>
<div class="detail">${ref && markup`<p>The unmerged work is in <code>${ref}</code></p>`}${baseline && markup`<p>The check was ${baseline} before any work was done.</p>`}${parts.some(Boolean) ? parts : markup`<p>There is no answer, diff or check log.</p>`}</div>
</details>${webUiAnchor(item.link)}</div>`;
}

function part(title: string, kind: string, content: string | Markup): Markup {
  return markup`<h3>${title}</h3><pre class="${kind}" tabindex="0">${content}</pre>`;
}

function hasSucceeded({ status }: ReportItem, { allowUnchanged }: ReportData): boolean {
  return status !== 'pending' && isSuccess(status, allowUnchanged);
}

function countsByStatus(items: readonly ReportItem[]): { status: ReportItem['status']; count: number }[] {
  const counts = STATUSES.map((status) => ({ status, count: items.filter((item) => item.status === status).length }));
  return counts.filter(({ count }) => count > 0);
}
