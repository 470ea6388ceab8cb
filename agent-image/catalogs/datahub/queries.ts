// The queries that DataHub has seen on a table, or that people have saved there.
import { z } from 'zod';
import type { Datahub } from '../../../lib/clients/datahub/client.js';
import { listSchema, parseColumnName, urnSchema } from '../../../lib/clients/datahub/shapes.js';
import type { Node } from '../../pipelines/graph.js';
import type { Dialect } from '../../sandbox/dialect.js';
import type { Relation } from '../../sql/names.js';
import { codeTokens, is } from '../../sql/tokens.js';
import { findDbtNodeId } from '../outside-catalog.js';

const MAX_TEXT = 20_000;
/** Skipped: the tables that these write are in the lineage, or are the project's own. */
const WRITES = ['create', 'insert', 'merge', 'update', 'delete', 'alter', 'drop', 'truncate'];

const propertiesSchema = z.object({
  statement: z.object({ value: z.string() }),
  lastModified: z.object({ actor: z.string().nullish() }),
});
const subjectSchema = z.object({
  dataset: urnSchema,
  schemaField: z.object({ fieldPath: z.string() }).nullish(),
});
const querySchema = urnSchema.extend({
  properties: propertiesSchema.nullish(),
  subjects: listSchema(subjectSchema),
});

const QUERIES = {
  text: `query queries($urn: String!, $start: Int!, $count: Int!) {
    listQueries(input: { datasetUrn: $urn, start: $start, count: $count }) {
      total
      items: queries {
        urn
        properties { statement { value } lastModified { actor } }
        subjects { dataset { urn } schemaField { fieldPath } }
      }
    }
  }`,
  answer: z.object({ listQueries: z.object({ total: z.number(), items: z.array(querySchema) }) }),
};

export interface RecordedQuery {
  urn: string;
  user: string;
  columns?: string[];
  /** Absent when it cannot be replayed. */
  sql?: string;
}

export async function fetchQueries(
  datahub: Datahub,
  table: Relation,
  urns: string[],
  project: Node[],
  dialect: Dialect,
): Promise<{ queries: RecordedQuery[]; caveats: string[] }> {
  const queries = new Map<string, RecordedQuery>();
  const caveats: string[] = [];
  for (const urn of urns) {
    const { items, shortfall } = await datahub.all(
      async (page) => (await datahub.ask(QUERIES, { urn, ...page })).listQueries,
    );
    if (shortfall) caveats.push(shortfall);
    for (const { urn: id, properties, subjects } of items) {
      const text = properties?.statement.value ?? '';
      const node = findDbtNodeId(text);
      if (project.some((each) => each.id === node) || is(codeTokens(text, dialect.grammar)[0], ...WRITES))
        continue;
      const columns = subjects.flatMap(({ dataset, schemaField }) =>
        schemaField && urns.includes(dataset.urn) ? [parseColumnName(schemaField.fieldPath)] : [],
      );
      queries.set(id, {
        urn: id,
        user: parseUser(properties?.lastModified.actor),
        columns: columns.length > 0 ? columns : undefined,
        sql: replayable(text, table, dialect),
      });
    }
  }
  return { queries: [...queries.values()], caveats };
}

function parseUser(actor: string | null | undefined): string {
  const name = actor?.replace('urn:li:corpuser:', '') ?? '';
  return /^(_.*|unknown|)$/.test(name) ? 'unknown' : name;
}

/** DataHub does not keep the schema that a query ran in, so the table's own is assumed. */
function replayable(text: string, table: Relation, dialect: Dialect): string | undefined {
  // A function in a schema is user-defined, and can call out of the warehouse.
  const calls = () =>
    codeTokens(text, dialect.grammar).some((token, at, all) => is(token, '.') && is(all[at + 2], '('));
  if (text.length > MAX_TEXT || calls()) return undefined;
  return dialect.replayable(text, table);
}
