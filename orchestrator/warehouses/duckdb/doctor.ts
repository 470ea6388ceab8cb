import { errorMessage } from '../../../lib/util/errors.js';
import { count } from '../../../lib/util/text.js';
import { duckdb } from '../../../lib/warehouses/duckdb/index.js';
import { isRemote } from '../../config/locations.js';
import {
  type CheckResults,
  type Deployment,
  distinct,
  distinctWarehouses,
  fail,
  ok,
  skip,
  warn,
} from '../../doctor/check.js';

const NEXT_STEP = `Point the pipeline's "warehouse", or its dbt profile, at production's DuckDB file, and let this user read it.`;

export async function* checkDuckdb({ pipelines, findWarehouse, openWarehouse }: Deployment): CheckResults {
  for (const pipeline of distinctWarehouses(pipelines)) {
    const found = await findWarehouse(pipeline).catch(() => undefined);
    if (found && found.type !== duckdb.id) continue;
    yield* await openWarehouse(pipeline).then(toFindings, (error: unknown) => [
      fail(`${pipeline.id}: ${errorMessage(error)}`, NEXT_STEP),
    ]);
  }
  const unknown = distinct(
    pipelines.map(({ id, repo, warehouse }) => (isRemote(repo) && !warehouse ? id : undefined)),
  );
  if (unknown.length > 0)
    yield skip(
      `${count(unknown.length, 'remote pipeline')} with no "warehouse": a run finds it in the dbt profile.`,
    );
}

function toFindings([opened, ...warnings]: string[]) {
  const advice = 'Nothing, if the disk has space for six copies.';
  return opened ? [ok(opened), ...warnings.map((warning) => warn(`${warning}.`, advice))] : [];
}
