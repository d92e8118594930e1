// The parts of the report between its top and its items. Each is left out if it has nothing to show.
import { deliveryProgressOf, deliveryTotalsOf } from '../../../core/delivery';
import { plural, some } from '../../../core/text';
import { plainText } from '../../../platform/commands/plain-output';
import { charts } from './chart';
import type { ReportData } from './data';
import { currency, figure, markup, type Markup, type MarkupPart, webAnchor } from './markup';
import { command } from './state';
import { hasSucceeded } from './summary';

const ROWS_IN_VIEW = 12;
/** Less would show as nothing. */
const NOTABLE_USD = 0.005;

/** A heading that starts with `#` is that of a column of figures. Rows past the first few are folded away. */
function table(headings: readonly string[], rows: readonly (readonly MarkupPart[])[]): Markup {
  const kinds = headings.map((heading) => (heading.startsWith('#') ? 'figure' : 'words'));
  const head = headings.map((heading, at) => markup`<th class="${kinds[at]}">${heading.replace('#', '')}</th>`);
  const lines = rows.map(
    (row) => markup`<tr>${row.map((cell, at) => markup`<td class="${kinds[at]}">${cell}</td>`)}</tr>`,
  );
  const tableOf = (part: Markup[]): Markup => markup`<table><tr>${head}</tr>${part}</table>`;
  const rest = lines.slice(ROWS_IN_VIEW);
  return markup`<div class="panel">${tableOf(lines.slice(0, ROWS_IN_VIEW))}${rest.length > 0 && markup`<details class="more"><summary>${figure(rest.length)} more</summary>${tableOf(rest)}</details>`}</div>`;
}

export function progress(data: ReportData): Markup | undefined {
  const { campaign, itemsOverTime, spending } = data;
  const drawn = charts([
    {
      title: campaign ? 'Findings' : 'Items left',
      tone: 'pending',
      points: campaign?.overTime ?? itemsOverTime,
      format: figure,
    },
    { title: 'Cost', tone: 'warning', points: spending.overTime, format: currency },
  ]);
  const tables = [rounds(data), models(data)].filter(Boolean);
  if (!drawn && tables.length === 0) return undefined;
  return markup`<section id="progress"><h2>Progress and cost</h2>${drawn}<div class="tables">${tables}</div></section>`;
}

function rounds({ campaign }: ReportData): Markup | undefined {
  if (!campaign?.rounds.length) return undefined;
  const rows = campaign.rounds.map(({ label, findings, items, merged, costUsd }) => [
    label,
    ...[findings, items, merged].map(figure),
    currency(costUsd),
  ]);
  return table(['Round', '#Findings', '#Items', '#Merged', '#Cost'], rows);
}

function models({ spending: { byModel }, costUsd: total }: ReportData): Markup | undefined {
  if (byModel.length === 0) return undefined;
  const share = (usd: number): string => (total > 0 ? `${Math.round((usd / total) * 100)}%` : '');
  const rows = byModel.map(({ model, requests, costUsd }) => [
    model,
    figure(requests),
    currency(costUsd),
    share(costUsd),
  ]);
  const rest = byModel.reduce((usd, { costUsd }) => usd - costUsd, total);
  const unlogged =
    rest < NOTABLE_USD ? [] : [['Cut off by a crash, or no longer on record', '', currency(rest), share(rest)]];
  return table(['Model', '#Requests', '#Cost', '#Share'], [...rows, ...unlogged]);
}

export function playbook(data: ReportData): Markup | undefined {
  const { kept = '', lessons = [], guidance = [] } = data.playbook ?? {};
  if (kept.length + lessons.length + guidance.length === 0) return undefined;
  const entries = [
    ...guidance.map((text) => markup`<li><span class="tag">your guidance</span> ${text}</li>`),
    kept && markup`<li><span class="tag">your playbook</span>\n${kept}</li>`,
    ...lessons.map((text) => markup`<li>${text}</li>`),
  ];
  return markup`<section id="lessons"><h2>Lessons <small>Advice that later items were given. To edit or keep it: ${command('playbook', data.batchId)}</small></h2>
<ul class="panel lessons">${entries}</ul></section>`;
}

export function repositories(data: ReportData): Markup | undefined {
  const { repos, items } = data;
  if (!repos) return undefined;
  const rows = repos.map(({ repo, state, problem, branch, remaining, costUsd }) => {
    const own = items.filter((item) => item.repo === repo);
    const succeeded = own.filter((item) => hasSucceeded(item, data)).length;
    const tally = `${figure(succeeded)} of ${plural(own.length, 'item')} succeeded`;
    const pulls = data.pullRequests?.filter((pull) => pull.repo === repo) ?? [];
    const facts = [
      own.length > 0 &&
        markup`<a href="#${String(new URLSearchParams({ repo }))}">${tally}</a>${branch ? markup`, on <code>${branch}</code>` : undefined}`,
      Boolean(remaining) && `${plural(remaining ?? 0, 'finding')} left`,
      problem && plainText(problem).split('\n')[0],
      pulls.length > 0 && deliveryTotalsOf(deliveryProgressOf(pulls)),
    ];
    const lines = facts.map((fact) => fact && markup`<div>${fact}</div>`);
    return [
      markup`<span class="status ${state}">${state}</span>`,
      markup`<code>${repo}</code>`,
      lines,
      currency(costUsd),
    ];
  });
  return markup`<section id="repositories"><h2>Repositories <small>${figure(repos.length)}</small></h2>${table(['State', 'Repository', 'Result', '#Cost'], rows)}</section>`;
}

export function delivery({ pullRequests = [], workflow }: ReportData): Markup | undefined {
  if (pullRequests.length === 0) return undefined;
  const rows = pullRequests
    .toSorted((a, b) => Number(a.state === 'merged') - Number(b.state === 'merged'))
    .map(({ url, title, items, state, reason, repo }) => [
      markup`<span class="status ${state}">${state}</span>`,
      markup`${webAnchor(url ?? undefined, title) ?? title}${repo && markup` <small>${repo}</small>`}${reason && markup`<div><small>${plainText(reason)}</small></div>`}`,
      some(items),
    ]);
  const isStale =
    workflow.kind !== 'open' && pullRequests.some(({ state }) => state !== 'merged' && state !== 'closed');
  const caveat = isStale && '. This is how Longhaul last saw them, and they may have changed since.';
  return markup`<section id="pull-requests"><h2>Pull requests <small>${deliveryTotalsOf(deliveryProgressOf(pullRequests))}${caveat}</small></h2>
${table(['State', 'Pull request', 'Items'], rows)}</section>`;
}
