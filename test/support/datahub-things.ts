// What a test puts in DataHub, and how DataHub's API shows it.
export interface Thing {
  urn: string;
  name?: string;
  upstream?: string[];
  sibling?: string;
  /** An email address is a user's. Anything else is a group. */
  owners?: string[];
  tags?: string[];
  removed?: boolean;
  uses?: [urn: string, column: string, feeds?: string][];
  queries?: { sql: string; user?: string; columns?: string[] }[];
  /** For a term. */
  definition?: string;
  /** The URN of a term, by field path: from ingestion, and from people. */
  terms?: Record<string, string>;
  editedTerms?: Record<string, string>;
  assertions?: Record<string, 'DATASET' | 'FRESHNESS' | 'DATA_SCHEMA'>;
  contract?: { state: string; [key: string]: unknown };
  links?: { url: string; label: string }[];
}

export interface Place {
  start?: number;
  count?: number;
}

export const dataset = (name: string, platform = 'duckdb', env = 'PROD') =>
  `urn:li:dataset:(urn:li:dataPlatform:${platform},${name},${env})`;

const TYPES: Record<string, [typename: string, type: string]> = {
  dataset: ['Dataset', 'DATASET'],
  dashboard: ['Dashboard', 'DASHBOARD'],
  chart: ['Chart', 'CHART'],
  dataJob: ['DataJob', 'DATA_JOB'],
  mlModel: ['MLModel', 'MLMODEL'],
  glossaryTerm: ['GlossaryTerm', 'GLOSSARY_TERM'],
};
export const typeOf = (urn: string) => TYPES[urn.split(':')[2] ?? ''] ?? [];

/** Like DataHub, it gives an entity for any URN, and only `exists` tells. */
export function shown(things: Thing[], urn: string): object {
  const found = things.find((each) => each.urn === urn);
  const { name = urn, owners, tags, uses, definition, contract, links, ...thing } = found ?? { urn };
  const sibling = thing.sibling ?? things.find((each) => each.sibling === urn)?.urn;
  const fields = (terms: Record<string, string>) =>
    Object.entries(terms).map(([fieldPath, term]) => ({
      fieldPath,
      glossaryTerms: { terms: [{ term: shown(things, term) }] },
    }));
  const assertions = Object.entries(thing.assertions ?? {}).map(([id, type]) => ({
    urn: id,
    info: { type },
  }));
  const [typename, type] = typeOf(urn);
  return {
    __typename: typename,
    urn,
    type,
    name,
    hierarchicalName: urn,
    exists: found !== undefined,
    status: { removed: thing.removed ?? false },
    properties: { name, description: definition },
    ownership: owners && { owners: owners.map((owner) => ({ owner: ownerOf(owner) })) },
    tags: tags && { tags: tags.map((tag) => ({ tag: { urn: `urn:li:tag:${tag}` } })) },
    siblings: () => (sibling ? { siblings: [shown(things, sibling)] } : null),
    fineGrainedLineages: uses?.map(([from, path, feeds = path]) => ({
      upstreams: [{ urn: from, path }],
      downstreams: [{ urn, path: feeds }],
    })),
    inputFields: {
      fields: uses?.map(([from, path]) => ({ schemaFieldUrn: `urn:li:schemaField:(${from},${path})` })),
    },
    schemaMetadata: thing.terms && { fields: fields(thing.terms) },
    editableSchemaMetadata: thing.editedTerms && { editableSchemaFieldInfo: fields(thing.editedTerms) },
    contract: contract && { urn: 'urn:li:dataContract:1', status: contract },
    institutionalMemory: links && { elements: links },
    assertions: ({ start = 0, count = 200 }: Place) => ({
      total: assertions.length,
      assertions: assertions.slice(start, start + count),
    }),
  };
}

function ownerOf(owner: string) {
  return owner.includes('@')
    ? { __typename: 'CorpUser', username: owner.split('@')[0], properties: { email: owner } }
    : { __typename: 'CorpGroup', name: owner };
}
