// What PostgreSQL supplies besides a sandbox, from production's catalog and statistics.
import type { WarehouseFeatures } from '../../workspace.js';
import { findCascades } from './catalog/cascades.js';
import { postgresCatalog } from './catalog/catalog.js';
import { Usage } from './catalog/usage.js';
import { postgresCosts } from './costs.js';
import type { OpenedWarehouse } from './open-warehouse.js';
import { postgresRollback } from './rollback/steps.js';

/** `searchPath` is the pipeline's own, if it has one. */
export function postgresFeatures(opened: OpenedWarehouse, searchPath?: string) {
  const { warehouse, production, inventory } = opened;
  const usage = new Usage(production, inventory);
  return {
    rollback: postgresRollback(opened, searchPath),
    catalog: postgresCatalog(usage, warehouse),
    queryCosts: (models) => postgresCosts(usage, models),
    findCascades: (nodes) => findCascades(inventory, nodes),
  } satisfies WarehouseFeatures;
}
