import { attempt, type Connection, Datahub, DatahubError } from '../../../lib/clients/datahub/client.js';
import { describeAmbiguity, dotted, findMatches } from '../../../lib/clients/datahub/datasets.js';
import { count } from '../../../lib/util/text.js';
import type { Node } from '../../pipelines/graph.js';
import type { Dialect } from '../../sandbox/dialect.js';
import type { Relation } from '../../sql/names.js';
import type { CatalogGap, OutsideCatalog, OutsideReader, TableLabels } from '../outside-catalog.js';
import { inBatches, lineageSource, walkDownstream } from './downstream.js';
import { fetchQueries, type RecordedQuery } from './queries.js';
import { fetchTerms } from './terms.js';

/** Finds outside readers and glossary terms in DataHub. Each call has its own time limit. */
export function datahubCatalog(connection: Connection, dialect: Dialect): Required<OutsideCatalog> {
  return {
    findReaders: (tables, project) =>
      fetchReaders(new Datahub(connection), distinctTables(tables), project, dialect),
    findTerms: (names, tables) => fetchTerms(new Datahub(connection), names, distinctTables(tables)),
  };
}

async function fetchReaders(datahub: Datahub, tables: Relation[], project: Node[], dialect: Dialect) {
  const source = lineageSource(datahub, project);
  /** Where several datasets match, the readers of all of them count as the table's. */
  async function fetchTable(table: Relation) {
    const matches = await findMatches(datahub, table);
    const urns = matches.flatMap((match) => match.urns);
    const lineage = await walkDownstream(source, urns);
    return { matches, lineage, seen: await fetchQueries(datahub, table, urns, project, dialect) };
  }

  const readers = new Map<string, OutsideReader>();
  function ensureReader(key: string, fields: Omit<OutsideReader, 'reads' | 'queries'>): OutsideReader {
    const reader = readers.get(key) ?? { ...fields, reads: [], queries: [] };
    readers.set(key, reader);
    return reader;
  }

  const unreplayable = new Set<string>();
  function addQuery(table: Relation, { urn, user, columns, sql }: RecordedQuery): void {
    const owners = user === 'unknown' ? [] : [user.includes('@') ? user : `user ${user}`];
    const reader = ensureReader(`user ${user}`, { name: user, kind: 'user', owners, isWhollyKnown: true });
    reader.reads.push({ table, columns, mayReadMore: true });
    if (!sql) {
      reader.isWhollyKnown = false;
      unreplayable.add(urn);
    } else if (!reader.queries.some(({ id }) => id === urn)) {
      reader.queries.push({ id: urn, sql });
    }
  }

  const gaps: CatalogGap[] = [];
  const labels: TableLabels[] = [];
  // Fetched concurrently and recorded in order, so that the result does not depend on timing.
  for (const [table, result] of await inBatches(tables, (each) => attempt(() => fetchTable(each)))) {
    if (result instanceof DatahubError) {
      gaps.push({ table, why: result.message });
      continue;
    }
    const { matches, lineage, seen } = result;
    const doubt = describeAmbiguity(matches);
    if (doubt) gaps.push({ table, why: doubt, isAbsent: matches.length === 0 });
    for (const why of lineage.caveats) gaps.push({ table, why: `in its lineage, ${why}` });
    for (const why of new Set(seen.caveats)) gaps.push({ table, why: `in its queries, ${why}` });
    labels.push(...matches.map(({ owners, tags }) => ({ table, owners, tags })));
    for (const { entity, columns, isIndirect } of lineage.found) {
      const { urns, name, kind, owners, tags } = entity;
      const reader = ensureReader(urns.toSorted().join(), { name, kind, owners, tags });
      reader.reads.push({ table, columns, isIndirect, mayReadMore: true });
    }
    for (const query of seen.queries) addQuery(table, query);
  }
  const amount = count(unreplayable.size, 'query', 'queries');
  const unknown = `A replay of ${amount} from DataHub: too long, not one plain SELECT, or using bind values or a function.`;
  return { readers: [...readers.values()], unknown: unreplayable.size > 0 ? [unknown] : [], gaps, labels };
}

function distinctTables(tables: Relation[]): Relation[] {
  return [...new Map(tables.map((table) => [dotted(table).toLowerCase(), table])).values()];
}
