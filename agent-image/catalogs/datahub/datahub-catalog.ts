import { attempt, type Connection, Datahub, DatahubError } from '../../../lib/clients/datahub/client.js';
import {
  buildUrns,
  describeAmbiguity,
  dotted,
  findMatches,
  isDbt,
  parseUrn,
} from '../../../lib/clients/datahub/datasets.js';
import { count } from '../../../lib/util/text.js';
import type { Node } from '../../pipelines/graph.js';
import type { Dialect } from '../../sandbox/dialect.js';
import type { Relation } from '../../sql/names.js';
import {
  type CatalogGap,
  listBuiltRelations,
  type OutsideCatalog,
  type OutsideReader,
  type Readers,
  type TableLabels,
} from '../outside-catalog.js';
import { inBatches, walkDownstream } from './downstream.js';
import { type Children, type Entity, fetchChildren } from './entities.js';
import { fetchQueries, type RecordedQuery } from './queries.js';
import { fetchTerms } from './terms.js';

/** Finds outside readers and glossary terms in DataHub. Each call has its own time limit. */
export function datahubCatalog(connection: Connection, dialect: Dialect): Required<OutsideCatalog> {
  return {
    findReaders: (tables, project) =>
      new ReaderSearch(new Datahub(connection), project, dialect).run(distinctTables(tables)),
    findTerms: (names, tables) => fetchTerms(new Datahub(connection), names, distinctTables(tables)),
  };
}

/** One search of DataHub for the readers of some tables. */
class ReaderSearch {
  /** The URNs that the project's models can have, in lower case. */
  private readonly own: Set<string>;
  private readonly children = new Map<string, Promise<Children>>();
  private readonly readers = new Map<string, OutsideReader>();
  private readonly unreplayable = new Set<string>();
  private readonly gaps: CatalogGap[] = [];
  private readonly labels: TableLabels[] = [];

  constructor(
    private readonly datahub: Datahub,
    private readonly project: Node[],
    private readonly dialect: Dialect,
  ) {
    this.own = new Set(
      listBuiltRelations(project)
        .flatMap((table) => buildUrns(datahub.settings, table))
        .map((urn) => urn.toLowerCase()),
    );
  }

  async run(tables: Relation[]): Promise<Readers> {
    // Fetched concurrently and recorded in order, so that the result does not depend on timing.
    for (const { table, result } of await inBatches(tables, async (table) => ({
      table,
      result: await attempt(() => this.fetchTable(table)),
    }))) {
      if (result instanceof DatahubError) this.gaps.push({ table, why: result.message });
      else this.record(table, result);
    }
    const amount = count(this.unreplayable.size, 'query', 'queries');
    const unknown = `A replay of ${amount} from DataHub: too long, not one plain SELECT, or using bind values or a function.`;
    return {
      readers: [...this.readers.values()],
      unknown: this.unreplayable.size > 0 ? [unknown] : [],
      gaps: this.gaps,
      labels: this.labels,
    };
  }

  /** Where several datasets match, the readers of all of them count as the table's. */
  private async fetchTable(table: Relation) {
    const { datahub } = this;
    const matches = await findMatches(datahub, table);
    const urns = matches.flatMap((match) => match.urns);
    const graph = {
      loadChildren: (urn: string) => this.loadChildren(urn),
      isOwn: (entity: Entity) => this.isOwn(entity),
      limits: datahub.limits,
    };
    return {
      matches,
      lineage: await walkDownstream(graph, urns),
      seen: await fetchQueries(datahub, table, urns, this.project, this.dialect),
    };
  }

  private record(table: Relation, found: Awaited<ReturnType<ReaderSearch['fetchTable']>>): void {
    const { matches, lineage, seen } = found;
    const doubt = describeAmbiguity(matches);
    if (doubt) this.gaps.push({ table, why: doubt, isAbsent: matches.length === 0 });
    const reasons = [
      ...lineage.caveats.map((why) => `in its lineage, ${why}`),
      ...seen.caveats.map((why) => `in its queries, ${why}`),
    ];
    this.gaps.push(...[...new Set(reasons)].map((why) => ({ table, why })));
    this.labels.push(...matches.map(({ owners, tags }) => ({ table, owners, tags })));
    for (const { entity, columns, isIndirect } of lineage.found) {
      const { urns, name, kind, owners, tags } = entity;
      const reader = this.ensureReader(urns.toSorted().join(), { name, kind, owners, tags });
      reader.reads.push({ table, columns, isIndirect, mayReadMore: true });
    }
    for (const query of seen.queries) this.addQuery(table, query);
  }

  private addQuery(table: Relation, { urn, user, columns, sql }: RecordedQuery): void {
    const owners = user === 'unknown' ? [] : [user.includes('@') ? user : `user ${user}`];
    const fields = { name: user, kind: 'user', owners, isWhollyKnown: true };
    const reader = this.ensureReader(`user ${user}`, fields);
    reader.reads.push({ table, columns, mayReadMore: true });
    if (!sql) {
      reader.isWhollyKnown = false;
      this.unreplayable.add(urn);
    } else if (!reader.queries.some(({ id }) => id === urn)) {
      reader.queries.push({ id: urn, sql });
    }
  }

  private ensureReader(key: string, fields: Omit<OutsideReader, 'reads' | 'queries'>): OutsideReader {
    const reader = this.readers.get(key) ?? { ...fields, reads: [], queries: [] };
    this.readers.set(key, reader);
    return reader;
  }

  private loadChildren(urn: string): Promise<Children> {
    const answer = this.children.get(urn) ?? fetchChildren(this.datahub, urn);
    this.children.set(urn, answer);
    return answer;
  }

  private isOwn({ urns }: Entity): boolean {
    // An ephemeral model has no table, and so no sibling: it has only dbt's dataset.
    const isEphemeral = (urn: string) =>
      urns.length === 1 &&
      isDbt(urn) &&
      this.project.some(
        ({ name, materialization }) =>
          materialization === 'ephemeral' &&
          parseUrn(urn)?.name.toLowerCase().endsWith(`.${name.toLowerCase()}`),
      );
    return urns.some(
      (urn) => this.own.has(urn.toLowerCase().replace(/__dbt_(tmp|backup)\w*/, '')) || isEphemeral(urn),
    );
  }
}

function distinctTables(tables: Relation[]): Relation[] {
  return [...new Map(tables.map((table) => [dotted(table).toLowerCase(), table])).values()];
}
