import { stat } from 'node:fs/promises';
import { toDatabase } from '../../../../agent-image/warehouses/duckdb/duckdb-warehouse.js';
import type { Database } from '../../../../agent-image/warehouses/duckdb/production-copy.js';
import { readTarget } from '../../../../agent-image/warehouses/duckdb/target.js';
import { UsageError } from '../../../../lib/util/errors.js';
import type { FindProduction } from '../warehouse.js';
import { FilesCopy } from './files.js';

/** Every case copies the files several times. */
const MAX_GIGABYTES = 2;

export const findProduction: FindProduction = async (spec, target) => {
  const found = target && readTarget(target, spec);
  const setup = found?.setup ?? {
    main: toDatabase(spec.pipeline.warehouse ?? ''),
    attached: [],
    settings: [],
  };
  await checkFiles([setup.main, ...setup.attached]);
  return {
    profile: { schema: 'main', ...found?.profile },
    withheldVariables: [],
    settings: ['MIDWATCH_DUCKDB'],
    openCopy: (folders, signal, dbt) =>
      FilesCopy.open({ setup, options: found?.options }, folders, signal, dbt),
  };
};

async function checkFiles(databases: Database[]): Promise<void> {
  let bytes = 0;
  for (const { file } of databases) {
    if (!file)
      throw new UsageError(
        'The dbt target keeps no tables between runs. Give it a "path", or give --warehouse.',
      );
    bytes += (await stat(file)).size;
    if (bytes > MAX_GIGABYTES * 1e9)
      throw new UsageError(
        `${file}: a drill copies the warehouse for every case, so it takes at most ${MAX_GIGABYTES} GB. Give --warehouse a smaller copy with the same file name.`,
      );
  }
}
