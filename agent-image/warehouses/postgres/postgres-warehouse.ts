import { inTurns } from '../../../lib/util/turns.js';
import type { Client } from '../../../lib/warehouses/postgres/connection.js';
import { replaceReads } from '../../pipelines/inline.js';
import type { Dialect } from '../../sandbox/dialect.js';
import type { ObjectListing, WarehouseObject } from '../../sandbox/objects.js';
import {
  type BlindSpot,
  findTable,
  type KeptSide,
  type QueryLimits,
  type QueryResult,
  type Side,
  SqlError,
  type Table,
  type Warehouse,
} from '../../sandbox/warehouse.js';
import { ansiName, type Relation, sameName, sameRelation } from '../../sql/names.js';
import { readStatements } from '../../sql/statements/index.js';
import { listEnums, listTables, localName } from './catalog-sql.js';
import type { Copier } from './copy/copier.js';
import type { Mention, MentionFinder, Use } from './copy/mentions.js';
import { databaseName, type Databases } from './databases.js';
import { createDialect, QUERY_SETUP } from './dialect.js';
import type { Limits } from './limits.js';
import { listObjects } from './objects.js';
import { importTable, type SideTable, toSideTable } from './side-tables.js';
import { runQuery, runScript, toSqlError } from './statements.js';

export interface Parts {
  home: Warehouse['home'];
  /** Production's, whether or not they have been copied. */
  tables: Table[];
  enums: Map<string, string[]>;
  databases: Databases;
  copier: Copier;
  finder: MentionFinder;
  limits: Limits;
  close(): Promise<void>;
}

/** A throw-away server. It copies each object from production when a statement first names it. */
export class PostgresWarehouse implements Warehouse {
  readonly dialect: Dialect;
  readonly home;
  private readonly sideTables = new Map<string, SideTable>();
  /** The side tables that each session for queries holds. */
  private readonly imported = new WeakMap<Client, Set<SideTable>>();
  /** The tables of every side that has been listed, for the letter case of their names. */
  private readonly known: Table[];
  /** A statement has run since the writes were counted. */
  private isUncounted = false;
  private readonly inTurn = inTurns();

  constructor(private readonly parts: Parts) {
    this.home = parts.home;
    this.dialect = createDialect(parts.enums);
    this.known = [...parts.tables];
  }

  sqlName(side: Side, relation: Relation): string {
    const stored = this.asStored(relation);
    if (side === 'sandbox') return ansiName(stored);
    const table = toSideTable(side, stored);
    if (!this.sideTables.has(table.name)) this.sideTables.set(table.name, table);
    return table.name;
  }

  tables(side: Side): Promise<Table[]> {
    const { databases, tables, enums } = this.parts;
    return this.whenCounted(async () => {
      if (!databases.has(side)) return [];
      const written = databases.written(side);
      if (written.size === 0) return [...tables];
      const own = await this.readCatalog(side, async (client) => {
        for (const [type, labels] of await listEnums(client)) enums.set(type, labels);
        return listTables(client, this.home.database);
      });
      const changed = own.filter((table) => written.has(localName(table)));
      this.known.push(...changed.filter((table) => this.findExact(table) === undefined));
      return [...tables.filter((table) => !written.has(localName(table))), ...changed];
    });
  }

  /** Only the objects that the run has needed are listed, on every side alike. */
  objects(side: Side): Promise<ObjectListing> {
    return this.whenCounted(async () => ({ objects: await this.listObjects(side), unlisted: [] }));
  }

  constraints(side: Side, tables: Relation[]): Promise<WarehouseObject[]> {
    return this.whenCounted(async () => {
      await this.fetch(this.toMentions(tables, 'definition'));
      const objects = await this.listObjects(side);
      return objects.filter(
        (each) => each.kind === 'constraint' && tables.some((table) => sameRelation(table, each)),
      );
    });
  }

  wasWritten(side: Side, relation: Relation): boolean {
    if (side === 'sandbox' && this.isUncounted) return true;
    return this.parts.databases.written(side).has(localName(this.asStored(relation)));
  }

  query(sql: string, limits?: QueryLimits): Promise<QueryResult> {
    return this.whenCounted(async () => {
      const { text, client } = await this.prepareQuery(this.withSideNames(sql), true);
      return runQuery(client, text, limits);
    });
  }

  run(script: string, { seesCopies = false } = {}): Promise<void> {
    return this.exclusive(async () => {
      if (seesCopies) await this.countWrites();
      const { text, client } = seesCopies
        ? await this.prepareQuery(script, false)
        : { text: script, client: await this.parts.databases.session('sandbox', 'build') };
      await this.noteStatement(text);
      await runScript(client, text);
      if (seesCopies) await client.query('select pg_catalog.pg_stat_force_next_flush()');
    });
  }

  /** Copies what a statement needs, before another program runs it in the sandbox. */
  prepare(sql: string): Promise<void> {
    return this.exclusive(() => this.noteStatement(sql));
  }

  /** Call it after a build, so that `wasWritten` is exact. */
  settle(): Promise<void> {
    return this.whenCounted(async () => {});
  }

  reset(from: Side = 'production'): Promise<void> {
    return this.exclusive(async () => {
      await this.parts.databases.copy(from, 'sandbox');
      this.isUncounted = false;
    });
  }

  keep(side: KeptSide): Promise<void> {
    return this.whenCounted(() => this.parts.databases.copy('sandbox', side));
  }

  /** For midwatch's own queries on a side's catalog. */
  inspect<T>(side: Side, read: (client: Client) => Promise<T>): Promise<T> {
    return this.whenCounted(() => this.readCatalog(side, read));
  }

