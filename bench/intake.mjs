// PostgreSQL is the empty database that BENCH_POSTGRES_URL names, or else a private server.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { sql } from 'kysely';
import { loadConfig, getWorkflow } from '../dist/orchestrator/config/config.js';
import { createService } from '../dist/orchestrator/service.js';
import { openStore } from '../dist/orchestrator/store/open-store.js';
import { atMost, secondsOf, verdict } from './measure.mjs';
import { onEachStore } from './postgres.mjs';

const TRIGGERS = Number(process.env.BENCH_TRIGGERS ?? 10_000);
const [SENDERS, PIPELINES, PAST_RUNS, TURN] = [32, 100, 100_000, 1000];

writeFileSync(
  'midwatch.json',
  JSON.stringify({ version: 1, pipelines: [{ id: '*', repo: 'https://example.com/acme/analytics' }] }),
);
const config = await loadConfig();
// With a channel, each trigger also queues an update of its incident's message. Nothing delivers it.
const notifications = { slack: '#alerts' };
config.workflows.push({ ...getWorkflow(config, 'fix-broken-pipeline'), name: 'notified', notifications });
const WORKFLOWS = 2;
const buildTrigger = (at) => ({
  source: 'api',
  workflow: 'fix-broken-pipeline',
  pipeline_id: `etl-${at % PIPELINES}`,
  status: 'failed',
  key: randomUUID(),
  failures: [{ node: 'orders', error: 'Referenced column "total" not found' }],
  invocation: {},
});

/** The seconds that each way takes for all the triggers. They take turns, so that a busy moment slows them all. */
async function sendAll(...ways) {
  const seconds = ways.map(() => 0);
  for (let first = 0; first < TRIGGERS; first += TURN)
    for (const [at, send] of ways.entries()) {
      let next = first;
      // Each sender waits for its response, which comes only after the commit.
      const sender = async () => {
        while (next < Math.min(first + TURN, TRIGGERS)) await send(buildTrigger(next++));
      };
      seconds[at] += await secondsOf(() => Promise.all(Array.from({ length: SENDERS }, sender)));
    }
  return seconds;
}

/** Ends what is open, and copies it until there are enough past runs, each with its incident. */
async function makeHistory(db) {
  const long_ago = '2020-01-01T00:00:00.000Z';
  await db.updateTable('runs').set({ state: 'ended', settled: 1, ended_at: long_ago }).execute();
  await db.updateTable('incidents').set({ closed_at: long_ago }).execute();
  for (const table of ['incidents', 'runs']) {
    // SQLite would hold in memory all that it copies within one table.
    await sql.raw(`create table seed_${table} as select * from ${table}`).execute(db);
    const seed = await db.selectFrom(table).selectAll().execute();
    const columns = Object.keys(seed[0]);
    const copied = columns.map((name) => (/^(incident_)?id$/.test(name) ? `${name} || n` : name));
    await sql
      .raw(
        `insert into ${table} (${columns.join()})
         with recursive copies (n) as (select 1 union all select n + 1 from copies where n < ${PAST_RUNS / seed.length})
         select ${copied.join()} from copies cross join seed_${table}`,
      )
      .execute(db);
  }
}

async function assertNoneLost(db, rounds) {
  const { rows } = await sql`select count(*) as stored from triggers`.execute(db);
  assert.equal(Number(rows[0].stored), rounds * WORKFLOWS * TRIGGERS);
  const open = await db.selectFrom('incidents').select('facts').where('closed_at', 'is', null).execute();
  assert.equal(open.length, WORKFLOWS * Math.min(PIPELINES, TRIGGERS));
  assert.equal(
    open.reduce((alerts, { facts }) => alerts + JSON.parse(facts).alerts, 0),
    WORKFLOWS * TRIGGERS,
  );
}

async function measure(store, url) {
  const db = await openStore(url);
  const { dispatcherApi } = createService({ db, config, overrides: {}, launcher: () => ({}), log: () => {} });
  await sql`create table bare (id text primary key, body text)`.execute(db);
  const insert = (trigger) =>
    sql`insert into bare values (${trigger.key}, ${JSON.stringify(trigger)})`.execute(db);

  const ways = [
    insert,
    dispatcherApi.accept,
    (trigger) => dispatcherApi.accept({ ...trigger, workflow: 'notified' }),
  ];

  const [bare, fresh, notified] = await sendAll(...ways);
  await assertNoneLost(db, 1);
  atMost(2, `intake on ${store}, to bare commits`, fresh, bare);
  atMost(2, 'the same with a Slack channel', notified, bare);

  await makeHistory(db);
  // Otherwise the server would digest the history while it is being timed.
  if (url) await sql`vacuum analyze`.execute(db);
  const [bareLater, later, notifiedLater] = await sendAll(...ways);
  await assertNoneLost(db, 2);
  // The disk's pace drifts between the two halves, and the bare commits show by how much.
  atMost(
    1.25,
    'both with 100,000 past runs, to none',
    later + notifiedLater,
    ((fresh + notified) * bareLater) / bare,
  );
  await db.destroy();
}

await onEachStore('intake', measure);
const megabytes = Math.round(process.resourceUsage().maxRSS / 1024);
verdict(megabytes < 200, `intake's peak memory: ${megabytes} MB, under 200`);
