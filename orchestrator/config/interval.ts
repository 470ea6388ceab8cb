const UNIT_MS: Record<string, number> = { minute: 60_000, hour: 3_600_000, day: 86_400_000 };

/** The milliseconds in text such as "12 hours". */
export function parseInterval(text: string): number | undefined {
  const [, amount, unit = ''] = /^([1-9]\d{0,3}) ?(minute|hour|day)s?$/.exec(text.toLowerCase()) ?? [];
  const ms = UNIT_MS[unit];
  return ms && Number(amount) * ms;
}
