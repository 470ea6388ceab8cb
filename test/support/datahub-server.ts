// A loopback DataHub. It executes each request against a schema, so a wrong field or argument fails.
import { readFileSync } from 'node:fs';
import { json } from 'node:stream/consumers';
import { buildSchema, graphql } from 'graphql';
import { z } from 'zod';
import { datahubSchema } from '../../lib/contracts/datahub-settings.js';
import { type Place, shown, type Thing, typeOf } from './datahub-things.js';
import { startStub } from './http.js';

export const TOKEN = 'the-datahub-token';
const schema = buildSchema(readFileSync(new URL('datahub.graphql', import.meta.url), 'utf8'));
const requestSchema = z.object({ query: z.string(), variables: z.record(z.string(), z.unknown()) });

export interface Faults {
  isPartial?: boolean;
  truncatedChildren?: boolean;
  /** Counted in a total, and never listed. */
  hidden?: number;
  /** A larger page is reduced, not refused. */
  maxCount?: number;
  /** The root field that throws. */
  failing?: string;
  /** For the next requests, in turn. */
  statuses?: number[];
  hangs?: boolean;
  hangsUp?: boolean;
  /** Writes are acknowledged, and not kept. */
  forgets?: boolean;
  /** How many reads pass before a write shows. */
  lag?: number;
}

interface Search extends Place {
  urn?: string;
  types?: string[];
  orFilters?: { and: { field: string; values: string[] }[] }[];
  searchFlags?: { skipCache?: boolean };
}

export async function startDatahub(things: Thing[], faults: Faults = {}) {
  const operations: string[] = [];
  const root = resolversFor(things, faults);
  const rootValue = faults.failing ? { ...root, [faults.failing]: refuse } : root;
  const url = await startStub((request, response) => {
    const status = faults.statuses?.shift();
    if (status) return void response.writeHead(status).end();
    if (request.method !== 'POST' || request.url !== '/api/graphql')
      return void response.writeHead(404).end();
    if (request.headers.authorization !== `Bearer ${TOKEN}`) return void response.writeHead(401).end();
    if (faults.hangs) return;
    if (faults.hangsUp) return void request.socket.destroy();
    void json(request).then(async (body) => {
      const { query: source, variables: variableValues } = requestSchema.parse(body);
      operations.push(/^\w+ \w+/.exec(source)?.[0] ?? '');
      response.end(JSON.stringify(await graphql({ schema, source, variableValues, rootValue })));
    });
  });
  const env = { DATAHUB_GMS_URL: url, DATAHUB_GMS_TOKEN: TOKEN };
  return {
    url,
    env,
    operations,
    connection: { settings: datahubSchema.parse({ url }), env, limits: { pauseMs: 1 } },
  };
}

function refuse(): never {
  throw new Error(`Unauthorized to perform this action with ${TOKEN}.`);
}

function resolversFor(things: Thing[], faults: Faults) {
  const show = (urn: string) => shown(things, urn);
  const stored = (urn: string) => things.find((each) => each.urn === urn) ?? refuse();
  const paged = <T>(items: T[], { start = 0, count }: Place, usual: number) => ({
    total: items.length + (faults.hidden ?? 0),
    page: items.slice(start, start + Math.min(count ?? usual, faults.maxCount ?? 10_000)),
  });
  const cache = new Map<string, Thing[]>();
  let pending: { reads: number; apply: () => void }[] = [];
  const write = (apply: () => void) => faults.forgets || pending.push({ reads: faults.lag ?? 0, apply });
  return {
    me: () => ({ corpUser: { username: 'midwatch' } }),
    entities: ({ urns }: { urns: string[] }) => urns.map(show),
    dataset({ urn }: { urn: string }) {
      for (const each of pending) if (each.reads-- === 0) each.apply();
      pending = pending.filter(({ reads }) => reads >= 0);
      return show(urn);
    },
    searchAcrossLineage({ input }: { input: Search }) {
      const { urn = '', searchFlags, orFilters } = input;
      if (orFilters?.[0]?.and[0]?.values.join() !== '1') throw new Error('Only degree 1 is served here.');
      if (searchFlags?.skipCache || !cache.has(urn))
        cache.set(
          urn,
          things.filter(({ upstream }) => upstream?.includes(urn)),
        );
      const { total, page } = paged(cache.get(urn) ?? [], input, 10);
      const { isPartial, truncatedChildren = false } = faults;
      return {
        total,
        isPartial,
        searchResults: page.map((each) => ({ entity: show(each.urn), truncatedChildren })),
      };
    },
    searchAcrossEntities({ input }: { input: Search }) {
      const filters = input.orFilters?.[0]?.and ?? [];
      const found = things.filter(
        ({ urn }) =>
          input.types?.includes(typeOf(urn)[1] ?? '') &&
          filters.every(({ values }) => values.some((value) => urn.includes(value))),
      );
      const { total, page } = paged(found, input, 10);
      return { total, searchResults: page.map(({ urn }) => ({ entity: show(urn) })) };
    },
    listQueries({ input }: { input: Place & { datasetUrn: string } }) {
      const dataset = show(input.datasetUrn);
      const all = (stored(input.datasetUrn).queries ?? []).map(
        ({ sql, user = '_ingestion', columns = [] }, at) => ({
          urn: `urn:li:query:${at}`,
          properties: { statement: { value: sql }, lastModified: { actor: `urn:li:corpuser:${user}` } },
          subjects: [{ dataset }, ...columns.map((fieldPath) => ({ dataset, schemaField: { fieldPath } }))],
        }),
      );
      const { total, page } = paged(all, input, 100);
      return { total, queries: page };
    },
    upsertDataContract({ input }: { input: { entityUrn: string; state?: string } }) {
      write(() => (stored(input.entityUrn).contract = { state: 'ACTIVE', ...input }));
      return { urn: 'urn:li:dataContract:1' };
    },
    addLink({ input }: { input: { resourceUrn: string; linkUrl: string; label: string } }) {
      const thing = stored(input.resourceUrn);
      const { linkUrl: url, label } = input;
      if (thing.links?.some((link) => link.url === url && link.label === label))
        throw new Error('The link exists.');
      write(() => (thing.links = [...(thing.links ?? []), { url, label }]));
      return true;
    },
  };
}
