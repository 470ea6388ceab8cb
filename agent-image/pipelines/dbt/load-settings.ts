import { z } from 'zod';
import type { LoadSettings } from '../graph.js';
import { type Entry, meta, names } from './manifest-schema.js';

const text = z.string().optional().catch(undefined);

export function readLoadSettings({ config }: Entry): LoadSettings | undefined {
  const isSnapshot = config.materialized === 'snapshot';
  if (!isSnapshot && config.materialized !== 'incremental') return undefined;
  const strategy = config.incremental_strategy;
  const renamed = meta.parse(config.snapshot_meta_column_names);
  const column = (name: string) => text.parse(renamed[name]) ?? name;
  const current = text.parse(config.dbt_valid_to_current);
  return {
    uniqueKey: strategy === 'append' ? [] : names.parse(config.unique_key),
    hasPredicates: names.parse(config.predicates ?? config.incremental_predicates).length > 0,
    onSchemaChange: text.parse(config.on_schema_change) ?? 'ignore',
    batchColumn: strategy === 'microbatch' ? text.parse(config.event_time) : undefined,
    allowsFullRefresh: !isSnapshot && config.full_refresh !== false,
    validity: isSnapshot
      ? { from: column('dbt_valid_from'), to: column('dbt_valid_to'), current }
      : undefined,
  };
}
