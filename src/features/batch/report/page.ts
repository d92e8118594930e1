import { createHash } from 'node:crypto';
import { plainText } from '../../../platform/commands/plain-output';
import { SCRIPT, STYLE } from './assets';
import type { ReportData } from './data';
import { attention, groupsOf, itemList } from './item-list';
import { markup, Markup } from './markup';
import { delivery, playbook, progress, repositories } from './sections';
import { countsByStatus, headline, summary } from './summary';

/** One page that needs no other file. Its policy lets its own style and script run, and nothing be fetched. */
export function reportPage(data: ReportData): string {
  const groups = groupsOf(data);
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
${repositories(data)}
${attention(data, groups)}
${delivery(data)}
${progress(data)}
${playbook(data)}
${data.gathered && markup`<section><h2>Gathered answer</h2><div class="panel"><pre class="prose" tabindex="0">${plainText(data.gathered)}</pre></div></section>`}
${itemList(data, groups)}
</main>
<script>${new Markup(SCRIPT)}</script>
</body>
</html>
`.source;
}

function hashOf(source: string): string {
  return `'sha256-${createHash('sha256').update(source).digest('base64')}'`;
}
