// The CPU that an alert costs the dispatcher, with its queue running, however many incidents are open.
import { writeFileSync } from 'node:fs';
import { PostgresAdapter, sql } from 'kysely';
import { getWorkflow, loadConfig } from '../dist/orchestrator/config/config.js';
import { createService } from '../dist/orchestrator/service.js';
import { openStore } from '../dist/orchestrator/store/open-store.js';
import { openSqlite } from '../dist/orchestrator/store/sqlite.js';
import { atMost, median, secondsOf } from './measure.mjs';
import { privatePostgres } from './postgres.mjs';

const [OPEN, ALERTS, ROUNDS] = [3000, 100, 7];

writeFileSync(
  'midwatch.json',
  JSON.stringify({ version: 1, pipelines: [{ id: '*', repo: 'https://example.com/acme/analytics' }] }),
);
const config = await loadConfig();
getWorkflow(config, 'fix-broken-pipeline').notifications = { slack: '#alerts' };
// Jobs that never end, so that nearly every incident's run waits in the queue.
const launcher = () => ({
  ensure: async () => true,
  inspect: async () => ({ state: 'running', stage: 'repair' }),
});

const fail = (pipeline_id, name, more) => ({
  source: 'api',
  workflow: 'fix-broken-pipeline',
  pipeline_id,
  status: 'failed',
  failures: [{ node: `model_${name}`, error: `Referenced column "column_${name}" not found` }],
  invocation: {},
  ...more,
});
let opened = 0;
const KINDS = {
  'a repeated alert': () => fail('etl', 0),
  'one that lists what passed': () => fail('etl', 0, { passed: ['customers', 'payments'] }),
  'a new failure': () => fail(`new-${opened++}`, 0),
};

/** Half of the incidents are in one pipeline, and the others in one each. */
async function deploy(db, incidents) {
  const service = createService({ db, config, overrides: {}, launcher, log: () => {} });
  const triggers = Array.from({ length: incidents }, (_, n) => fail(n % 2 ? `etl-${n}` : 'etl', n));
  await Promise.all(triggers.map(service.dispatcherApi.accept));
  // A pipeline is busy, so that the queue has a run to look at on both sides.
  await service.dispatcherApi.accept(fail('etl', 'waiting'));
  await service.dispatcher.reconcile();
  // As its autovacuum would.
  if (db.getExecutor().adapter instanceof PostgresAdapter) await sql`analyze`.execute(db);
  return service;
}

/** The worst case: the queue is looked at after every alert. */
async function sendAlerts({ dispatcherApi, dispatcher }, build) {
  for (let sent = 0; sent < ALERTS; sent++) {
    await dispatcherApi.accept(build());
    await dispatcher.reconcile();
  }
}

async function cpuSecondsOf(work) {
  const before = process.cpuUsage();
  await work();
  const { user, system } = process.cpuUsage(before);
  return (user + system) / 1e6;
}

async function measure(store, cost, open) {
  const stores = [await open('few'), await open('many')];
  const [few, many] = [await deploy(stores[0], 1), await deploy(stores[1], OPEN)];
  for (const [kind, build] of Object.entries(KINDS)) {
    const [withFew, withMany] = [[], []];
    for (let round = 0; round < ROUNDS; round++) {
      withFew.push(await cost(() => sendAlerts(few, build)));
      withMany.push(await cost(() => sendAlerts(many, build)));
    }
    atMost(1.5, `${kind} on ${store}, with 3,000 incidents open`, median(withMany), median(withFew));
  }
  for (const db of stores) await db.destroy();
}

await measure('SQLite (CPU)', cpuSecondsOf, (name) => openSqlite(`${name}.db`));
const postgres = await privatePostgres();
if (!postgres) console.log('SKIP  alerts on PostgreSQL: install its server');
else
  // Elapsed time, which includes the server's work.
  await measure('PostgreSQL (time)', secondsOf, async (name) => {
    const admin = await openStore(postgres);
    await sql`create database ${sql.id(name)}`.execute(admin);
    await admin.destroy();
    return openStore(Object.assign(new URL(postgres), { pathname: name }).href);
  });
