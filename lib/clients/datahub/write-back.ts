// Writes contracts and merge decisions to DataHub, and reads each record back.
import { createHash } from 'node:crypto';
import { z } from 'zod';
import type { DatahubSettings } from '../../contracts/datahub-settings.js';
import type { Proof, TableChange } from '../../contracts/proof.js';
import { attempt, type Connection, Datahub, DatahubError } from './client.js';
import { describeAmbiguity, dotted, findMatches, type Match } from './datasets.js';
import { listSchema, urnSchema } from './shapes.js';

const READ_BACK_RETRIES = 4;

const RECORDS = {
  text: `query records($urn: String!) {
    dataset(urn: $urn) { contract { urn status { state } } institutionalMemory { elements { url label } } }
  }`,
  answer: z.object({
    dataset: z.object({
      contract: urnSchema.extend({ status: z.object({ state: z.string() }).nullish() }).nullable(),
      institutionalMemory: z
        .object({ elements: listSchema(z.object({ url: z.string(), label: z.string() })) })
        .nullable(),
    }),
  }),
};

const ASSERTIONS = {
  text: `query assertions($urn: String!, $start: Int!, $count: Int!) {
    dataset(urn: $urn) { assertions(start: $start, count: $count) { total items: assertions { urn info { type } } } }
  }`,
  answer: z.object({
    dataset: z.object({
      assertions: z.object({
        total: z.number(),
        items: listSchema(urnSchema.extend({ info: z.object({ type: z.string() }).nullish() })),
      }),
    }),
  }),
};

const PROPOSE_CONTRACT = {
  text: `mutation proposeContract($input: UpsertDataContractInput!) { upsertDataContract(input: $input) { urn } }`,
  answer: z.object({ upsertDataContract: urnSchema }),
};

const ADD_LINK = {
  text: `mutation addLink($input: AddLinkInput!) { addLink(input: $input) }`,
  answer: z.object({ addLink: z.boolean().nullable() }),
};

export interface WriteBackInput extends Omit<Connection, 'settings'> {
  /** Nothing is sent unless `write_back` is true. */
  settings: DatahubSettings | undefined;
  proof: Pick<Proof, 'verdict' | 'tables'>;
  /** Set only once GitHub reports the pull request as merged. */
  merge?: Merge;
}

interface Merge {
  pull_request_url: string;
  commit: string;
  /** Absent: nobody approved it, and the record says so. */
  approver?: string;
  proof_digest: string;
}

interface Written {
  table: string;
  record: 'contract' | 'decision';
  /** `confirmed`: written, and read back. `kept`: there was one already. `unconfirmed`: sent, and not read back. */
  status: 'confirmed' | 'kept' | 'unconfirmed' | 'failed';
  /** A whole sentence. */
  message: string;
}

interface WriteBackResult {
  /** False when any record is `unconfirmed` or `failed`. */
  ok: boolean;
  records: Written[];
}

type WriteResult = [status: Written['status'], what: string];

/** Safe to repeat. DataHub errors are returned in the result, not thrown. */
export async function writeBack(input: WriteBackInput): Promise<WriteBackResult> {
  const { settings, proof, merge, ...rest } = input;
  const records: Written[] = [];
  // A blocked change is not going to ship, so it proposes nothing.
  if (!settings?.write_back || (proof.verdict === 'block' && !merge)) return { ok: true, records };
  const datahub = new Datahub({ settings, ...rest });
  for (const { name, relation } of proof.tables.filter(isAffected)) {
    const table = relation ? dotted(relation) : name;
    const match = await attempt(() => findOnlyMatch(datahub, relation));
    const write = async (record: Written['record'], ensure: (match: Match) => Promise<WriteResult>) => {
      const result = match instanceof DatahubError ? match : await attempt(() => ensure(match));
      const [status, what]: WriteResult =
        result instanceof DatahubError ? ['failed', `was not written: ${result.message}`] : result;
      records.push({ table, record, status, message: `The ${record} for ${table} ${what}.` });
    };
    await write('contract', (found) => ensureContract(datahub, found));
    if (merge) await write('decision', (found) => ensureDecision(datahub, found, proof.verdict, merge));
  }
  return { ok: records.every(({ status }) => status === 'confirmed' || status === 'kept'), records };
}

