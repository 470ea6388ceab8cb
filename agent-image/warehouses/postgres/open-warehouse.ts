// Reads production's catalog, starts the throw-away server, and puts the sandbox together.
import { findBinaries } from '../../../lib/warehouses/postgres/binaries.js';
import { connect } from '../../../lib/warehouses/postgres/connection.js';
import type { Login } from '../../../lib/warehouses/postgres/location.js';
import { type Server, startServer } from '../../../lib/warehouses/postgres/server.js';
import { readCopyLimits } from '../../../lib/warehouses/postgres/settings.js';
import { listEnums, listTables } from './catalog-sql.js';
import { Copier } from './copy/copier.js';
import { type Environment, readEnvironment } from './copy/environment.js';
import { Inventory } from './copy/inventory.js';
import { MentionFinder } from './copy/mentions.js';
import { EXACT_TEXT, Production } from './copy/production.js';
import { databaseName, Databases } from './databases.js';
import { Limits } from './limits.js';
import { PostgresWarehouse } from './postgres-warehouse.js';
import type { Names } from './search-path.js';
import { ADMIN_DATABASE, setUpServer } from './set-up-server.js';

export interface PostgresSetup {
  /** How midwatch reads production. */
  login: Login;
  /** The database that the project builds in. */
  database: string;
  /** Whom production's builds run as, if that is known. The sandbox's role gets that name. */
  projectUser?: string;
  /** Overrides production's `search_path`. */
  searchPath?: string;
}

export interface OpenedWarehouse {
  warehouse: PostgresWarehouse;
  /** For midwatch's own queries on production's catalog and statistics. Never give it the project's SQL. */
  production: Production;
  environment: Environment;
  inventory: Inventory;
  names: Names;
  /** How dbt logs in to the sandbox. */
  sandboxLogin: Login;
  /** The sandbox's version of PostgreSQL. */
  major: number;
  /** How the sandbox differs from production, a sentence each. */
  notices: string[];
  /** Why each of production's extensions is not in the sandbox, as a clause. */
  missingExtensions: Map<string, string>;
}

export async function openPostgres(setup: PostgresSetup, signal: AbortSignal): Promise<OpenedWarehouse> {
  const { maxBytes, lockSeconds } = readCopyLimits();
  const production = new Production(setup.login, lockSeconds);
  let server: Server | undefined;
  const close = async () => {
    signal.removeEventListener('abort', onAbort);
    await Promise.all([production.close(), server?.stop()]);
  };
  const onAbort = () => void close();
  signal.addEventListener('abort', onAbort);
  try {
    const { environment, inventory, tables, enums } = await readCatalog(production, setup);
    const { database, user: loginUser, settings, schemas } = environment;
    const binaries = await findBinaries(environment.major);
    server = await startServer(binaries);
    signal.throwIfAborted();
    const admin = await connect({ ...server.admin, database: ADMIN_DATABASE });
    const user = setup.projectUser ?? loginUser;
    const { major } = binaries;
    const prepared = await setUpServer(
      server,
      admin,
      { database: databaseName('production'), major, user },
      environment,
    );

    const path = parseSearchPath(settings.search_path ?? '', user);
    const finder = new MentionFinder(inventory, path);
    const isProjectLogin = setup.projectUser === loginUser;
    const copier = new Copier(production, inventory, finder, {
      database,
      folder: server.folder,
      maxBytes,
      isProjectLogin,
    });
    const databases = new Databases(server, admin, prepared, database, copier.steps, (object, error) => {
      if (!copier.missing.has(object)) copier.missing.set(object, error);
    });
    const home = {
      database,
      schema: path.find((schema) => schemas.includes(schema)) ?? path.at(-1) ?? 'public',
    };
    const limits = new Limits(copier, environment, prepared);
    const warehouse = new PostgresWarehouse({
      home,
      tables,
      enums,
      databases,
      copier,
      finder,
      limits,
      close,
    });
    await warehouse.reset();
    const { project, notices, missingExtensions } = prepared;
    return {
      warehouse,
      production,
      environment,
      inventory,
      names: { path, tables },
      sandboxLogin: { ...project, database },
      major,
      notices,
      missingExtensions,
    };
  } catch (error) {
    await close();
    throw error;
  }
}

function readCatalog(production: Production, setup: PostgresSetup) {
  return production.read('its catalog', async (client) => {
    const environment = await readEnvironment(client, setup);
    await client.query(EXACT_TEXT);
    const inventory = await Inventory.read(client);
    return {
      environment,
      inventory,
      tables: await listTables(client, setup.database),
      enums: new Map(await listEnums(client)),
    };
  });
}

function parseSearchPath(path: string, user: string): string[] {
  const names = Array.from(
    path.matchAll(/"((?:[^"]|"")*)"|[^\s,]+/g),
    ([word, quoted]) => quoted?.replaceAll('""', '"') ?? word.toLowerCase(),
  );
  return names.map((name) => (name === '$user' ? user : name));
}
