// A line over time. The labels are HTML, so the drawing can stretch to any width and they stay readable.
import { markup, type Markup } from './markup';

export type ChartPoint = readonly [at: number, value: number];

export interface ChartLine {
  readonly title: string;
  readonly tone: string;
  /** Oldest first. Each value holds until the next. */
  readonly points: readonly ChartPoint[];
  readonly format: (value: number) => string;
}

/** The units of the drawing. Points closer than one are merged, so its size does not grow with the batch. */
const [WIDTH, HEIGHT] = [500, 100];
const MINUTE_MS = 60_000;
const DAY_MS = 86_400_000;

/** Side by side, over the same span of time. */
export function charts(lines: readonly ChartLine[]): Markup | undefined {
  const drawn = lines.filter(({ points }) => points.length > 1);
  if (drawn.length === 0) return undefined;
  const from = Math.min(...drawn.map(({ points }) => points[0]?.[0] ?? Infinity));
  const to = Math.max(from + 1, ...drawn.map(({ points }) => points.at(-1)?.[0] ?? 0));
  return markup`<div class="charts">${drawn.map((line) => chart(line, from, to))}</div>`;
}

function chart({ title, tone, points, format }: ChartLine, from: number, to: number): Markup {
  const top = points.reduce((most, [, value]) => Math.max(most, value), 0);
  const xOf = (at: number): number => Math.round(((at - from) / (to - from)) * WIDTH);
  const yOf = (value: number): string => (HEIGHT - (top > 0 ? value / top : 0) * HEIGHT).toFixed(1);
  const [start = from, first = 0] = points[0] ?? [];
  const steps = [...new Map(points.map(([at, value]) => [xOf(at), yOf(value)]))];
  const path = `M${xOf(start)} ${yOf(first)}${steps.map(([x, y]) => `H${x}V${y}`).join('')}H${WIDTH}`;
  const clock = clockFor(to - from);
  const last = format(points.at(-1)?.[1] ?? 0);
  return markup`<figure class="panel ${tone}"><figcaption><b>${title}</b> <small>${format(first)} → ${last}</small></figcaption>
<div class="axis y" aria-hidden="true"><span>${format(top)}</span><span>${format(0)}</span></div>
<svg viewBox="0 0 ${WIDTH} ${HEIGHT}" preserveAspectRatio="none" role="img" aria-label="${title} over time, from ${format(first)} to ${last}"><path class="area" d="${path}V${HEIGHT}H${xOf(start)}z"/><path d="${path}"/></svg>
<div class="axis x" aria-hidden="true"><span>${clock.format(from)}</span><span>${clock.format(to)}</span></div>
</figure>`;
}

function clockFor(spanMs: number): Intl.DateTimeFormat {
  const day = spanMs > DAY_MS / 2 && ({ month: 'short', day: 'numeric' } as const);
  const second = spanMs < 10 * MINUTE_MS ? '2-digit' : undefined;
  return new Intl.DateTimeFormat('en-US', { ...day, hour: '2-digit', minute: '2-digit', second, hourCycle: 'h23' });
}
