import { createHash } from 'node:crypto';
import type { ReportData } from './data';
import { groupAlike } from './groups';
import { itemList } from './item-list';
import { Markup, markup } from './markup';
import { SCRIPT } from './script';
import { hasSucceeded } from './statuses';
import { STYLE } from './style';
import { attention, barStyle, headline, summary } from './summary';

/** One page that needs no other file. Its policy lets its own style and script run, and nothing be fetched. */
export function reportPage(data: ReportData): string {
  const groups = groupAlike(data.items.filter((item) => !hasSucceeded(item, data)));
  const style = `${STYLE}\n${barStyle(data.items)}`;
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
