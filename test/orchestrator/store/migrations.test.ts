import { type Kysely, sql } from 'kysely';
import { describe, expect, it } from 'vitest';
import { runHousekeeping } from '../../../orchestrator/incidents/housekeeping.js';
import { migrate } from '../../../orchestrator/store/migrate.js';
import { up } from '../../../orchestrator/store/migrations/010-recurrences.js';
import {
  getPullRequest,
  listUnfollowedRuns,
  upsertPullRequest,
} from '../../../orchestrator/store/pull-requests.js';
import { loadRunView } from '../../../orchestrator/store/run-views.js';
import { iso, type Tables } from '../../../orchestrator/store/tables.js';
import { FAILURE, followed, OPENED, sha } from '../../support/followed.js';
import { STORES } from '../../support/postgres.js';
import { deployment } from '../../support/service.js';

it.each(STORES)('indexes the closed incidents that %s already holds', async (name) => {
  const { stores, send, store } = await deployment(name);
  const failures = [{ node: 'orders', error: 'Broken' }];
  await sql`drop index closed_incidents_by_cause`.execute(stores.db);
  await send({ failures });
  await send({ status: 'succeeded' });

  await up(stores.db as Kysely<unknown>);
  expect((await store.get(await send({ failures }))).request.recurrences).toBe(1);
});

const ADDED_COLUMNS = {
  runs: ['audience', 'pull_request_url', 'diff', 'patch_key'],
  pull_requests: ['audience', 'sent_alerts', 'counts_against', 'is_stale'],
  scans: ['run_id'],
};
const ADDED_INDEXES = [
  'placeholder_incidents',
  'pull_requests_by_state',
  'runs_with_pull_request',
  'runs_without_diff',
  'open_incidents_by_alert',
  'runs_by_waiting',
  'runs_with_cost',
  'runs_by_patch',
  'pull_requests_by_staleness',
];

/** Rewrites the rows as version 0.1.0 would have written them. */
async function rewriteAsRelease(db: Kysely<Tables>): Promise<void> {
  const scans = await db.selectFrom('scans').selectAll().execute();
  for (const table of ['runs', 'pull_requests'] as const) {
    const key = table === 'runs' ? 'id' : 'run_id';
    const { rows } = await sql<{ run_id: string; audience: string; sent_alerts?: string }>`
      select *, ${sql.ref(key)} as run_id from ${sql.table(table)} where audience is not null`.execute(db);
    for (const { run_id, audience, sent_alerts = '[]' } of rows) {
      const id = `${table} ${run_id}`;
      const scope = scans.find((scan) => scan.run_id === run_id)?.scope;
      const updates = [...JSON.parse(sent_alerts), { id: 'old', text: 'NUL \0 and \ud800' }];
      const facts = JSON.stringify({ run_id, audience: JSON.parse(audience), updates, is_scan: true });
      const row = {
        id,
        scope: scope ?? id,
        cause: 'scan',
        last_alert_at: iso(0),
        closed_at: scope ? null : iso(0),
      };
      await db
        .insertInto('incidents')
        .values({ ...row, facts })
        .execute();
      await db.updateTable(table).set({ incident_id: id }).where(key, '=', run_id).execute();
    }
  }
  await execute(db, [
    "update runs set pull_request = 'open' where id in (select run_id from pull_requests where counts_against is not null)",
    'delete from pull_requests where number is null',
    ...forAddedColumns((table, name) => `update ${table} set ${name} = ${name === 'is_stale' ? 0 : null}`),
  ]);
}

const forAddedColumns = (build) =>
  Object.entries(ADDED_COLUMNS).flatMap(([table, names]) => names.map((name) => build(table, name)));

async function execute(db, statements) {
  for (const statement of statements) await sql.raw(statement).execute(db);
}

