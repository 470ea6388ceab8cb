// A private copy of production. Each has a throw-away server of its own, since each needs production's database name.
import { createWriteStream } from 'node:fs';
import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import copyStreams from 'pg-copy-streams';
import type { DbtAdapter } from '../../../../agent-image/pipelines/dbt/worker.js';
import { ADMIN_DATABASE } from '../../../../agent-image/warehouses/postgres/set-up-server.js';
import { catchSqlError } from '../../../../agent-image/sandbox/warehouse.js';
import { ansiName, ansiQuote, type Relation, sameRelation } from '../../../../agent-image/sql/names.js';
import { postgresDialect } from '../../../../agent-image/warehouses/postgres/dialect.js';
import { runQuery, runScript, toSqlError } from '../../../../agent-image/warehouses/postgres/statements.js';
import type { Binaries } from '../../../../lib/warehouses/postgres/binaries.js';
import { type Client, connect } from '../../../../lib/warehouses/postgres/connection.js';
import { type Login, URL_VARIABLE } from '../../../../lib/warehouses/postgres/location.js';
import { type Server, startServer } from '../../../../lib/warehouses/postgres/server.js';
import { escapePattern } from '../../data/columns.js';
import type { Connection, WarehouseCopy } from '../warehouse.js';
import { copyProduction } from './copy-production.js';
import { copyRows } from './copy-rows.js';
import { Dumps } from './dumps.js';
import { EMPTY_DATABASE, type Environment, setUpServer } from './environment.js';
import { withRowIds } from './row-ids.js';
import { localName, syntax, toRegclass } from './syntax.js';
import { withClient } from './with-client.js';

interface Production {
  login: Login;
  environment: Environment;
  binaries: Binaries;
}

/** dbt hides such a variable from models and logs. */
const PASSWORD_VARIABLE = 'DBT_ENV_SECRET_MIDWATCH_PASSWORD';

const dumpOf = (state: string) => join(state, 'database.dump');

export class ServerCopy implements WarehouseCopy {
  readonly dialect = postgresDialect;
  readonly isTemporary = true;
  private readonly dumps: Dumps;
  /** The database that each state's dump was loaded into. Copying that is much faster. */
  private readonly loaded = new Map<string, string>();
  private loads = 0;

  private constructor(
    private readonly production: Production,
    private readonly server: Server,
    private readonly admin: Client,
    /** The project's. */
    private readonly login: Server['admin'],
    private readonly notes: string[],
    private readonly signal: AbortSignal,
  ) {
    this.dumps = new Dumps(production.binaries, signal);
  }

  static async open(production: Production, signal: AbortSignal): Promise<ServerCopy> {
    const server = await startServer(production.binaries);
    signal.addEventListener('abort', () => void server.stop());
    try {
      signal.throwIfAborted();
      const admin = await connect({ ...server.admin, database: ADMIN_DATABASE });
      const { login, notes } = await setUpServer(
        server,
        admin,
        production.binaries.major,
        production.environment,
      );
      return new ServerCopy(production, server, admin, login, notes, signal);
    } catch (error) {
      await server.stop();
      throw error;
    }
  }

  get home() {
    const { database, path } = this.production.environment;
    return { database, schema: path[0] ?? 'public' };
  }

  get location(): string {
    return this.toUrl('');
  }

  get variables() {
    return { [URL_VARIABLE]: `${this.toUrl(`:${this.login.password}`)}?sslmode=disable` };
  }

  async copyProduction(readProject: () => Promise<string>): Promise<string[]> {
    const { login, dumps, signal, production } = this;
    await this.createDatabase(login.database, EMPTY_DATABASE);
    const notes = await copyProduction({
      from: production.login,
      to: login,
      dumps,
      signal,
      project: await readProject(),
      searchPath: production.environment.path,
      file: join(this.server.folder, 'production.dump'),
    });
    await this.analyze(login.database);
    return [...this.notes, ...notes];
  }

  async save(state: string): Promise<void> {
    const outdated = this.loaded.get(state);
    if (outdated) await this.dropDatabase(outdated);
    this.loaded.delete(state);
    await mkdir(state, { recursive: true });
    await this.dumps.write(this.login, dumpOf(state), ['--enable-row-security']);
  }

  async restore(state: string): Promise<void> {
    await this.createDatabase(this.login.database, await this.loadState(state));
  }

  async restoreTable(relation: Relation, state: string): Promise<void> {
    await this.withClient(
      (saved) => this.withClient((own) => copyRows(saved, own, localName(relation))),
      await this.loadState(state),
    );
  }

  async readStoredNames() {
    const { rows } = await this.withClient((client) =>
      client.query<Relation>(
        `select current_database() as database, nspname as schema, relname as name
        from pg_class join pg_namespace as n on n.oid = relnamespace where relkind in ('r', 'p', 'v', 'm')`,
      ),
    );
    return (relation: Relation) => {
      const matches = rows.filter((row) => sameRelation(row, relation));
      return matches.find((row) => localName(row) === localName(relation)) ?? matches[0] ?? relation;
    };
  }

  connect<T>(use: (connection: Connection) => Promise<T>): Promise<T> {
    return this.withClient((client) => use(toConnection(client)));
  }

