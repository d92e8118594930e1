// The report's style sheet and script, which go into the page itself.

/** The browser skips a whole block that is out of view, and watching each row instead is slow. */
export const BLOCK_ROWS = 50;

export const STYLE = `
:root { color-scheme: light dark;
  --page: #f7f7f5; --panel: #fff; --wash: #f4f5f6; --rule: #e2e3e5; --ink: #1c1f24; --faint: #626974;
  --green: #1b7a47; --red: #c0342b; --amber: #9c5c00; --violet: #6b5cb8; --blue: #1f62c4;
  --added: #e2f5e8; --removed: #fdeae8 }
@media (prefers-color-scheme: dark) { :root {
  --page: #121417; --panel: #1a1d21; --wash: #22262b; --rule: #30353c; --ink: #e5e7ea; --faint: #9ba3ae;
  --green: #58bd85; --red: #f2837a; --amber: #e3ab4f; --violet: #aa9df0; --blue: #7db0f7;
  --added: #193526; --removed: #402224 } }
.merged, .done, .cleared { --tone: var(--green) }
.failed, .failing { --tone: var(--red) }
.conflict, .warning { --tone: var(--amber) }
.unchanged { --tone: var(--violet) }
.skipped, .closed, .waiting { --tone: var(--faint) }
.pending, .open, .fixing { --tone: var(--blue) }

* { box-sizing: border-box; margin: 0 }
[hidden] { display: none !important }
:focus-visible { outline: 2px solid var(--blue); outline-offset: -2px }
body { background: var(--page); color: var(--ink); font: 14px/1.5 system-ui, sans-serif; overflow-wrap: anywhere;
  font-variant-numeric: tabular-nums }
main { max-width: 72rem; margin: auto; padding: 2.25rem 1.5rem 4rem }
section { margin-top: 2.25rem; scroll-margin-top: 1rem }
h2 { display: flex; flex-wrap: wrap; align-items: baseline; column-gap: .75rem; margin-bottom: .6rem; font-size: 1.1rem }
b, h1, h2, h3 { font-weight: 600 }
small { color: var(--faint); font-size: 13px; font-weight: 400 }
code, pre { font: 12.5px/1.55 ui-monospace, Menlo, Consolas, 'Liberation Mono', monospace }
pre { max-height: 28rem; padding: .6rem .8rem; overflow: auto; white-space: pre-wrap; tab-size: 4 }
pre.prose { font: inherit }
a { color: var(--blue); text-decoration: none }
summary, label, button { cursor: pointer }
.batch .web, .item > .web, time { white-space: nowrap }
.web:hover { text-decoration: underline }
.panel { background: var(--panel); border: 1px solid var(--rule); border-radius: 8px; overflow: clip }
.status::before { content: ''; display: inline-block; width: 8px; height: 8px; margin-right: .45rem;
  border-radius: 50%; background: var(--tone) }
.tag { padding: 1px .45rem; border: 1px solid var(--rule); border-radius: 1rem; color: var(--faint);
  font-size: 12px; white-space: nowrap }

.batch, .verdict { display: flex; justify-content: space-between; align-items: baseline; column-gap: 1.5rem }
.batch, .cost, dt { color: var(--faint) }
.verdict { flex-wrap: wrap; margin: .35rem 0 .9rem }
h1, .cost b { color: var(--ink); font-size: clamp(1.3rem, 4vw, 2rem); letter-spacing: -.02em }
.bar { display: flex; gap: 2px; height: 12px; border-radius: 6px; overflow: hidden; print-color-adjust: exact }
.bar i { min-width: 4px; background: var(--tone) }
.bar.rejected i { background: repeating-linear-gradient(135deg, var(--red) 0 6px, var(--removed) 6px 12px) }
.counts { display: flex; flex-wrap: wrap; gap: .2rem 1.4rem; margin-top: .7rem; padding: 0; list-style: none }
.notice { margin-top: 1rem; padding: .6rem .9rem; max-height: 14rem; overflow: auto; white-space: pre-wrap;
  border-left: 3px solid var(--tone); background: color-mix(in srgb, var(--tone) 9%, var(--panel)) }
.notice pre { max-height: none; padding: .4rem 0 0 }
.advice { margin-top: .5rem; color: var(--faint) }
.advice code, p.notice code, h2 code { color: var(--ink); user-select: all }
dl { display: grid; grid-template-columns: 4.5rem 1fr; align-items: baseline; gap: .2rem; margin-top: 1.4rem }
dd { max-height: 7.5em; overflow: auto; white-space: pre-wrap }
.group { display: grid; grid-template-columns: 8rem minmax(0, 1fr) auto; align-items: baseline; gap: .75rem;
  padding: .65rem 1rem; color: inherit }
.group::after { content: 'Show'; color: var(--blue); font-size: 13px }
.group, .more, .item { box-shadow: 0 -1px var(--rule) }
.group:hover, summary:hover { background: var(--wash) }
.size { color: var(--tone) }
.size b { font-size: 1.15rem }
.cause { display: grid; gap: .1rem }
.cause code { color: var(--tone) }
.cause small { overflow: hidden; text-overflow: ellipsis; white-space: nowrap }
.more summary { padding: .6rem 1rem; color: var(--faint) }

.charts, .tables { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(24rem, 100%), 1fr));
  align-items: start; gap: .75rem; margin-bottom: .75rem }
figure { display: grid; grid-template-columns: auto minmax(0, 1fr); gap: .3rem .6rem; padding: .7rem 1rem }
figcaption { grid-column: 1 / -1; margin-bottom: .4rem }
svg { width: 100%; height: 8rem; overflow: visible; border: solid var(--rule); border-width: 0 0 1px 1px }
path { fill: none; stroke: var(--tone); stroke-width: 2; stroke-linejoin: round; vector-effect: non-scaling-stroke }
.area { fill: var(--tone); stroke: none; opacity: .1 }
.axis { display: flex; justify-content: space-between; color: var(--faint); font-size: 12px; white-space: nowrap }
.y { flex-direction: column; margin: -.55rem 0; text-align: right }
.x { grid-column: 2 }
table { width: 100%; border-collapse: collapse }
th, td { padding: .45rem .5rem; text-align: left; vertical-align: baseline }
tr > :first-child { padding-left: 1rem }
tr > :last-child { padding-right: 1rem }
th { color: var(--faint); font-weight: 400 }
td { border-top: 1px solid var(--rule) }
.figure { text-align: right }
th, .figure, td .status { white-space: nowrap }
.lessons { padding: .6rem 1rem .6rem 2rem; white-space: pre-wrap }
.lessons li + li, .detail li + li { margin-top: .35rem }

#filters, [role=radiogroup] { display: flex; flex-wrap: wrap; gap: .5rem }
#filters { margin-bottom: .75rem }
[role=radiogroup] { width: 100% }
label, select, button, [type=search] { padding: .35rem .75rem; border: 1px solid var(--rule); border-radius: 6px;
  background: var(--panel); color: inherit; font: inherit }
label { position: relative; padding-block: .2rem; border-radius: 1rem }
label input { position: absolute; inset: 0; width: 100%; height: 100%; opacity: 0; cursor: inherit }
label:has(:checked) { background: var(--ink); color: var(--panel); border-color: var(--ink); --faint: var(--rule) }
label:has(:focus-visible) { outline: 2px solid var(--blue); outline-offset: 1px }
[type=search] { flex: 3 1 18rem; min-width: 0 }
::placeholder { color: var(--faint) }
select { flex: 2 1 12rem; width: 0; text-overflow: ellipsis }
#empty { padding: 2.5rem 1rem; text-align: center; color: var(--faint) }
#empty button { margin-left: .5rem; color: var(--ink) }

#items { min-height: 90vh }
.block { content-visibility: auto; contain-intrinsic-height: calc(var(--rows, ${BLOCK_ROWS}) * 38px) }
.block + .block { border-top: 1px solid var(--rule) }
.item { position: relative; scroll-margin-top: 1rem }
.item > .web { position: absolute; top: 0; right: 0; padding: .55rem 1rem .55rem .5rem; font-size: 13px }
.item summary { display: grid; grid-template-columns: .4rem 6rem minmax(0, 2fr) minmax(0, 4fr) 4rem;
  align-items: baseline; column-gap: .7rem; padding: .52rem 5.25rem .52rem 1rem; list-style: none }
.item summary::-webkit-details-marker { display: none }
.item summary::before { content: ''; width: 6px; height: 6px; border: solid var(--faint);
  border-width: 0 1.5px 1.5px 0; transform: translateY(-2px) rotate(-45deg) }
.item [open] summary::before { transform: translateY(-3px) rotate(45deg) }
.item .status { color: var(--tone); white-space: nowrap }
.name { font-weight: 500 }
.why, .price, .detail p { color: var(--faint) }
.price { text-align: right; white-space: nowrap }
.detail { padding: .5rem 1rem 1rem 2.1rem }
.detail code { color: var(--ink); user-select: all }
.detail h3 { margin: .8rem 0 .25rem; font-size: 13px }
.detail pre { background: var(--wash); border-radius: 6px }
.detail ol { padding: 0; list-style: none }
.detail li { padding-left: .9rem; border-left: 2px solid var(--rule) }
.cut { margin-top: .5rem }
.cut b { color: var(--amber) }
.diff span { display: block; margin: 0 -.8rem; padding: 0 .8rem }
.file { color: var(--faint) }
.hunk { color: var(--blue) }
.added { background: var(--added) }
.removed { background: var(--removed) }

@media (max-width: 44rem) {
  main { padding: 1.25rem .75rem 3rem }
  select, [type=search] { font-size: 16px }
  .group { grid-template-columns: minmax(0, 1fr) auto; gap: 0 }
  .cause { grid-area: 2 / 1 / 3 / 3 }
  .item summary { grid-template-columns: .4rem minmax(0, 1fr) auto; padding-right: 1rem; row-gap: .1rem }
  .price { grid-area: 1 / 3; margin-right: 4rem }
  .name, .why { grid-column: 2 / -1 }
  .detail { padding-left: 1rem }
  .batch { flex-wrap: wrap }
  table { font-size: 12px }
  tr > :nth-child(n) { padding-inline: .35rem }
}`;

