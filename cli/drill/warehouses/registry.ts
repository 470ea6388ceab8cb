import type { FindProduction } from './warehouse.js';

/** By the id of a warehouse's type. Only the one in use is loaded. */
export const WAREHOUSES: Partial<Record<string, () => Promise<{ findProduction: FindProduction }>>> = {
  duckdb: () => import('./duckdb/production.js'),
  postgres: () => import('./postgres/production.js'),
};
