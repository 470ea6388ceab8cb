import { count } from '../../../../lib/util/text.js';
import { accessSchema } from '../../../../lib/warehouses/snowflake/access.js';
import type { Session } from '../../../../lib/warehouses/snowflake/session.js';
import {
  findDbtNodeId,
  listBuiltRelations,
  type ObservedQuery,
  type OutsideCatalog,
  type OutsideReader,
  type OutsideTableRead,
  type Readers,
} from '../../../catalogs/outside-catalog.js';
import type { Job } from '../../../job.js';
import type { Node } from '../../../pipelines/graph.js';
import { ansiName, type Relation } from '../../../sql/names.js';
import {
  type AccessRecord,
  AccountUsage,
  type HistoryQuery,
  MAX_ROWS,
  objectKey,
  TRUNCATED,
  type UsageResult,
  WINDOW_DAYS,
} from './account-usage.js';
import { parseSelect } from './observed.js';

const MAX_TABLES = 500;
const MAX_DEPTH = 5;
/** dbt's staging tables, and the clones of a rollback. */
const HELPER_SUFFIX = /(__DBT_(TMP|BACKUP)|_MIDWATCH_(BACKUP|COPY)_)\w*$/;

/** Finds outside readers in Snowflake's history views. */
export function snowflakeCatalog(session: Session, { spec, signal }: Job): OutsideCatalog {
  const usage = new AccountUsage(session, signal);
  const { sandbox_database } = accessSchema.parse(spec.pipeline.snowflake ?? {});
  // The views are slow, and a run's candidates mostly reach the same tables.
  const answers = new Map<string, Promise<Readers>>();
  return {
    async findReaders(tables, project) {
      if (tables.length === 0) return { readers: [], unknown: [] };
      const key = JSON.stringify([...new Set(tables.map(objectKey))].toSorted());
      const answer = answers.get(key) ?? new ReaderSearch(usage, tables, project).run(sandbox_database);
      answers.set(key, answer);
      return answer;
    },
  };
}

/** One search for the readers of some tables. */
class ReaderSearch {
  private readonly tables: Map<string, Relation>;
  private readonly own: Set<string>;
  /** The outside views and dynamic tables, each with the tables that it reads, directly or not. */
  private readonly dependents = new Map<string, Set<Relation>>();
  private readonly readers = new Map<string, OutsideReader>();
  /** By parameterized hash and schema. */
  private readonly queries = new Map<string, ObservedQuery>();
  private readonly unreplayable = new Set<string>();
  private readonly unknown = new Set<string>();

  constructor(
    private readonly usage: AccountUsage,
    tables: Relation[],
    private readonly project: Node[],
  ) {
    this.tables = new Map(tables.map((table) => [objectKey(table), table]));
    this.own = new Set(listBuiltRelations(project).map(objectKey));
  }

  async run(sandboxDatabase: string): Promise<Readers> {
    await this.followDependencies(sandboxDatabase);
    const keys = this.capKeys([...this.tables.keys(), ...this.dependents.keys()]);
    const accesses = await this.usage.queryAccesses(keys);
    const needs = 'Enterprise Edition and the database role SNOWFLAKE.GOVERNANCE_VIEWER';
    const what = 'The columns that outside queries read, and the tables filled from these';
    for (const access of this.takeRows(accesses, what, 'ACCESS_HISTORY', needs)) this.addAccess(access);
    if (accesses.problem) await this.searchTexts(keys);
    if (this.unreplayable.size > 0) {
      this.unknown.add(
        `A replay of ${count(this.unreplayable.size, 'observed query', 'observed queries')}: too long, not one plain SELECT, or using bind values or a function.`,
      );
    }
    this.unknown.add(
      `Readers in other accounts, and those whose queries are over ${WINDOW_DAYS} days or under 3 hours old.`,
    );
    return { readers: [...this.readers.values()], unknown: [...this.unknown] };
  }

  private async followDependencies(sandboxDatabase: string): Promise<void> {
    let keys = [...this.tables.keys()];
    for (let depth = 0; depth < MAX_DEPTH && keys.length > 0; depth++) {
      const answer = await this.usage.queryDependencies(this.capKeys(keys), sandboxDatabase);
      const needs = 'the database role SNOWFLAKE.OBJECT_VIEWER';
      const grown = new Set<string>();
      for (const row of this.takeRows(answer, 'Views outside the project', 'OBJECT_DEPENDENCIES', needs)) {
        const { referencing_database: database, referencing_schema: schema } = row;
        const name = row.referencing_object_name;
        const key = objectKey({ database, schema, name });
        if (this.isOwn(key)) continue;
        const kind = row.referencing_object_domain.toLowerCase();
        const reader = this.ensureReader([database, schema, name].join('.'), kind);
        const tables = this.dependents.get(key) ?? new Set();
        this.dependents.set(key, tables);
        for (const table of this.baseTables(row.referenced).filter((each) => !tables.has(each))) {
          tables.add(table);
          grown.add(key);
          reader.reads.push({ table });
        }
        // Selecting all of it shows whether its definition still works.
        reader.isWhollyKnown = kind === 'view';
        const sql = `select * from ${ansiName({ database, schema, name })}`;
        if (reader.isWhollyKnown) reader.queries = [{ id: `all of ${reader.name}`, sql }];
      }
      keys = [...grown];
    }
    if (keys.length > 0) this.unknown.add(`Outside views more than ${MAX_DEPTH} steps from the change.`);
  }

