// How long other requests wait while the dispatcher works on 100,000 past runs.
// PostgreSQL is the empty database that BENCH_POSTGRES_URL names, or else a private server.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { sql } from 'kysely';
import { loadConfig } from '../dist/orchestrator/config/config.js';
import { runHousekeeping } from '../dist/orchestrator/incidents/housekeeping.js';
import { listen } from '../dist/orchestrator/server/server.js';
import { pages } from '../dist/orchestrator/server/web/pages.js';
import { createService } from '../dist/orchestrator/service.js';
import { openStore } from '../dist/orchestrator/store/open-store.js';
import { median, secondsOf, verdict } from './measure.mjs';
import { onEachStore } from './postgres.mjs';

const [RUNS, PIPELINES, ROUNDS] = [100_000, 500, 3];
const MAX_WAIT_MS = 100;
const DOCUMENT = JSON.stringify({ text: 'x'.repeat(1000) });

writeFileSync('midwatch.json', JSON.stringify({ version: 1, pipelines: [] }));
const config = await loadConfig();

/** One run every five minutes until now, each with its incident and its trigger. Half have a merged pull request. */
async function makeHistory(db, isPostgres) {
  const time = isPostgres
    ? `to_char(now() at time zone 'utc' - n * interval '5 minutes', 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"')`
    : `strftime('%Y-%m-%dT%H:%M:%fZ', 'now', (-5 * n) || ' minutes')`;
  const id = `'r' || (${2 * RUNS} - n)`;
  const insert = (table, row, step = 1) =>
    sql
      .raw(
        `insert into ${table} (${Object.keys(row).join()})
         with recursive numbers (n) as (select ${step} union all select n + ${step} from numbers where n < ${RUNS})
         select ${Object.values(row).join()} from numbers`,
      )
      .execute(db);
  const document = `'${DOCUMENT}'`;
  await insert('runs', {
    id,
    workflow: `'fix-broken-pipeline'`,
    pipeline_id: `'etl-' || (n % ${PIPELINES})`,
    request: document,
    report: document,
    diff: document,
    state: `'ended'`,
    outcome: `case n % 2 when 0 then 'pull_request' else 'retry' end`,
    created_at: time,
    ended_at: time,
    turns: 'n % 17',
    cost_usd: '(n % 97) / 100.0',
    event_count: 0,
    incident_id: id,
  });
  await insert('incidents', {
    id,
    scope: id,
    cause: id,
    last_alert_at: time,
    closed_at: time,
    facts: `'{"alerts":2}'`,
  });
  await insert(
    'pull_requests',
    { run_id: id, state: `'merged'`, number: 'n', closed_at: time, facts: `'{}'` },
    2,
  );
  await insert('triggers', { id, received_at: time, body: document, run_ids: `'[]'` });
  if (isPostgres) await sql`vacuum analyze`.execute(db);
}

/** The longest time for which the event loop stood still, which is how long any request could have waited. */
async function measureWait(name, work, rounds = ROUNDS) {
  const [waits, seconds] = [[], []];
  for (let round = 0; round < rounds; round++) {
    const delay = monitorEventLoopDelay({ resolution: 1 });
    delay.enable();
    await sleep(10);
    seconds.push(await secondsOf(work));
    await sleep(10);
    delay.disable();
    waits.push(Math.round(delay.max / 1e6));
  }
  const wait = median(waits);
  verdict(
    wait <= MAX_WAIT_MS,
    `longest wait during ${name}: ${wait} ms, at most ${MAX_WAIT_MS} (it took ${median(seconds).toFixed(2)} s)`,
  );
}

async function measure(store, url) {
  const db = await openStore(url);
  await makeHistory(db, Boolean(url));
  const log = () => {};
  const { dispatcherApi, stores } = createService({ db, config, overrides: {}, launcher: () => ({}), log });
  const server = await listen({
    dispatcherApi,
    config,
    log,
    env: {},
    host: '127.0.0.1',
    port: 0,
    pages: () => pages({ db }),
  });
  const view = (path, expected) => async () =>
    assert.match(await (await fetch(server.url + path)).text(), expected);

  await view('/readyz', /ok/)();
  await measureWait(`the scorecard on ${store}`, view('/scorecard?since=all', /from 200,000 alerts/));
  await measureWait('that of one pipeline', view('/scorecard?since=all&pipeline=etl-7', /from 400 alerts/));
  await measureWait('/metrics', view('/metrics', /outcome="retry"} 50000/));
  await measureWait('housekeeping with a backlog', () => runHousekeeping(stores), 1);
  await measureWait('housekeeping', () => runHousekeeping(stores));
  await server.close();
  await db.destroy();
}

await onEachStore('the scorecard', measure);
