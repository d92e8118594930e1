import { clip, plural } from '../../../core/text';
import { plainLog } from './check-log';
import type { ReportItem } from './data';
import { colouredDiff } from './diff';
import { dollars, figure } from './figures';
import type { Group } from './groups';
import { markup, type Markup, webUiLink } from './markup';
import { tally } from './statuses';

const OPTION_CHARS = 80;
/** The browser skips a whole block that is out of view, and watching each row instead is slow. */
export const BLOCK_ROWS = 50;

/** Every item: first those that need someone, group by group, and then the rest in the batch's order. */
export function itemList(items: readonly ReportItem[], groups: readonly Group[]): Markup {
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
function filters(items: readonly ReportItem[], groups: readonly Group[]): Markup {
  const choices = tally(items).map(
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
    log && part('Check log', 'log', plainLog(log)),
    answer && part('Answer', 'prose', answer),
    diff && part('Diff', 'diff', colouredDiff(diff)),
  ];
  return markup`<div class="item" data-status="${status}" data-group="${group}"${opensGroup && markup` id="group-${group}"`}>
<details><summary><span class="status ${status}">${status}</span><b class="name">${item.item}</b><span class="why"><span class="reason">${item.reason}</span>${baseline === 'failing' && markup` <span class="tag">already failing</span>`}</span><span class="price">${dollars(item.costUsd)}</span></summary>
<div class="detail">${ref && markup`<p>The unmerged work is in <code>${ref}</code></p>`}${baseline && markup`<p>The check was ${baseline} before any work was done.</p>`}${parts.some(Boolean) ? parts : markup`<p>There is no answer, diff or check log.</p>`}</div>
</details>${webUiLink(item.link)}</div>`;
}

function part(title: string, kind: string, content: string | Markup): Markup {
  return markup`<h3>${title}</h3><pre class="${kind}" tabindex="0">${content}</pre>`;
}