  async connectBeside<T>(state: string, use: (own: Connection, saved: Connection) => Promise<T>): Promise<T> {
    // The saved database has another name, and a query may name only its own.
    const prefix = new RegExp(
      `${escapePattern(ansiQuote(this.login.database))}\\.(?="(?:[^"]|"")+"\\.")`,
      'g',
    );
    return this.withClient(
      (client) => {
        const saved = toConnection(client);
        return this.connect((own) =>
          use(own, { ...saved, query: (sql, limits) => saved.query(sql.replace(prefix, ''), limits) }),
        );
      },
      await this.loadState(state),
    );
  }

  load(scripts: string[], tables: Relation[]): Promise<void> {
    return this.withClient(async (client) => {
      await client.query('set datestyle = iso');
      await withRowIds(client, tables, () => runScript(client, scripts.join(';\n')));
    });
  }

  writeCsv(relation: Relation, file: string): Promise<void> {
    return this.withClient(async (client) => {
      const name = ansiName(relation);
      const { columns } = await runQuery(client, `select * from ${name} limit 0`);
      // COPY alone writes a boolean as `t`, which dbt reads as text.
      const list = columns.map((column) => `${ansiQuote(column.name)}::text`).join();
      await client.query('set datestyle = iso');
      await pipeline(
        client.query(copyStreams.to(`copy (select ${list} from ${name}) to stdout (format csv, header)`)),
        createWriteStream(file),
      );
    });
  }

  async makePlain<T extends { relation: Relation }>(tables: T[]): Promise<T[]> {
    const refused: T[] = [];
    for (const table of tables) {
      const { relation } = table;
      const replace = syntax.replaceTable(relation, `select * from ${ansiName(relation)}`);
      const work = (client: Client) =>
        runScript(client, `begin; ${replace}`)
          .then(() => withRowIds(client, [relation], async () => {}))
          .then(() => client.query('commit'));
      if (await catchSqlError(this.withClient(work))) refused.push(table);
    }
    return refused;
  }

  dropPrimaryKeys(tables: Relation[]): Promise<boolean> {
    return this.withClient(async (client) => {
      const { rows } = await client.query<{ sql: string }>(
        `select format('alter table %s drop constraint %I cascade', conrelid::regclass, conname) as sql
        from pg_constraint where contype = 'p' and conrelid = any(array[${tables.map(toRegclass).join()}]::regclass[])
        union all select format('alter table %s alter %I drop not null', attrelid::regclass, attname)
        from pg_attribute where attnotnull and attnum > 0 and attrelid = any(array[${tables.map(toRegclass).join()}]::regclass[])`,
      );
      for (const { sql } of rows) await client.query(sql);
      return rows.length > 0;
    });
  }

  /** The password comes from the variable. */
  target() {
    const { host, port, user, database, sslmode } = this.login;
    return { type: 'postgres', host, port, user, password: '', dbname: database, sslmode };
  }

  adapter(): DbtAdapter {
    return {
      dialect: this.dialect,
      output: { ...this.target(), threads: 1, password: `{{ env_var('${PASSWORD_VARIABLE}') }}` },
      secrets: { [PASSWORD_VARIABLE]: this.login.password },
      handOver: async () => {},
      tidy: String,
    };
  }

  close(): Promise<void> {
    return this.server.stop();
  }

  private toUrl(password: string): string {
    const { user, host, port, database } = this.login;
    return `postgres://${encodeURIComponent(user)}${password}@${host}:${port}/${encodeURIComponent(database)}`;
  }

  private withClient<T>(use: (client: Client) => Promise<T>, database = this.login.database): Promise<T> {
    return withClient({ ...this.login, database }, this.signal, (client) =>
      use(client).catch((error: unknown) => Promise.reject(toSqlError(error))),
    );
  }

  private async loadState(state: string): Promise<string> {
    const known = this.loaded.get(state);
    if (known) return known;
    const database = `midwatch_state_${++this.loads}`;
    await this.createDatabase(database, EMPTY_DATABASE);
    await this.dumps.restore({ ...this.login, database }, dumpOf(state));
    await this.analyze(database);
    this.loaded.set(state, database);
    return database;
  }

  /** The project's tables alone: the catalog's would take longer than they do. */
  private analyze(database: string): Promise<unknown> {
    return this.withClient(async (client) => {
      const { rows } = await client.query<{ name: string }>(
        'select relid::regclass as name from pg_stat_user_tables',
      );
      if (rows.length > 0) await client.query(`analyze ${rows.map(({ name }) => name).join()}`);
    }, database);
  }

  private async createDatabase(name: string, template: string): Promise<void> {
    await this.dropDatabase(name);
    await this.admin.query(
      `create database ${ansiQuote(name)} template ${template} owner ${ansiQuote(this.login.user)} strategy file_copy`,
    );
  }

  private async dropDatabase(name: string): Promise<void> {
    await this.admin.query(`drop database if exists ${ansiQuote(name)} with (force)`);
  }
}

function toConnection(client: Client): Connection {
  return {
    syntax,
    run: (script) => runScript(client, script),
    query: (sql, limits) => runQuery(client, sql, limits),
  };
}