  private addAccess(access: AccessRecord): void {
    const { direct, base, modified } = access;
    // OBJECT_DEPENDENCIES has already named the dynamic table.
    if (this.isProjectQuery(access) || access.query_type?.startsWith('REFRESH_DYNAMIC')) return;
    const targets = modified.filter(({ objectName }) => !this.isOwn(objectKey(objectName)));
    if (modified.length > 0 && targets.length === 0) return;
    if ([...direct, ...base].some(({ objectName }) => objectName === TRUNCATED))
      this.unknown.add('Queries so large that Snowflake truncated their record in ACCESS_HISTORY.');

    const toReads = (objects: AccessRecord['direct']) =>
      objects.flatMap(({ objectName, columns }): OutsideTableRead[] => {
        const table = this.tables.get(objectKey(objectName));
        const names = columns?.map(({ columnName }) => columnName);
        return table ? [{ table, columns: names?.includes(TRUNCATED) ? undefined : names }] : [];
      });
    // The project's own views are measured, so only an outside view is resolved to its base tables.
    const views = direct.filter(
      ({ objectName, objectDomain }) => !/^table$/i.test(objectDomain) && !this.isOwn(objectKey(objectName)),
    );
    const beneath = views.length > 0 ? toReads(base) : [];
    const unlisted = direct
      .flatMap(({ objectName }) => [...(this.dependents.get(objectKey(objectName)) ?? [])])
      .filter((table) => !beneath.some((read) => read.table === table));
    const indirect = [...beneath, ...unlisted.map((table) => ({ table }))];
    const reads = [...toReads(direct), ...indirect.map((read) => ({ ...read, isIndirect: true }))];
    const filled = targets.filter(({ objectDomain }) => /table$/i.test(objectDomain));
    for (const { objectName } of filled) this.add(access, reads, objectName, 'table');
    // A function can call out of Snowflake, or write.
    const calls = [...direct, ...base].some(({ objectDomain }) => /function|procedure/i.test(objectDomain));
    if (filled.length === 0) this.addUser(access, reads, calls ? undefined : parseSelect(access)?.sql);
  }

  private async searchTexts(keys: string[]): Promise<void> {
    const names = new Set(keys.map((key) => key.split('.').at(-1) ?? key));
    const answer = await this.usage.querySelects([...names]);
    const needs = 'the database role SNOWFLAKE.GOVERNANCE_VIEWER';
    for (const query of this.takeRows(answer, 'Queries from outside the project', 'QUERY_HISTORY', needs)) {
      if (this.isProjectQuery(query)) continue;
      const select = parseSelect(query);
      if (!select) this.unreplayable.add(query.shape ?? query.query_id);
      const reads = (select?.tables ?? [])
        .flatMap((each) => this.baseTables(objectKey(each)))
        .map((table) => ({ table }));
      this.addUser(query, reads, select?.sql);
    }
  }

  private addUser(query: HistoryQuery, reads: OutsideTableRead[], sql: string | undefined): void {
    const reader = this.add(query, reads, query.user_name ?? 'unknown', 'user');
    if (!reader) return;
    if (!sql) return void this.unreplayable.add(query.shape ?? query.query_id);
    const key = JSON.stringify([query.shape ?? query.query_id, query.database_name, query.schema_name]);
    const observed = this.queries.get(key) ?? { id: query.query_id, sql };
    this.queries.set(key, observed);
    reader.queries.push(observed);
  }

  private add({ role_name }: HistoryQuery, reads: OutsideTableRead[], name: string, kind: string) {
    if (reads.length === 0) return undefined;
    const reader = this.ensureReader(name, kind);
    reader.reads.push(...reads);
    if (role_name) reader.owners = [...new Set([...reader.owners, `role ${role_name}`])];
    return reader;
  }

  private ensureReader(name: string, kind: string): OutsideReader {
    const reader = this.readers.get(`${kind} ${name}`) ?? { name, kind, owners: [], reads: [], queries: [] };
    this.readers.set(`${kind} ${name}`, reader);
    return reader;
  }

  private baseTables(key: string): Relation[] {
    const table = this.tables.get(key);
    return table ? [table] : [...(this.dependents.get(key) ?? [])];
  }

  private isOwn(key: string): boolean {
    return this.own.has(key) || this.own.has(key.replace(HELPER_SUFFIX, ''));
  }

  private isProjectQuery(query: HistoryQuery): boolean {
    const node = findDbtNodeId(query.query_text);
    return this.project.some(({ id }) => id === node);
  }

  private capKeys(keys: string[]): string[] {
    if (keys.length > MAX_TABLES)
      this.unknown.add(`Outside readers beyond the first ${MAX_TABLES} tables and views.`);
    return keys.slice(0, MAX_TABLES);
  }

  private takeRows<T>(result: UsageResult<T>, what: string, view: string, needs: string): T[] {
    const { rows, isTruncated, problem } = result;
    if (problem) this.unknown.add(`${what}: ${view} is unavailable (${problem}). It needs ${needs}.`);
    if (isTruncated)
      this.unknown.add(`Further outside readers: only ${count(MAX_ROWS, 'row')} of ${view} are read.`);
    return rows;
  }
}