/** False for an unchanged table, and for a new one, which DataHub has not ingested yet. */
function isAffected({ rows, rows_before, rows_after, ...change }: TableChange): boolean {
  if (rows_before === null && rows_after !== null) return false;
  const columns = change.added_columns.length + change.removed_columns.length + change.retyped_columns.length;
  return !rows || columns + rows.added + rows.removed + rows.changed > 0;
}

async function findOnlyMatch(datahub: Datahub, relation: TableChange['relation']): Promise<Match> {
  if (!relation) throw new DatahubError('the proof does not say which table it is');
  const matches = await findMatches(datahub, relation);
  if (matches[0] && matches.length === 1) return matches[0];
  throw new DatahubError(describeAmbiguity(matches));
}

/** An upsert replaces a contract whole, so one that exists is left alone, in whatever state. */
async function ensureContract(datahub: Datahub, { urns }: Match): Promise<WriteResult> {
  for (const urn of urns) {
    const { contract } = await queryRecords(datahub, urn);
    if (contract) return ['kept', `is ${contract.status?.state ?? 'there'} already, and was left as it is`];
  }
  const [entityUrn = ''] = urns;
  // DataHub finds a contract through an index that lags. With a fixed id, a quick repeat makes no second one.
  const id = `midwatch-${createHash('sha256').update(entityUrn).digest('hex').slice(0, 32)}`;
  const input = { entityUrn, id, state: 'PENDING', ...(await queryAssertions(datahub, urns)) };
  await datahub.ask(PROPOSE_CONTRACT, { input });
  return readBack(datahub, entityUrn, ({ contract }) => contract?.status?.state === 'PENDING');
}

/** The assertions that DataHub already has, such as dbt's tests. midwatch adds none, and reports no result. */
async function queryAssertions(datahub: Datahub, urns: string[]) {
  const lists = { schema: new Set<string>(), freshness: new Set<string>(), dataQuality: new Set<string>() };
  for (const urn of urns) {
    const { items, shortfall } = await datahub.all(
      async (page) => (await datahub.ask(ASSERTIONS, { urn, ...page })).dataset.assertions,
    );
    if (shortfall) throw new DatahubError(`of its assertions, ${shortfall}`);
    for (const { urn: assertion, info } of items) {
      const kind =
        info?.type === 'DATA_SCHEMA' ? 'schema' : info?.type === 'FRESHNESS' ? 'freshness' : 'dataQuality';
      lists[kind].add(assertion);
    }
  }
  return Object.fromEntries(
    Object.entries(lists).map(([kind, list]) => [kind, [...list].map((assertionUrn) => ({ assertionUrn }))]),
  );
}

/** A link in the dataset's documentation: it needs no setup in DataHub, and overwrites no existing text. */
async function ensureDecision(
  datahub: Datahub,
  { urns: [resourceUrn = ''] }: Match,
  verdict: Proof['verdict'],
  { pull_request_url: linkUrl, commit, approver, proof_digest }: Merge,
): Promise<WriteResult> {
  const approval = approver ? `approved by ${approver}` : 'no approval recorded';
  const label = `midwatch: merged ${commit}, verdict ${verdict}, ${approval}, proof ${proof_digest}`;
  const isThere = ({ institutionalMemory }: Records) =>
    institutionalMemory?.elements.some((link) => link.url === linkUrl && link.label === label) ?? false;
  if (isThere(await queryRecords(datahub, resourceUrn))) return ['kept', 'is recorded already'];
  await datahub.ask(ADD_LINK, { input: { resourceUrn, linkUrl, label } });
  return readBack(datahub, resourceUrn, isThere);
}

type Records = Awaited<ReturnType<typeof queryRecords>>;

async function queryRecords(datahub: Datahub, urn: string) {
  return (await datahub.ask(RECORDS, { urn })).dataset;
}

async function readBack(
  datahub: Datahub,
  urn: string,
  isThere: (records: Records) => boolean,
): Promise<WriteResult> {
  const failure = await attempt(() =>
    datahub.retry(READ_BACK_RETRIES, DatahubError, async () => {
      if (!isThere(await queryRecords(datahub, urn))) throw new DatahubError('DataHub does not show it');
    }),
  );
  return failure
    ? ['unconfirmed', `was sent, and could not be read back: ${failure.message}`]
    : ['confirmed', 'was written, and read back'];
}
