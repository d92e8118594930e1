// The report's items: those that need someone in groups, and then all of them, with filters.
import { clip, plural } from '../../../core/text';
import { plainText } from '../../../platform/commands/plain-output';
import { digest } from '../../../platform/files/digest';
import { type FailureGroup, groupAlike } from '../checks/failure-groups';
import { BLOCK_ROWS } from './assets';
import type { ReportData } from './data';
import type { ItemDetail } from './item-detail';
import type { ReportItem } from './items';
import { colouredDiff, currency, figure, markup, type Markup, webAnchor } from './markup';
import { command } from './state';
import { costOf, countsByStatus, hasSucceeded } from './summary';

const GROUPS_IN_VIEW = 8;
const NAMES_IN_VIEW = 3;
const OPTION_CHARS = 80;
const KEY_CHARS = 8;

/** `key` follows from the cause, so a link to the group also holds in a later report. */
type LinkedGroup = FailureGroup<ReportItem> & { readonly key: string };

export function groupsOf(data: ReportData): LinkedGroup[] {
  const short = data.items.flatMap((item) =>
    item.status === 'cleared' || hasSucceeded(item, data)
      ? []
      : { ...item, status: item.status, reason: plainText(item.reason) },
  );
  return groupAlike(short).map((group) => ({
    ...group,
    key: digest([group.status, group.reason, group.line]).slice(0, KEY_CHARS),
  }));
}

/** It is both the row's id and what the script reads, so the link works with or without the script. */
function anchorOf({ item, repo }: ReportItem): string {
  return String(new URLSearchParams({ item: repo === undefined ? item : `${repo} ${item}` })).replaceAll('%2F', '/');
}

export function attention({ batchId, hasEnded }: ReportData, groups: readonly LinkedGroup[]): Markup | undefined {
  if (groups.length === 0) return undefined;
  const items = groups.flatMap((group) => group.items);
  const cards = groups.map(card);
  const rest = cards.slice(GROUPS_IN_VIEW);
  return markup`<section>
<h2>What needs you <small>${plural(items.length, 'item')} in ${plural(groups.length, 'group')}, ${currency(costOf(items))}</small></h2>
<div class="panel">${cards.slice(0, GROUPS_IN_VIEW)}
${rest.length > 0 && markup`<details class="more"><summary>${plural(rest.length, 'more group')}</summary>${rest}</details>`}
</div>
${hasEnded && markup`<p class="advice">To try these again: ${command('batch', '--retry', batchId)}</p>`}
</section>`;
}

function card({ key, status, reason, line, items }: LinkedGroup): Markup {
  const names = items.slice(0, NAMES_IN_VIEW).map(({ item }) => item);
  const others = items.length - names.length;
  const alreadyFailing = items.filter(({ baseline }) => baseline === 'failing').length;
  return markup`<a class="group ${status}" href="#group=${key}">
<span class="size"><b>${figure(items.length)}</b> ${status}</span>
<span class="cause"><span>${reason}${alreadyFailing > 0 && markup` <span class="tag">${figure(alreadyFailing)} already failing</span>`}</span>
${line && markup`<code>${line}</code>`}
<small>${names.join(', ')}${others > 0 && ` and ${figure(others)} more`}</small></span>
</a>`;
}

/** Every item: first those that need someone, group by group, and then the rest in the batch's order. */
export function itemList(data: ReportData, groups: readonly LinkedGroup[]): Markup {
  const { items } = data;
  const grouped = new Set(groups.flatMap((group) => group.items.map(anchorOf)));
  const rows = [
    ...groups.flatMap((group) => group.items.map((item, place) => row(item, group.key, place === 0))),
    ...items.filter((item) => !grouped.has(anchorOf(item))).map((item) => row(item)),
  ];
  const blocks = Array.from({ length: Math.ceil(rows.length / BLOCK_ROWS) }, (_, index) =>
    rows.slice(index * BLOCK_ROWS, (index + 1) * BLOCK_ROWS),
  );
  return markup`<section id="items">
<h2>Results <small role="status">${plural(items.length, 'item')}</small></h2>
${filters(data, groups)}
<div class="panel">${blocks.map((block) => markup`<div class="block">${block}</div>`)}
<p id="empty" hidden>No item matches. <button type="reset" form="filters">Clear the filters</button></p>
</div>
</section>`;
}

