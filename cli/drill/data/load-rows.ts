// Loads made-up rows, and keeps only those that the project's own tests accept.
import { SqlError, unlessSqlError } from '../../../agent-image/sandbox/warehouse.js';
import type { Copy, State } from '../copy/copy.js';
import type { Healthy } from '../healthy.js';
import type { Connection } from '../warehouses/warehouse.js';

/** How many times the rows may be tried: as plain SQL, and then in a real build. */
const QUICK_TRIES = 80;
const BUILD_TRIES = 8;

/** Saves `state`: the last good tables, and inputs that are ahead of them. */
export async function loadRows(copy: Copy, healthy: Healthy, steps: string[], state: State): Promise<State> {
  const load = async (scripts: string[]) => {
    await copy.restore(healthy.state);
    await copy.load(
      scripts,
      healthy.inputs.map(({ table }) => table),
    );
  };
  const builds = async () => (await copy.build()).failures.length === 0;
  const replay = healthy.code.kind === 'dbt' ? await prepareReplay(copy, healthy) : builds;

  let kept = steps;
  for (const [passes, tries] of [
    [replay, QUICK_TRIES],
    [builds, BUILD_TRIES],
  ] as const) {
    const test = (scripts: string[]) =>
      load(scripts)
        .then(passes)
        .catch((error: unknown) => (error instanceof SqlError ? false : Promise.reject(error)));
    kept = await keepPassing(kept, test, tries);
  }
  await load(kept);
  return copy.save(state);
}

/** Tries all of the steps, and then each half of a group that fails. What is untried in the end is left out. */
export async function keepPassing(
  steps: string[],
  passes: (steps: string[]) => Promise<boolean>,
  tries: number,
): Promise<string[]> {
  let kept: number[] = [];
  const groups = [[...steps.keys()]];
  const pick = (indexes: number[]) => steps.filter((_, at) => indexes.includes(at));
  for (const [turn, group] of groups.entries()) {
    if (turn >= tries) break;
    const half = Math.ceil(group.length / 2);
    if (await passes(pick([...kept, ...group]))) kept = [...kept, ...group];
    else if (group.length > 1) groups.push(group.slice(0, half), group.slice(half));
  }
  return pick(kept);
}

/** The compiled models and tests as plain SQL, which runs many times faster than dbt. */
async function prepareReplay(copy: Copy, { state, build }: Healthy): Promise<() => Promise<boolean>> {
  type Step = (connection: Connection) => Promise<boolean>;
  const steps = [
    ...build.tables.flatMap(({ kind, relation, sql }): Step | [] =>
      relation && sql && /^(table|incremental)$/.test(kind)
        ? (connection) => connection.run(connection.syntax.replaceTable(relation, sql)).then(() => true)
        : [],
    ),
    ...build.testQueries.map(
      (sql): Step =>
        async (connection) =>
          (await connection.query(`select 1 from (${sql}\n) as failing limit 1`)).rows.length === 0,
    ),
  ];
  await copy.restore(state);
  const working: Step[] = [];
  await copy.warehouse.connect(async (connection) => {
    for (const step of steps) if (await unlessSqlError(step(connection))) working.push(step);
  });
  return () =>
    copy.warehouse.connect(async (connection) => {
      for (const step of working) if (!(await step(connection))) return false;
      return true;
    });
}
