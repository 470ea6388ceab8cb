// Fetches the entities directly downstream of a URN.
import { z } from 'zod';
import type { Datahub } from '../../../lib/clients/datahub/client.js';
import { isDbt, parseUrn } from '../../../lib/clients/datahub/datasets.js';
import {
  LABELS,
  labelsShape,
  listSchema,
  mergeLabels,
  namedSchema,
  parseColumnName,
  urnSchema,
} from '../../../lib/clients/datahub/shapes.js';

/** A DataHub entity, merged with its siblings. */
export interface Entity {
  urns: string[];
  name: string;
  kind: string;
  owners: string[];
  tags: string[];
  /** Its column lineage: a column of the dataset `urn`, and the entity's own columns that it feeds. */
  uses: { urn: string; column: string; feeds: string[] }[];
}

const fieldsSchema = listSchema(urnSchema.extend({ path: z.string() }));
const memberSchema = urnSchema.extend({
  type: z.string(),
  name: z.string().optional(),
  properties: namedSchema,
  subTypes: z.object({ typeNames: listSchema(z.string()) }).nullish(),
  ...labelsShape,
  fineGrainedLineages: listSchema(z.object({ upstreams: fieldsSchema, downstreams: fieldsSchema })),
  inputFields: z.object({ fields: listSchema(z.object({ schemaFieldUrn: z.string().nullish() })) }).nullish(),
});
type Member = z.infer<typeof memberSchema>;
const entitySchema = memberSchema.extend({
  siblings: z.object({ siblings: listSchema(memberSchema) }).nullish(),
});

const INPUTS = 'properties { name } inputFields { fields { schemaFieldUrn } }';
const DOWNSTREAM = {
  text: `query downstream($urn: String!, $start: Int!, $count: Int!) {
    searchAcrossLineage(input: {
      urn: $urn, direction: DOWNSTREAM, query: "*", start: $start, count: $count
      orFilters: [{ and: [{ field: "degree", values: ["1"] }] }]
      searchFlags: { skipCache: true }
    }) {
      total isPartial
      searchResults { truncatedChildren entity { ...member ... on Dataset { siblings { siblings { ...member } } } } }
    }
  }
  fragment member on Entity {
    urn type
    ... on Dataset {
      subTypes { typeNames } fineGrainedLineages { upstreams { urn path } downstreams { urn path } } ${LABELS}
    }
    ... on Dashboard { ${INPUTS} ${LABELS} }
    ... on Chart { ${INPUTS} ${LABELS} }
    ... on DataJob { properties { name } ${LABELS} }
    ... on MLModel { name ${LABELS} }
    ... on MLFeature { name ${LABELS} }
  }`,
  answer: z.object({
    searchAcrossLineage: z.object({
      total: z.number(),
      isPartial: z.boolean().nullable(),
      searchResults: z.array(z.object({ truncatedChildren: z.boolean(), entity: entitySchema })),
    }),
  }),
};

export interface Children {
  entities: Entity[];
  /** Why there may be more. */
  caveats: string[];
}

export async function fetchChildren(datahub: Datahub, urn: string): Promise<Children> {
  const caveats = new Set<string>();
  const { items, shortfall } = await datahub.all(async (page) => {
    const { total, isPartial, searchResults } = (await datahub.ask(DOWNSTREAM, { urn, ...page }))
      .searchAcrossLineage;
    if (isPartial) caveats.add('DataHub returned partial lineage');
    if (searchResults.some(({ truncatedChildren }) => truncatedChildren))
      caveats.add('DataHub truncated its lineage');
    return { total, items: searchResults.map(({ entity }) => entity) };
  });
  if (shortfall) caveats.add(shortfall);
  return { entities: items.map(toEntity), caveats: [...caveats] };
}

function toEntity(found: z.infer<typeof entitySchema>): Entity {
  const members: Member[] = [found, ...(found.siblings?.siblings ?? [])];
  // People know a table by the warehouse's name for it.
  const { urn, type, name, properties, subTypes } = members.find((each) => !isDbt(each.urn)) ?? found;
  const kind = (type === 'DATASET' && subTypes?.typeNames[0]) || type;
  return {
    urns: [...new Set(members.map((each) => each.urn))],
    name: parseUrn(urn)?.name ?? properties?.name ?? name ?? urn,
    kind: kind.toLowerCase().replaceAll('_', ' '),
    ...mergeLabels(members),
    uses: members.flatMap(readColumnUses),
  };
}

function readColumnUses({ fineGrainedLineages, inputFields }: Member): Entity['uses'] {
  const derived = fineGrainedLineages.flatMap(({ upstreams, downstreams }) => {
    const feeds = downstreams.map(({ path }) => parseColumnName(path));
    return upstreams.map(({ urn, path }) => ({ urn, column: parseColumnName(path), feeds }));
  });
  const shown = (inputFields?.fields ?? []).flatMap(({ schemaFieldUrn }) => {
    const [, urn, path] =
      /^urn:li:schemaField:\((urn:li:dataset:\(.+\)),(.+)\)$/.exec(schemaFieldUrn ?? '') ?? [];
    return urn && path ? [{ urn, column: parseColumnName(path), feeds: [] }] : [];
  });
  return [...derived, ...shown];
}
