import type { Stats } from '../incidents/dispatcher-api.js';

type Labels = Record<string, string | number>;

/** Label values must come from a fixed set: they are not escaped, and each one is kept for ever. */
export class Counter {
  readonly counts = new Map<string, number>();

  add(labels: Labels): void {
    const key = formatLabels(labels);
    this.counts.set(key, (this.counts.get(key) ?? 0) + 1);
  }
}

export interface Counters {
  requests: Counter;
  triggers: Counter;
}

const GAUGES: Record<Exclude<keyof Stats, 'runs'>, string> = {
  open_incidents: 'Incidents that are open.',
  open_pull_requests: 'Pull requests that wait for a review.',
  oldest_queued_seconds: 'How long the oldest queued run has waited.',
  spent_today_usd: "Today's model spend.",
  breaker_open: '1 while the circuit breaker holds back new runs.',
  undelivered_notices: 'Notifications that wait in the outbox.',
};

/** Prometheus's text format. Without `stats` the store is down, which is when the counters matter most. */
export function metricsText(stats: Stats | undefined, { requests, triggers }: Counters): string {
  return [
    formatFamily('store_up', '1 when the store answers.', [['', stats ? 1 : 0]]),
    formatFamily('http_requests_total', 'Requests that this process answered.', [...requests.counts]),
    formatFamily('triggers_total', 'Triggers that this process accepted or ignored.', [...triggers.counts]),
    ...(stats ? formatGauges(stats) : []),
  ].join('');
}

function formatGauges(stats: Stats): string[] {
  const names = Object.keys(GAUGES) as (keyof typeof GAUGES)[];
  return [
    formatFamily(
      'runs',
      'Runs in the store.',
      stats.runs.map(({ state, outcome, count }) => [formatLabels({ state, outcome: outcome ?? '' }), count]),
    ),
    ...names.map((name) => formatFamily(name, GAUGES[name], [['', Number(stats[name])]])),
  ];
}

function formatFamily(suffix: string, help: string, samples: [labels: string, value: number][]): string {
  const name = `midwatch_${suffix}`;
  const type = name.endsWith('_total') ? 'counter' : 'gauge';
  const lines = samples.map(([labels, value]) => `${name}${labels} ${value}\n`);
  return `# HELP ${name} ${help}\n# TYPE ${name} ${type}\n${lines.join('')}`;
}

function formatLabels(labels: Labels): string {
  const pairs = Object.entries(labels).map(([name, value]) => `${name}="${value}"`);
  return `{${pairs.join(',')}}`;
}
