import { afterAll, beforeAll, onTestFinished } from 'vitest';
import { SnowflakeWarehouse } from '../../agent-image/warehouses/snowflake/snowflake-warehouse.js';
import { mocked } from './engines.js';

/** One mock account for a test file. `open` gives a sandbox of a new schema that these statements built. */
export function useSnowflakeSandbox() {
  let engine: Awaited<ReturnType<typeof mocked>>;
  beforeAll(async () => {
    engine = await mocked();
  });
  afterAll(() => engine.close());

  async function open(...args: Parameters<typeof engine.open>) {
    const { warehouse, production } = await engine.open(...args);
    if (!(warehouse instanceof SnowflakeWarehouse)) throw new Error('The engine is not Snowflake.');
    onTestFinished(() => warehouse.close());
    const { schema } = warehouse.home;
    return {
      warehouse,
      production,
      schema: `SHOP.${schema}`,
      rows: async (sql: string) => (await warehouse.query(sql)).rows,
      spots: () => warehouse.blindSpots().map(({ what }) => what.replaceAll(`${schema}.`, '')),
      /** As dbt sends a statement. */
      asDbt: async (sql: string) => (await warehouse.session.execute(await warehouse.rewrite(sql))).rows,
    };
  }
  return { open, server: () => engine.server };
}
