// A source's freshness rule, and the results of `dbt source freshness`.
import { z } from 'zod';
import { lenient } from '../../../lib/dbt/artifacts.js';
import type { FreshnessRule, Node } from '../graph.js';
import type { Freshness } from '../pipeline.js';
import type { Entry } from './manifest-schema.js';

const SECONDS = { minute: 60, hour: 3600, day: 86_400 };
const STATUSES = { pass: 'pass', warn: 'warn', error: 'fail' } as const;

const text = lenient(z.string().trim().min(1));
const ageSchema = lenient(
  z
    .object({ count: z.number(), period: z.enum(['minute', 'hour', 'day']) })
    .transform(({ count, period }) => count * SECONDS[period]),
);
const ruleSchema = z.object({
  freshness: z.object({ warn_after: ageSchema, error_after: ageSchema, filter: text }),
  loaded_at_field: text,
  loaded_at_query: text,
});
const resultSchema = z.object({
  unique_id: z.string(),
  status: z.enum(['pass', 'warn', 'error']),
  max_loaded_at: z.string(),
  max_loaded_at_time_ago_in_s: z.number(),
});
const resultsSchema = z.object({ results: z.array(lenient(resultSchema)) });

export function readFreshnessRule(entry: Entry): FreshnessRule | undefined {
  const {
    freshness,
    loaded_at_field: field,
    loaded_at_query: query,
  } = ruleSchema.safeParse(entry).data ?? {};
  const { warn_after: warn, error_after: fail, filter } = freshness ?? {};
  if (warn === undefined && fail === undefined) return undefined;
  const newest = field && `max(${field})${filter ? ` where ${filter}` : ''}`;
  return { maxAge: { warn, fail }, loadedAt: query ?? newest };
}

/** dbt leaves a rule that does not run out of sources.json, so its error is read from what dbt printed. */
export function parseFreshness(
  sources: Node[],
  json: unknown,
  output: string,
  fatal = 'dbt gave no result.',
): Map<string, Freshness> {
  const results = json ? resultsSchema.parse(json).results : [];
  const errors = [...output.matchAll(/\w+ Error in source (.+?) \(.*((?:\n {2}.*)*)/g)];
  function read({ id, name }: Node): Freshness {
    const result = results.find((each) => each?.unique_id === id);
    const printed = errors.find(([, table]) => name.endsWith(`.${table}`))?.[2];
    if (!result) return { status: 'error', error: printed?.trim() || fatal };
    const { status, max_loaded_at: at, max_loaded_at_time_ago_in_s: age } = result;
    // dbt writes the year 1 for NULL.
    return { status: STATUSES[status], age, loadedAt: at.startsWith('0001-') ? undefined : at };
  }
  return new Map(sources.map((source) => [source.id, read(source)]));
}