/**
 * Runs in the browser. It only hides and shows what is already there, so no text ever becomes markup. The filters and the
 * open item are kept in the address's fragment.
 */
export const SCRIPT = `
const form = document.getElementById('filters');
const FIELDS = ['status', 'group', 'repo', 'text'];
const counter = document.querySelector('[role=status]');
const total = counter.textContent;
const blocks = [...document.querySelectorAll('.block')].map((block) => ({ block, rows: [...block.children] }));
const texts = new Map();

function textOf(row) {
  if (!texts.has(row)) {
    const parts = [...row.querySelectorAll('.name, .reason, .tag, code, pre, li')];
    texts.set(row, parts.map((part) => part.textContent).join('\\n').toLowerCase());
  }
  return texts.get(row);
}

function filter() {
  const [status, group, repo, text] = FIELDS.map((name) => form.elements[name].value);
  const wanted = text.trim().toLowerCase();
  const matches = (row) =>
    (!status || row.dataset.status === status) &&
    (!group || row.dataset.group === group) &&
    (!repo || row.dataset.repo === repo) &&
    (!wanted || textOf(row).includes(wanted));
  let shown = 0;
  for (const { block, rows } of blocks) {
    const count = rows.filter((row) => !row.toggleAttribute('hidden', !matches(row))).length;
    block.hidden = count === 0;
    block.style.setProperty('--rows', count);
    shown += count;
  }
  counter.textContent = status || group || repo || wanted ? shown.toLocaleString('en-US') + ' of ' + total : total;
  document.getElementById('empty').hidden = shown > 0;
}

function writeAddress(row) {
  const chosen = FIELDS.map((name) => [name, form.elements[name].value]).filter(([, value]) => value);
  history.replaceState(null, '', '#' + [String(new URLSearchParams(chosen)), row?.id].filter(Boolean).join('&'));
}

function readAddress() {
  const asked = new URLSearchParams(location.hash.slice(1));
  // A choice that this report does not offer leaves its field empty.
  form.querySelector('[type=radio]').checked = true;
  for (const name of FIELDS) {
    const field = form.elements[name];
    if (field.type !== 'radio') field.value = asked.get(name) ?? '';
    if (field.selectedIndex < 0) field.value = '';
  }
  filter();
  const row = document.getElementById(location.hash.slice(1).split('&').find((part) => part.startsWith('item=')));
  if (row) {
    row.querySelector('details').open = true;
    row.querySelector('summary').focus({ preventScroll: true });
    row.scrollIntoView();
  } else if (FIELDS.some((name) => asked.has(name))) {
    if (asked.has('group')) form.elements.group.focus({ preventScroll: true });
    document.getElementById('items').scrollIntoView();
  }
}

function onChoice() {
  filter();
  writeAddress();
}

form.addEventListener('input', onChoice);
form.addEventListener('submit', (event) => event.preventDefault());
// The event comes before the fields are cleared.
form.addEventListener('reset', () => setTimeout(onChoice));
addEventListener('hashchange', readAddress);
document.addEventListener('click', ({ target }) => {
  const details = target.closest('.item summary')?.parentElement;
  if (details) writeAddress(details.open ? undefined : details.parentElement);
});

form.hidden = false;
readAddress();
`;
