// Finds a warehouse table's datasets in DataHub.
import { z } from 'zod';
import type { DatahubSettings } from '../../contracts/datahub-settings.js';
import type { TableChange } from '../../contracts/proof.js';
import { DATAHUB_PLATFORMS } from '../../warehouses/registry.js';
import type { Datahub } from './client.js';
import { LABELS, labelsShape, listSchema, mergeLabels, urnSchema } from './shapes.js';

type TableName = NonNullable<TableChange['relation']>;

export interface Match {
  /** The warehouse's own dataset comes first, then its siblings. */
  urns: string[];
  owners: string[];
  tags: string[];
}

const datasetSchema = urnSchema.extend({
  exists: z.boolean().nullish(),
  status: z.object({ removed: z.boolean() }).nullish(),
  ...labelsShape,
});

const DATASETS = {
  text: `query datasets($urns: [String!]!) {
    entities(urns: $urns) { urn ...known ... on Dataset { siblings { siblings { urn ...known } } } }
  }
  fragment known on Dataset { exists status { removed } ${LABELS} }`,
  answer: z.object({
    entities: listSchema(
      datasetSchema.extend({ siblings: z.object({ siblings: listSchema(datasetSchema) }).nullish() }),
    ),
  }),
};

export const dotted = ({ database, schema, name }: TableName) => [database, schema, name].join('.');

export function parseUrn(urn: string): { platform: string; name: string } | undefined {
  const [, platform, name] = /^urn:li:dataset:\(urn:li:dataPlatform:([^,]+),(.+),\w+\)$/.exec(urn) ?? [];
  return platform && name ? { platform, name } : undefined;
}

/** URNs are case-sensitive, and each ingestion has its own setting for case. */
export function buildUrns({ platform, platform_instance, env }: DatahubSettings, table: TableName): string[] {
  const prefix = platform_instance ? `${platform_instance}.` : '';
  const name = dotted(table);
  const names = new Set([
    ...[name.toLowerCase(), name, name.toUpperCase()].map((spelling) => prefix + spelling),
    (prefix + name).toLowerCase(),
  ]);
  const encoded = [...names].map((spelling) => spelling.replace(/[(),]/g, percentEncode));
  return [...(platform ? [platform] : DATAHUB_PLATFORMS), 'dbt'].flatMap((each) =>
    encoded.map((spelling) => `urn:li:dataset:(urn:li:dataPlatform:${each},${spelling},${env})`),
  );
}

const percentEncode = (character: string) => `%${character.charCodeAt(0).toString(16).toUpperCase()}`;

/** Normally one match. Siblings count as one. */
export async function findMatches(datahub: Datahub, table: TableName): Promise<Match[]> {
  const { entities } = await datahub.ask(DATASETS, { urns: buildUrns(datahub.settings, table) });
  // DataHub returns an entity for any well-formed URN, even one that does not exist.
  const isLive = ({ exists, status }: z.infer<typeof datasetSchema>) => exists === true && !status?.removed;
  let groups: z.infer<typeof datasetSchema>[][] = [];
  for (const dataset of entities.filter(isLive)) {
    const members = [dataset, ...(dataset.siblings?.siblings ?? []).filter(isLive)];
    const same = groups.filter((group) => group.some(({ urn }) => members.some((each) => each.urn === urn)));
    groups = [...groups.filter((group) => !same.includes(group)), [...same.flat(), ...members]];
  }
  return groups.map((group) => ({
    urns: [...new Set(group.map(({ urn }) => urn))].toSorted((a, b) => Number(isDbt(a)) - Number(isDbt(b))),
    ...mergeLabels(group),
  }));
}

export const isDbt = (urn: string) => parseUrn(urn)?.platform === 'dbt';

/** Why there is not exactly one match. */
export function describeAmbiguity(matches: Match[]): string | undefined {
  if (matches.length === 1) return undefined;
  return matches.length === 0
    ? 'DataHub does not know the table'
    : `${matches.length} datasets in DataHub match it, and they are not siblings`;
}
