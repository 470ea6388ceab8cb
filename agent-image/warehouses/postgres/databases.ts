// Each side is a database of the throw-away server, so it has its own views, functions and types too.
import { type Client, connect } from '../../../lib/warehouses/postgres/connection.js';
import type { Server } from '../../../lib/warehouses/postgres/server.js';
import type { Side } from '../../sandbox/warehouse.js';
import { ansiQuote, literal } from '../../sql/names.js';
import { applyStep, type Target } from './copy/apply-steps.js';
import type { CopyStep } from './copy/copier.js';
import { localName } from './catalog-sql.js';
import type { ServerSetup } from './set-up-server.js';
import { listWritten } from './writes.js';

/** `build` runs scripts and `query` runs queries, both as the project's role. Only `query` holds the other sides' tables. */
export type Purpose = 'build' | 'query' | 'load';

interface Database {
  /** How many of the copier's steps it has. */
  applied: number;
  /** By `localName`. */
  written: Set<string>;
  sessions: Partial<Record<Purpose, Client>>;
}

export const databaseName = (side: Exclude<Side, 'sandbox'>) => `midwatch_${side}`;

export class Databases {
  private readonly sides = new Map<Side, Database>([
    ['production', { applied: 0, written: new Set(), sessions: {} }],
  ]);

  constructor(
    private readonly server: Server,
    private readonly admin: Client,
    private readonly setup: ServerSetup,
    /** Production's name for it, which the sandbox has too. */
    private readonly name: string,
    private readonly steps: CopyStep[],
    private readonly onFailure: Target['onFailure'],
  ) {}

  has(side: Side): boolean {
    return this.sides.has(side);
  }

  written(side: Side): Set<string> {
    return this.sides.get(side)?.written ?? new Set();
  }

  async session(side: Side, purpose: Purpose): Promise<Client> {
    const { sessions } = this.get(side);
    if (sessions[purpose]) return sessions[purpose];
    const login = purpose === 'load' ? this.setup.loader : this.setup.project;
    const client = await connect({ ...login, database: this.nameOf(side) });
    // A statement can end its own session.
    client.on('end', () => sessions[purpose] === client && delete sessions[purpose]);
    return (sessions[purpose] = client);
  }

  /** Gives a side what has been fetched from production since it was made. */
  async catchUp(side: Side): Promise<void> {
    const database = this.get(side);
    for (const step of this.steps.slice(database.applied)) {
      const target: Target = {
        loader: await this.session(side, 'load'),
        owner: ansiQuote(this.setup.project.user ?? ''),
        asSuperuser: (sql) => this.runAsSuperuser(side, sql),
        onFailure: this.onFailure,
      };
      await applyStep(target, step);
      database.applied++;
    }
  }

  /** A session reports its writes when it ends, or when asked. Any that dbt left open is ended. */
  async countWrites(): Promise<void> {
    const { sessions, written } = this.get('sandbox');
    await sessions.build?.query('rollback; select pg_catalog.pg_stat_force_next_flush()');
    await this.endSessions('sandbox', "application_name <> 'midwatch'");
    for (const relation of await listWritten(await this.session('sandbox', 'load')))
      written.add(localName(relation));
  }

  async copy(from: Side, to: Side): Promise<void> {
    await this.catchUp(from);
    await Promise.all([this.disconnect(from), this.disconnect(to)]);
    const [source, target] = [from, to].map((side) => ansiQuote(this.nameOf(side)));
    await this.admin.query(`drop database if exists ${target} with (force)`);
    await this.admin.query(
      `create database ${target} template ${source} owner ${ansiQuote(this.setup.project.user ?? '')} strategy file_copy`,
    );
    const { applied, written } = this.get(from);
    this.sides.set(to, { applied, written: new Set(written), sessions: {} });
  }

  private get(side: Side): Database {
    const database = this.sides.get(side);
    if (!database) throw new Error(`The sandbox has no ${side} side.`);
    return database;
  }

  private nameOf(side: Side): string {
    return side === 'sandbox' ? this.name : databaseName(side);
  }

  private async disconnect(side: Side): Promise<void> {
    await Promise.all(Object.values(this.sides.get(side)?.sessions ?? {}).map((client) => client.end()));
    await this.endSessions(side, 'true');
  }

  private async endSessions(side: Side, condition: string): Promise<void> {
    await this.admin.query(
      `select pg_terminate_backend(pid, 30000) from pg_stat_activity
      where datname = ${literal(this.nameOf(side))} and backend_type = 'client backend' and ${condition}`,
    );
  }

  private async runAsSuperuser(side: Side, sql: string): Promise<void> {
    const options = '-c search_path=pg_catalog -c role=none';
    const client = await connect({ ...this.server.admin, database: this.nameOf(side), options });
    await client.query(sql).finally(() => client.end());
  }
}
