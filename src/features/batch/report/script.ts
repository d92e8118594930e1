/** Runs in the browser. It only hides and shows what is already there, so no text ever becomes markup. */
export const SCRIPT = `
const form = document.getElementById('filters');
const { status: statusChoice, group: groupChoice, text: search } = form.elements;
const counter = document.querySelector('[role=status]');
const total = counter.textContent;
const blocks = [...document.querySelectorAll('.block')].map((block) => ({ block, rows: [...block.children] }));
const texts = new Map();

function textOf(row) {
  if (!texts.has(row)) {
    const parts = [...row.querySelectorAll('.name, .reason, .tag, code, pre')];
    texts.set(row, parts.map((part) => part.textContent).join('\\n').toLowerCase());
  }
  return texts.get(row);
}

function filter() {
  const [status, group, text] = [statusChoice.value, groupChoice.value, search.value.trim().toLowerCase()];
  const matches = (row) =>
    (!status || row.dataset.status === status) &&
    (!group || row.dataset.group === group) &&
    (!text || textOf(row).includes(text));
  let shown = 0;
  for (const { block, rows } of blocks) {
    const count = rows.filter((row) => !row.toggleAttribute('hidden', !matches(row))).length;
    block.hidden = count === 0;
    block.style.setProperty('--rows', count);
    shown += count;
  }
  counter.textContent = status || group || text ? shown.toLocaleString('en-US') + ' of ' + total : total;
  document.getElementById('empty').hidden = shown > 0;
}

form.addEventListener('input', filter);
form.addEventListener('submit', (event) => event.preventDefault());
// The event comes before the fields are cleared.
form.addEventListener('reset', () => setTimeout(filter));

document.addEventListener('click', (event) => {
  const card = event.target.closest('.group');
  if (!card) return;
  event.preventDefault();
  form.reset();
  groupChoice.value = card.dataset.group;
  filter();
  groupChoice.focus({ preventScroll: true });
  document.getElementById('items').scrollIntoView();
});

form.hidden = false;
filter();
`;
