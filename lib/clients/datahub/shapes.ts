// GraphQL fragments that several operations share, each with the schema that reads it.
import { z } from 'zod';

/** DataHub gives null for a list that is empty, and may leave nulls in one. */
export function listSchema<T>(item: z.ZodType<T>) {
  return z
    .array(item.nullable())
    .nullish()
    .transform((items) => (items ?? []).filter((each) => each !== null));
}

export const urnSchema = z.object({ urn: z.string() });
export const namedSchema = z.object({ name: z.string() }).nullish();

export const LABELS = `ownership { owners { owner {
    ... on CorpUser { username properties { email } }
    ... on CorpGroup { name properties { email } }
  } } }
  tags { tags { tag { urn properties { name } } } }`;

const ownerSchema = z
  .object({
    username: z.string().optional(),
    name: z.string().optional(),
    properties: z.object({ email: z.string().nullish() }).nullish(),
  })
  // A bare name could be mistaken for someone else's on GitHub.
  .transform(
    ({ username, name, properties }) =>
      properties?.email || (username ? `user ${username}` : `group ${name}`),
  );
const tagSchema = urnSchema
  .extend({ properties: namedSchema })
  // dbt's ingestion puts `dbt:` before each tag.
  .transform(({ urn, properties }) =>
    (properties?.name ?? urn.replace('urn:li:tag:', '')).replace(/^dbt:/, ''),
  );

export const labelsShape = {
  ownership: z
    .object({ owners: listSchema(z.object({ owner: ownerSchema })) })
    .nullish()
    .transform((ownership) => ownership?.owners.map(({ owner }) => owner) ?? []),
  tags: z
    .object({ tags: listSchema(z.object({ tag: tagSchema })) })
    .nullish()
    .transform((tags) => tags?.tags.map(({ tag }) => tag) ?? []),
};

/** Siblings are one dataset, whose owners and tags may be on any of them. */
export function mergeLabels(siblings: { ownership: string[]; tags: string[] }[]) {
  return {
    owners: [...new Set(siblings.flatMap(({ ownership }) => ownership))],
    tags: [...new Set(siblings.flatMap(({ tags }) => tags))],
  };
}

/** The top-level column of a field path, in either of DataHub's encodings. */
export function parseColumnName(fieldPath: string): string {
  const plain = fieldPath.replace(/\[[^\]]*\]\.?/g, '').replace(/%2[89C]/g, decodeURIComponent);
  return (plain.split('.')[0] ?? plain).toLowerCase();
}
