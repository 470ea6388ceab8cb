import { type Connection, Datahub } from '../../../lib/clients/datahub/client.js';
import type { Dialect } from '../../sandbox/dialect.js';
import type { OutsideCatalog } from '../outside-catalog.js';
import { distinctTables, Survey } from './survey.js';
import { termsOf } from './terms.js';

/** Finds outside readers and glossary terms in DataHub. Each call has its own time limit. */
export function datahubCatalog(connection: Connection, dialect: Dialect): Required<OutsideCatalog> {
  return {
    readersOf: (tables, project) =>
      new Survey(new Datahub(connection), project, dialect).run(distinctTables(tables)),
    termsOf: (names, tables) => termsOf(new Datahub(connection), names, distinctTables(tables)),
  };
}
