import { join } from 'node:path';
import { UsageError } from '../../lib/util/errors.js';
import { clip } from '../../lib/util/text.js';
import { type Build, findReaders, isModel, type Table } from './copy/build.js';
import type { Copy, State } from './copy/copy.js';
import type { Original } from './copy/original.js';
import { readColumns } from './data/columns.js';
import { findInputs, type Input } from './data/inputs.js';
import type { Code, Column } from './project.js';

/** The project after its last good run, which every case starts from. */
export interface Healthy {
  state: State;
  /** Each model's `sql` is the query for its whole table. */
  build: Build;
  code: Code;
  inputs: Input[];
  /** A full refresh may give other tables than a scheduled run does. */
  hasIncremental: boolean;
  /** How the copy differs from production, and what no case can use. */
  notes: string[];
}

export async function buildHealthy(copy: Copy, { kind, spec }: Original, folder: string): Promise<Healthy> {
  const notes = await copy.copyProduction();
  let build = await copy.build();
  const [failure] = build.failures;
  if (failure)
    throw new UsageError(
      `A drill needs a project that builds, and this one fails on a copy of its warehouse: ${clip(failure.replaceAll(`${copy.checkout.root}/`, ''), 1000)}\nFix that first; \`midwatch fix\` may help. The copy can reach no network, and no file outside the repository.${notes.map((note) => `\n${note}`).join('')}`,
    );
  const { tables } = build;
  if (!tables.some(isModel))
    throw new UsageError(`${spec.pipeline.id} builds no table, so there is nothing to drill.`);

  const columns = new Map<string, Column[]>();
  const { found, syntax } = await copy.warehouse.connect(async (connection) => {
    for (const { id, relation } of tables) columns.set(id, (await readColumns(connection, relation)) ?? []);
    return { found: await findInputs(connection, build), syntax: connection.syntax };
  });
  const refused = await copy.warehouse.makePlain(found);
  for (const { table } of refused)
    notes.push(
      `${table.name} gets no faults and no new rows, because its copy cannot be made a plain table.`,
    );
  const inputs = found.filter((input) => !refused.includes(input));
  let state = await copy.save(join(folder, 'last-good'));
  if (await copy.warehouse.dropPrimaryKeys?.(inputs.map(({ relation }) => relation))) {
    const withoutKeys = await copy.save(join(folder, 'last-good-without-keys'));
    if ((await copy.build()).failures.length === 0) state = withoutKeys;
    else notes.push("The project's SQL needs the primary keys of its sources, so no fault breaks those.");
    await copy.restore(state);
  }

  const hasIncremental = kind === 'dbt' && tables.some((table) => table.kind === 'incremental');
  if (hasIncremental) build = await copy.build({ fullRefresh: true });
  const files = await copy.checkout.readCode();
  const columnsOf = (id: string): Column[] => {
    const table = tables.find((other) => other.id === id);
    return table?.kind === 'ephemeral' ? table.parents.flatMap(columnsOf) : (columns.get(id) ?? []);
  };
  const toModel = (table: Table) => {
    const { id, name, file = '', parents } = table;
    if (!isModel(table) || !/\.sql$/i.test(file) || !files.has(file)) return [];
    const readers = findReaders(build, table).map((reader) => reader.name);
    return {
      name,
      file,
      materialization: table.kind,
      columns: columns.get(id) ?? [],
      inputColumns: parents.flatMap(columnsOf),
      readers,
    };
  };
  const code = {
    kind,
    path: spec.pipeline.path,
    files,
    models: tables.flatMap(toModel),
    dayOfWeek: syntax.dayOfWeek,
  };
  return { state, build, code, inputs, hasIncremental, notes };
}
