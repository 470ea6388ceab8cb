import { hashOf, sqlPipeline } from '../../support/pipelines.js';
import type { Files } from '../../support/repo.js';

export const PARCELS = 'create or replace table parcels as select id, weight from raw.parcels\n';
export const FIXED = PARCELS.replace('weight', 'grams as weight');

/** A SQL folder that a renamed column has broken, and that a playbook fixes. */
export async function brokenParcels(extra: Files = {}) {
  const pipeline = await sqlPipeline(
    { 'parcels.sql': PARCELS },
    'create table raw.parcels as select n as id, n * 31 % 97 as weight from range(200) as t (n)',
    'alter table raw.parcels rename weight to grams',
    extra,
  );
  const { dir, warehouse, git } = pipeline;
  return {
    ...pipeline,
    /** The arguments that name it. */
    args: [dir, '--warehouse', warehouse],
    /** All that a run which fails must leave as it was. */
    state: () => [git('status', '--porcelain', '--branch'), git('for-each-ref'), hashOf(warehouse)],
  };
}
