import { open } from 'node:fs/promises';
import { isOnSnowflake } from '../../../lib/snowflake/access.js';
import { count } from '../../../lib/text.js';
import { distinct, fail, failure, ok, skip, type Deployment, type Findings } from '../check.js';

const NEXT_STEP = `Point the pipeline's "warehouse" at production's DuckDB file, and let this user read it.`;

export async function* checkWarehouse({ pipelines }: Deployment): Findings {
  for (const file of distinct(pipelines.map(({ warehouse }) => warehouse))) {
    if (isOnSnowflake(file)) continue;
    yield await readHeader(file).catch(failure(`Cannot read ${file}`, NEXT_STEP));
  }
  const others = distinct(pipelines.map(({ id, warehouse }) => (warehouse ? undefined : id)));
  if (others.length > 0)
    yield skip(`${count(others.length, 'pipeline')} with no "warehouse": a run finds it in the dbt profile.`);
}

/** Opening it with DuckDB would take a lock, which could fail production's next load. */
async function readHeader(file: string) {
  const handle = await open(file);
  const { buffer } = await handle.read(Buffer.alloc(4), 0, 4, 8).finally(() => handle.close());
  return buffer.toString() === 'DUCK'
    ? ok(`Can read ${file}.`)
    : fail(`${file} is not a DuckDB file.`, NEXT_STEP);
}
