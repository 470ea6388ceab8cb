import { expect, test } from 'vitest';
import { checkMarkdown } from '../../../agent-image/publish/check-report.js';
import { buildProofRecord, canonicalJson } from '../../../lib/contracts/record/record.js';
import { sqlPipeline } from '../../support/pipelines.js';
import { proveEach } from '../../support/proofs.js';
import { openText } from '../../support/reports.js';

const LOAD =
  'create table raw.rides as select i as id, i * 100 as fare, nullif(i % 5, 0) as zone from range(1, 51) as t(i)';
const rides = (fare: string) =>
  `create or replace table rides as select id, zone, ${fare} as fare from raw.rides`;

test("a proof says by how much a consumer's columns change, and what a new model holds", async () => {
  const files = {
    'rides.sql': rides('fare'),
    'takings.sql': 'create or replace table takings as select id, fare as paid from rides',
  };
  const project = await sqlPipeline(files, LOAD);
  const { raised, added } = await proveEach(
    project,
    {
      raised: { 'rides.sql': rides('case when id <= 10 then fare + 7 else fare end') },
      added: {
        'zones.sql': 'create or replace table zones as select id, zone, fare + 31 as fare from rides',
      },
    },
    project,
  );
  if (!raised || !added) throw new Error('A proof is missing.');

  expect(raised.consumers).toMatchObject([
    { name: 'takings', reason: 'paid differs in 10 of 50 rows (total 127,500 → 127,570).' },
  ]);
  const markdown = checkMarkdown(raised);
  expect(openText(markdown)).toMatch(
    /Affected\W+takings.*paid differs in 10[^]*Before merging, snapshot the 2 tables that it rewrites: rides, takings/,
  );
  expect(markdown).toMatch(
    /create table .*midwatch_before[^]*<details>[^]*1\. Revert the commit[^]*2\. If the change has run[^]*3\. Recompute/,
  );

  expect(added.tables[0]?.profile).toMatchObject({
    key: ['id'],
    columns: [
      { name: 'id' },
      { nulls: 10, range: { min: '1', max: '4' } },
      { nulls: 0, range: { min: '131', max: '5031' } },
    ],
  });
  expect(openText(checkMarkdown(added))).toContain('New: zones (50 rows, key id).');
  const input = {
    subject: { pipeline_id: 'p', run_id: null },
    commits: { base: null, head: null },
    patch: { sha256: null },
  };
  expect(
    canonicalJson(buildProofRecord({ ...input, proof: added }, { type: 'started', at: '' })),
  ).not.toContain('"5031"');
});

test('a difference that only a full rebuild or a later row shows is on the first screen, and in the rollback', async () => {
  const ledger = (fare: string) =>
    `create table if not exists ledger as select id, fare from rides where false;
     insert into ledger select id, ${fare} from rides where id > (select coalesce(max(id), 0) from ledger)`;
  const files = {
    'rides.sql': rides('fare'),
    'ledger.sql': ledger('fare'),
    'takings.sql': 'create or replace table takings as select id, fare as paid from ledger',
    'zones.sql': 'create or replace table zones as select id, zone from rides',
  };
  const project = await sqlPipeline(files, LOAD);
  const { loaded, capped } = await proveEach(
    project,
    {
      loaded: { 'ledger.sql': ledger('fare * 100') },
      capped: { 'rides.sql': rides('case when fare > 9000 then 0 else fare end') },
    },
    project,
  );
  if (!loaded || !capped) throw new Error('A proof is missing.');

  expect(openText(checkMarkdown(loaded))).toMatch(/No value changed.*But ledger differs/);
  expect(openText(checkMarkdown(capped))).toContain('But rides.fare differs on synthetic rows');
  for (const { consumers, rollback } of [loaded, capped]) {
    expect(consumers?.find(({ name }) => name === 'takings')?.impact).toBe('distorted');
    expect(JSON.stringify(rollback)).toContain('does not remove what the change wrote to ledger');
  }
  expect(capped.consumers?.find(({ name }) => name === 'zones')?.impact).toBe('safe');
});