/** Hidden until the script that makes them work has run. */
function filters({ items, repos = [] }: ReportData, groups: readonly LinkedGroup[]): Markup {
  const choices = countsByStatus(items).map(
    ({ status, count }) =>
      markup`<label><input type="radio" name="status" value="${status}">${status} <small>${figure(count)}</small></label>`,
  );
  const options = groups.map(
    (group) =>
      markup`<option value="${group.key}">${figure(group.items.length)} × ${clip(group.line || group.reason, OPTION_CHARS)}</option>`,
  );
  return markup`<form id="filters" autocomplete="off" hidden>
<div role="radiogroup" aria-label="Status"><label><input type="radio" name="status" value="" checked>all</label>${choices}</div>
<input type="search" name="text" aria-label="Search" placeholder="Search items, reasons, diffs and logs">
<select name="group" aria-label="Group"${groups.length === 0 && ' hidden'}><option value="">Any group</option>${options}</select>
<select name="repo" aria-label="Repository"${repos.length === 0 && ' hidden'}><option value="">Any repository</option>${repos.map(({ repo }) => markup`<option value="${repo}">${repo}</option>`)}</select>
<button type="reset">Clear</button>
</form>`;
}

function row(item: ReportItem, group?: string, opensGroup = false): Markup {
  const { status, baseline, ref, check, repo, findings, earlier = [] } = item;
  const anchor = anchorOf(item);
  const tags = [
    baseline === 'failing' && 'already failing',
    findings && `${plural(findings, 'finding')} left`,
    item.label,
  ];
  const tries = earlier.map(
    ({ label, status: then, reason, ...detail }) =>
      markup`<li><span class="status ${then}">${label}: ${then}.</span> ${plainText(reason)}${details(detail)}</li>`,
  );
  return markup`<div class="item" id="${anchor}" data-status="${status}" data-group="${group}"${repo && markup` data-repo="${repo}"`}>${opensGroup && markup`<span id="group=${group}"></span>`}
<details><summary><span class="status ${status}">${status}</span><b class="name">${item.item}${repo && markup` <small>${repo}</small>`}</b><span class="why"><span class="reason">${plainText(item.reason)}</span>${tags.map((tag) => (tag ? markup` <span class="tag">${tag}</span>` : undefined))}</span><span class="price">${currency(item.costUsd)}</span></summary>
<div class="detail"><p><a href="#${anchor}">Link to this item</a></p>${ref && markup`<p>The unmerged work is in <code>${ref}</code></p>`}${check && markup`<p>Its check is <code>${check}</code></p>`}${baseline && markup`<p>The check was ${baseline} before any work was done.</p>`}${details(item) ?? markup`<p>There is no answer, diff or check log.</p>`}${tries.length > 0 && markup`<h3>Earlier tries</h3><ol>${tries}</ol>`}</div>
</details>${webAnchor(item.link, 'Web UI')}</div>`;
}

function details(detail: ItemDetail): Markup | undefined {
  const { log, answer, diff } = detail;
  const parts = [
    log && part('Check log', 'log', plainText(log)),
    answer && part('Answer', 'prose', plainText(answer)),
    diff && part('Diff', 'diff', colouredDiff(diff)),
    whatIsCut(detail),
  ];
  return parts.some(Boolean) ? markup`${parts}` : undefined;
}

function whatIsCut({ cut, ref, mergedBy }: ItemDetail): Markup | undefined {
  if (!cut) return undefined;
  const names = [...cut.files, ...(cut.more > 0 ? [`and ${figure(cut.more)} more`] : [])].join('\n');
  const whole = mergedBy ? command('diff', mergedBy) : ref && markup`<code>git show ${ref}</code>`;
  return markup`<div class="cut"><p><b>The diff is cut short.</b>${names && ' These files are missing from it, or not shown in full:'}</p>${names && markup`<pre tabindex="0">${names}</pre>`}${whole && markup`<p>${whole} has all of it.</p>`}</div>`;
}

function part(title: string, kind: string, content: string | Markup): Markup {
  return markup`<h3>${title}</h3><pre class="${kind}" tabindex="0">${content}</pre>`;
}
