// PostgreSQL is measured too when BENCH_POSTGRES_URL names an empty database.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { sql } from 'kysely';
import { loadConfig } from '../dist/orchestrator/config/config.js';
import { createService } from '../dist/orchestrator/service.js';
import { openStore } from '../dist/orchestrator/store/open-store.js';
import { atMost, secondsOf, verdict } from './measure.mjs';

const TRIGGERS = Number(process.env.BENCH_TRIGGERS ?? 10_000);
const [SENDERS, PIPELINES, PAST_RUNS] = [32, 100, 100_000];

writeFileSync(
  'midwatch.json',
  JSON.stringify({ version: 1, pipelines: [{ id: '*', repo: 'https://example.com/acme/analytics' }] }),
);
const config = await loadConfig();
const triggerOf = (at) => ({
  source: 'api',
  workflow: 'fix-broken-pipeline',
  pipeline_id: `etl-${at % PIPELINES}`,
  status: 'failed',
  key: randomUUID(),
  failures: [{ node: 'orders', error: 'Referenced column "total" not found' }],
  invocation: {},
});

/** Each sender waits for its answer, which comes only after the commit. */
function sendAll(send) {
  let next = 0;
  const sender = async () => {
    while (next < TRIGGERS) await send(triggerOf(next++));
  };
  return secondsOf(() => Promise.all(Array.from({ length: SENDERS }, sender)));
}

async function measure(store, url) {
  const db = await openStore(url);
  const { desk } = createService({ db, config, overrides: {}, launcher: () => ({}), log: () => {} });
  await sql`create table bare (id text primary key, body text)`.execute(db);
  const bare = await sendAll((trigger) =>
    sql`insert into bare values (${trigger.key}, ${JSON.stringify(trigger)})`.execute(db),
  );
  const fresh = await sendAll((trigger) => desk.accept(trigger));
  atMost(2, `intake on ${store}, to bare commits`, fresh, bare);

  const past = {
    ...(await db.selectFrom('runs').selectAll().executeTakeFirstOrThrow()),
    state: 'ended',
    settled: 1,
  };
  for (let at = 0; at < PAST_RUNS; at += 250)
    await db
      .insertInto('runs')
      .values(Array.from({ length: 250 }, (_, more) => ({ ...past, id: `past${at + more}` })))
      .execute();
  atMost(
    1.25,
    'the same with 100,000 past runs, to none',
    await sendAll((trigger) => desk.accept(trigger)),
    fresh,
  );
  const { rows } = await sql`select count(*) as stored from triggers`.execute(db);
  assert.equal(Number(rows[0].stored), 2 * TRIGGERS);
  await db.destroy();
}

await measure('SQLite', '');
if (process.env.BENCH_POSTGRES_URL) await measure('PostgreSQL', process.env.BENCH_POSTGRES_URL);
else console.log('SKIP  intake on PostgreSQL: set BENCH_POSTGRES_URL to an empty database');
const megabytes = Math.round(process.resourceUsage().maxRSS / 1024);
verdict(megabytes < 200, `intake's peak memory: ${megabytes} MB, under 200`);