const UPGRADES = {
  async before({ db }) {
    await rewriteAsRelease(db);
    await execute(db, [
      ...ADDED_INDEXES.map((name) => `drop index ${name}`),
      ...forAddedColumns((table, name) => `alter table ${table} drop column ${name}`),
      'drop table incident_keys',
      "delete from kysely_migration where name > '011'",
    ]);
    await migrate(db);
  },
  async after(stores) {
    await rewriteAsRelease(stores.db);
    await runHousekeeping(stores);
  },
};
const CASES = STORES.flatMap((name) => Object.keys(UPGRADES).map((when) => [name, when]));

describe.each(CASES)('rows that version 0.1.0 wrote to %s %s the migration', (name, when) => {
  const upgradeFromRelease = UPGRADES[when];

  it('finishes its running scan, starts its queued one, and joins each', async () => {
    const pipelines = ['a', 'b'].map((path) => ({
      id: path,
      repo: 'https://git.example.com/acme/etl',
      path,
    }));
    const { stores, send, finish, jobs, notices, dispatcherApi } = await deployment(
      name,
      { pipelines, limits: { concurrent_runs: 2 } },
      1,
      { 'workflows/code-smells.json': JSON.stringify({ notifications: { slack: '#waste' } }) },
    );
    const scan = (pipeline_id: string) => send({ workflow: 'code-smells', pipeline_id });
    const [running, queued] = [await scan('a'), await scan('b')];
    await upgradeFromRelease(stores);

    expect([await scan('a'), await scan('b'), ...jobs.keys()]).toEqual([running, queued, running]);
    await finish(running, { outcome: 'pull_request', branch: 'midwatch/a' });
    await runHousekeeping(stores);
    expect([...jobs.keys()]).toEqual([queued]);
    expect(await notices()).toMatchObject([{ kind: 'scan', run_id: running, audience: { slack: '#waste' } }]);
    expect(await dispatcherApi.stats()).toMatchObject({ open_incidents: 0, open_pull_requests: 1 });
    expect(await scan('a')).not.toBe(running);
  });

  it("keeps following a manual run's pull request, with its running follow-up", async () => {
    const { id, stores, github, wait, job, end, send, notices } = await followed(
      name,
      {},
      { isManual: true },
    );
    github.say('ada', '/midwatch Rename it.');
    await wait();
    expect(job()?.mode).toBe('follow_up');
    await upgradeFromRelease(stores);

    await end(OPENED);
    expect((await getPullRequest(stores.db, id)).sent_alerts).toEqual([{ id: 'old' }]);
    github.end(true);
    await wait();
    await send({ ...FAILURE, invocation: { commit: sha('f') } });
    await wait();
    expect((await notices()).filter(({ kind }) => kind === 'alert')).toMatchObject([
      { audience: { slack: '#alerts' }, title: expect.stringContaining('after a merge') },
    ]);
  });

  it('still counts a local branch, and recovers each diff and URL', async () => {
    const { stores, send, finish, dispatcherApi } = await deployment(name);
    const [local, published] = [await send(), await send({ pipeline_id: 'etl-other' })];
    const quoted = '````\n```diff\n+quoted in an error\n```\n````\n\n';
    await finish(local, {
      outcome: 'pull_request',
      pull_request_body: `${quoted}\`\`\`diff\n-a\n+b\n\`\`\`\n`,
    });
    await finish(published, {
      ...OPENED,
      pull_request_body: '```diff\n+c\n```\n\n_Cut to fit: 9 more lines._',
    });
    await stores.db.updateTable('pull_requests').set({ number: null }).execute();
    await upgradeFromRelease(stores);

    expect((await dispatcherApi.stats()).open_pull_requests).toBe(2);
    expect((await loadRunView(stores.db, local, Date.now()))?.diff).toEqual({
      text: '-a\n+b',
      is_truncated: false,
    });
    expect((await loadRunView(stores.db, published, Date.now()))?.diff).toEqual({
      text: '+c',
      is_truncated: true,
    });
    expect(await listUnfollowedRuns(stores.db)).toMatchObject([{ id: published }]);

    await upsertPullRequest(stores.db, local, { is_stale: 1 });
    await runHousekeeping(stores);
    expect((await dispatcherApi.stats()).open_pull_requests).toBe(1);
  });
});
