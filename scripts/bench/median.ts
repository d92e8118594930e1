export function medianOf(times: readonly number[]): number {
  return Math.round(times.toSorted((a, b) => a - b)[times.length >> 1] ?? 0);
}

/** The median time from one moment to the next. */
export function medianGap(moments: readonly number[]): number {
  return medianOf(moments.slice(1).map((at, index) => at - (moments[index] ?? at)));
}
