import { z } from 'zod';

const UNIT_MS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
const DURATION_PART = /(?<!\d)(\d+(?:\.\d+)?)\s*(ms|s|m|h|d)\s*/gi;

/** "90s", "1h30m" or "2d" in milliseconds, and NaN for anything else. */
export function durationMs(text: string): number {
  const parts = [...text.matchAll(DURATION_PART)];
  if (parts.length === 0 || text.replace(DURATION_PART, '').trim() !== '') return NaN;
  return parts.reduce((ms, [, count, unit = '']) => ms + Number(count) * (UNIT_MS[unit.toLowerCase()] ?? NaN), 0);
}

/** A time needs its zone, since the worker's may not be the user's. */
const INSTANT = /^\d{4}-\d\d-\d\dT\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d)$/;

/** When a deadline falls that was given at `now`. */
export function deadlineAt(text: string, now: number): number {
  if (!INSTANT.test(text)) return now + durationMs(text);
  // Date.parse takes 30 February for a day in March.
  const day = text.slice(0, 10);
  return new Date(day).getUTCDate() === Number(day.slice(8)) ? Date.parse(text) : NaN;
}

export const deadlineSchema = z
  .string()
  .refine(
    (text) => !Number.isNaN(new Date(deadlineAt(text, 0)).getTime()),
    'must be a duration, such as 8h or 1h30m, or a time with its zone, such as 2027-01-31T07:00+01:00',
  );
