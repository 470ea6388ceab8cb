import { z } from 'zod';
import { UsageError } from '../../../lib/util/errors.js';
import { clip } from '../../../lib/util/text.js';
import { DAY_MS, HOUR_MS } from '../../../lib/util/time.js';
import { iso } from '../../store/tables.js';

export const PERIODS = ['day', 'week', 'month'] as const;
export type Period = (typeof PERIODS)[number];

const UNIT_MS: Record<string, number> = { h: HOUR_MS, d: DAY_MS, w: 7 * DAY_MS };

/** In UTC. A week is named by its Monday. */
export function toPeriod(time: string, by: Period): string {
  if (by === 'month') return time.slice(0, 7);
  const day = time.slice(0, 10);
  return by === 'day'
    ? day
    : iso(Date.parse(day) - ((new Date(day).getUTCDay() + 6) % 7) * DAY_MS).slice(0, 10);
}

export function periodAfter(period: string, by: Period): string {
  return toPeriod(iso(Date.parse(period) + { day: 1, week: 7, month: 31 }[by] * DAY_MS), by);
}

/** Accepts "2026-01-31", a full ISO time, "30d" or "2 weeks". */
export function parseSince(typed: string, now: number): string {
  const text = typed.trim();
  const [, amount, unit = ''] = /^(\d{1,4}) ?(h|d|w|hours?|days?|weeks?)$/.exec(text.toLowerCase()) ?? [];
  const ms = UNIT_MS[unit.charAt(0)];
  if (ms) return iso(now - Number(amount) * ms);
  if (z.union([z.iso.date(), z.iso.datetime({ offset: true })]).safeParse(text).success)
    return iso(Date.parse(text));
  throw new UsageError(
    `"${clip(text, 60)}" is not a time. Give a date such as 2026-01-31, or an age such as 30d.`,
  );
}