  async listViewInputs(view: Relation): Promise<Relation[]> {
    const inputs = this.parts.copier.inventory.listViewInputs(this.asStored(view));
    return inputs.map(({ schema, name }) => ({ database: this.home.database, schema, name }));
  }

  blindSpots(): BlindSpot[] {
    return this.parts.copier.blindSpots();
  }

  differences(error: string): string[] {
    return this.parts.limits.differences(error);
  }

  findLimit(error: string): string | undefined {
    return this.parts.limits.explain(error);
  }

  close(): Promise<void> {
    return this.parts.close();
  }

  private exclusive<T>(work: () => Promise<T>): Promise<T> {
    return this.inTurn(() => work().catch((error: unknown) => Promise.reject(toSqlError(error))));
  }

  private whenCounted<T>(work: () => Promise<T>): Promise<T> {
    return this.exclusive(() => this.countWrites().then(work));
  }

  private async countWrites(): Promise<void> {
    if (this.isUncounted) await this.parts.databases.countWrites();
    this.isUncounted = false;
  }

  private async noteStatement(sql: string): Promise<void> {
    const mentions = this.parts.finder.find(sql);
    await this.fetch(mentions);
    this.isUncounted = true;
    // The counters miss a write of no rows.
    for (const { object, use } of mentions)
      if (use === 'write' && object.kind === 'table')
        this.parts.databases.written('sandbox').add(localName(object));
  }

  private fetch(mentions: Mention[]): Promise<void> {
    const { copier, databases } = this.parts;
    return copier.fetch(mentions, () => databases.catchUp('sandbox'));
  }

  /** An agent names production's table as `midwatch_production.schema.table`, without asking `sqlName`. */
  private withSideNames(sql: string): string {
    const production = databaseName('production');
    if (!new RegExp(`${production}"?\\.(?!"[^"]*"(?!\\.))`, 'i').test(sql)) return sql;
    const find = ([database = '', schema = '', name]: string[]) =>
      name && sameName(database, production)
        ? this.sqlName('production', { ...this.home, schema, name })
        : undefined;
    return replaceReads(sql, find, 'postgresql');
  }

  /** Chooses the database for SQL that may name other sides, and gives it their tables. */
  private async prepareQuery(sql: string, isReadOnly: boolean): Promise<{ text: string; client: Client }> {
    const { databases, finder } = this.parts;
    const named = sql.includes('midwatch_')
      ? [...this.sideTables.values()].filter(({ name }) => sql.includes(name))
      : [];
    const absent = named.find(({ side }) => !databases.has(side));
    if (absent) throw new SqlError(`relation ${absent.name} does not exist`);
    await this.fetch([
      ...finder.find(sql),
      ...this.toMentions(
        named.map(({ relation }) => relation),
        'read',
      ),
    ]);

    const foreign = named.filter((table) => !isReadOnly || !this.isSameInSandbox(table));
    const side =
      isReadOnly && foreign[0] && readsOnly(sql, named, foreign[0].side) ? foreign[0].side : 'sandbox';
    const client = await this.querySession(side);
    const copies = side === 'sandbox' ? foreign : [];
    const held = this.imported.get(client);
    for (const table of copies.filter((each) => !held?.has(each))) {
      await importTable(await this.querySession(table.side), client, table);
      held?.add(table);
    }
    const rename = (text: string, table: SideTable) =>
      text.replaceAll(table.name, () => (copies.includes(table) ? table.copy : localName(table.relation)));
    return { text: named.reduce(rename, sql), client };
  }

  /** A view may read a table or call a function that differs. */
  private isSameInSandbox({ side, relation }: SideTable): boolean {
    const { databases, tables } = this.parts;
    const sides = [side, 'sandbox' as const].map((each) => databases.written(each));
    return (
      findTable(tables, relation)?.isView === false &&
      !sides.some((written) => written.has(localName(relation)))
    );
  }

  private async querySession(side: Side): Promise<Client> {
    await this.parts.databases.catchUp(side);
    const client = await this.parts.databases.session(side, 'query');
    if (!this.imported.has(client)) await client.query(QUERY_SETUP);
    this.imported.set(client, this.imported.get(client) ?? new Set());
    return client;
  }

  private async listObjects(side: Side): Promise<WarehouseObject[]> {
    if (!this.parts.databases.has(side)) return [];
    await this.parts.databases.catchUp(side);
    return this.readCatalog(side, (client) => listObjects(client, this.home.database));
  }

  private async readCatalog<T>(side: Side, read: (client: Client) => Promise<T>): Promise<T> {
    const client = await this.parts.databases.session(side, 'load');
    await client.query('begin; set local search_path = pg_catalog');
    return read(client).finally(() => client.query('rollback'));
  }

  private toMentions(relations: Relation[], use: Use): Mention[] {
    const objects = relations.flatMap(
      (each) => this.parts.copier.inventory.findRelation(this.asStored(each)) ?? [],
    );
    return objects.map((object) => ({ object, use }));
  }

  /** Callers do not keep the letter case of a name, and two tables may differ only in that. */
  private asStored(relation: Relation): Relation {
    const { database, schema, name } =
      this.findExact(relation) ?? findTable(this.known, relation) ?? relation;
    return { database, schema, name };
  }

  private findExact(relation: Relation): Table | undefined {
    return this.known.find(({ schema, name }) => name === relation.name && schema === relation.schema);
  }
}

/** Whether every table that the query reads is of this side, so that it can run in that side's own database. */
function readsOnly(sql: string, named: SideTable[], side: Side): boolean {
  if (named.some((table) => table.side !== side)) return false;
  const names = new Set(named.map(({ name }) => name));
  return readStatements(sql, 'postgresql').every(({ reads }) =>
    reads.every(({ start, end }) => names.has(sql.slice(start, end))),
  );
}
