import { ansiName, type Relation } from '../../sql/names.js';
import { findTable, type Side, type Table, type Warehouse } from '../../sandbox/warehouse.js';
import { digest, type RollbackDialect, sameColumns } from '../../proof/rollback-sql.js';

/** So that each script fits in a pull request's description. */
const TABLES_PER_SCRIPT = 8;

/** One relation, as production has it and as the change leaves it. At least one of the two is a stored table. */
export interface Rewrite {
  was?: Table;
  now: Table;
}

/** The scripts that save production's tables in `schema`, and put them back. */
export class Restore {
  constructor(
    private readonly sql: RollbackDialect,
    private readonly rewrites: Rewrite[],
    private readonly schema: string,
  ) {}

  snapshotScripts(): string[] {
    return this.scripts(({ was }) =>
      isStored(was)
        ? [this.sql.schemaFor(this.snapshotOf(was)), this.sql.snapshot(was, this.snapshotOf(was))]
        : [],
    );
  }

  restoreScripts(): string[] {
    return this.scripts(({ was, now }) =>
      isStored(was) ? this.sql.replace(now, was, ansiName(this.snapshotOf(was))) : [this.sql.drop(now)],
    );
  }

  /** Whether these very scripts bring production's rows back. The sandbox ends as it began, with the candidate. */
  async rehearse(warehouse: Warehouse): Promise<boolean> {
    await warehouse.keep('candidate');
    try {
      await warehouse.reset();
      for (const script of this.snapshotScripts()) await warehouse.run(script);
      await warehouse.run(this.deployment(warehouse), { seesCopies: true });
      for (const script of this.restoreScripts()) await warehouse.run(script);
      return await isRestored(warehouse, this.rewrites);
    } finally {
      await warehouse.reset('candidate');
    }
  }

  /** Stands in for the first run of the change, with the rows that the sandbox has already built. */
  private deployment(warehouse: Warehouse): string {
    return this.scripts(({ was, now }) => {
      if (was && now.isView) return [this.sql.drop(was), `create view ${ansiName(now)} as select 1 as id`];
      return [this.sql.schemaFor(now), ...this.sql.replace(was, now, warehouse.nameOf('candidate', now))];
    }).join('\n');
  }

  private snapshotOf({ database, schema, name }: Relation): Relation {
    return { database, schema: this.schema, name: `${schema}__${name}` };
  }

  private scripts(statementsOf: (rewrite: Rewrite) => string[]): string[] {
    const batches: Rewrite[][] = [];
    for (const rewrite of this.rewrites) {
      const batch = batches.findLast(([first]) => first?.now.database === rewrite.now.database);
      if (batch && batch.length < TABLES_PER_SCRIPT) batch.push(rewrite);
      else batches.push([rewrite]);
    }
    return batches
      .map((batch) => batch.flatMap(statementsOf))
      .filter((statements) => statements.length > 0)
      .map((statements) => this.sql.script(statements));
  }
}

export function isStored(table: Table | undefined): table is Table & { isView: false } {
  return table?.isView === false;
}

/** Whether the sandbox holds production's rows again, and nothing that the change created. */
export async function isRestored(warehouse: Warehouse, rewrites: Rewrite[]): Promise<boolean> {
  const tables = await warehouse.tables('sandbox');
  for (const { was, now } of rewrites) {
    const restored = findTable(tables, now);
    if (!isStored(was)) {
      if (restored) return false;
      continue;
    }
    const digestOf = async (side: Side) =>
      String((await warehouse.query(digest(was, warehouse.nameOf(side, was)))).rows);
    if (!restored || !sameColumns(restored, was)) return false;
    if ((await digestOf('sandbox')) !== (await digestOf('production'))) return false;
  }
  return true;
}
