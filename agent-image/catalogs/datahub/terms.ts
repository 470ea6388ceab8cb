// The business glossary, as DataHub publishes it.
import { z } from 'zod';
import { attempt, type Datahub, DatahubError } from '../../../lib/clients/datahub/client.js';
import { findMatches } from '../../../lib/clients/datahub/datasets.js';
import { listSchema, parseColumnName, urnSchema } from '../../../lib/clients/datahub/shapes.js';
import { type Relation, shortName } from '../../sql/names.js';
import { termKey } from '../glossary.js';
import type { Term } from '../outside-catalog.js';
import { inBatches } from './downstream.js';

const TERM = 'fragment term on GlossaryTerm { urn hierarchicalName properties { name description } }';
const termSchema = urnSchema.extend({
  hierarchicalName: z.string(),
  properties: z.object({ name: z.string(), description: z.string().nullish() }).nullish(),
});
const termsSchema = z.object({ terms: listSchema(z.object({ term: termSchema })) }).nullish();
const fieldSchema = z.object({ fieldPath: z.string(), glossaryTerms: termsSchema });

// A search by name would miss `net_revenue` for "Net Revenue", so all are read.
const GLOSSARY = {
  text: `query glossary($start: Int!, $count: Int!) {
    searchAcrossEntities(input: {
      types: [GLOSSARY_TERM], query: "*", start: $start, count: $count, searchFlags: { skipCache: true }
    }) { total searchResults { entity { ...term } } }
  } ${TERM}`,
  answer: z.object({
    searchAcrossEntities: z.object({
      total: z.number(),
      searchResults: z.array(z.object({ entity: termSchema })),
    }),
  }),
};

// Ingestion links terms in `schemaMetadata`, and people link them in `editableSchemaMetadata`.
const COLUMN_TERMS = {
  text: `query columnTerms($urn: String!) {
    dataset(urn: $urn) {
      schemaMetadata { fields { fieldPath glossaryTerms { terms { term { ...term } } } } }
      editableSchemaMetadata { fields: editableSchemaFieldInfo { fieldPath glossaryTerms { terms { term { ...term } } } } }
    }
  } ${TERM}`,
  answer: z.object({
    dataset: z.object({
      schemaMetadata: z.object({ fields: listSchema(fieldSchema) }).nullable(),
      editableSchemaMetadata: z.object({ fields: listSchema(fieldSchema) }).nullable(),
    }),
  }),
};

type Published = z.infer<typeof termSchema>;
const termName = ({ properties, hierarchicalName }: Published) => properties?.name ?? hierarchicalName;

export async function fetchTerms(datahub: Datahub, names: string[], tables: Relation[]) {
  const terms = new Map<string, Term>();
  const unknown: string[] = [];
  const add = (term: Published, columns: Term['columns']) => {
    const definition = term.properties?.description;
    const known = terms.get(term.urn)?.columns ?? [];
    if (definition)
      terms.set(term.urn, { name: termName(term), definition, columns: [...known, ...columns] });
  };

  if (names.length > 0) {
    const { items, shortfall } = await datahub.all(async (page) => {
      const { total, searchResults } = (await datahub.ask(GLOSSARY, page)).searchAcrossEntities;
      return { total, items: searchResults.map(({ entity }) => entity) };
    });
    if (shortfall) unknown.push(`DataHub's glossary: ${shortfall}.`);
    const wanted = new Set(names.map(termKey));
    for (const term of items) if (wanted.has(termKey(termName(term)))) add(term, []);
  }

  const failures = new Map<string, string[]>();
  const answers = await inBatches(tables, (table) => attempt(() => fetchColumnTerms(datahub, table)));
  for (const [table, links] of answers) {
    if (links instanceof DatahubError)
      failures.set(links.message, [...(failures.get(links.message) ?? []), shortName(table)]);
    else for (const { term, column } of links) add(term, [{ table, column }]);
  }
  for (const [why, list] of failures) unknown.push(`The terms on the columns of ${list.join(', ')}: ${why}.`);

  const all = [...terms.values()];
  const conflicts = (a: Term, b: Term) =>
    termKey(a.name) === termKey(b.name) && a.definition !== b.definition;
  const conflicting = all.filter((term) => all.some((other) => conflicts(term, other)));
  for (const { name } of new Map(conflicting.map((term) => [termKey(term.name), term])).values())
    unknown.push(`The meaning of ${name}: several terms in DataHub have that name, and they differ.`);
  return { terms: all.filter((term) => !conflicting.includes(term)), unknown };
}

/** A table that DataHub lacks, or has twice, is reported with its readers. */
async function fetchColumnTerms(datahub: Datahub, table: Relation) {
  const links: { term: Published; column: string }[] = [];
  for (const urn of (await findMatches(datahub, table)).flatMap(({ urns }) => urns)) {
    const { dataset } = await datahub.ask(COLUMN_TERMS, { urn });
    for (const { fieldPath, glossaryTerms } of Object.values(dataset).flatMap((part) => part?.fields ?? []))
      for (const { term } of glossaryTerms?.terms ?? [])
        links.push({ term, column: parseColumnName(fieldPath) });
  }
  return links;
}
