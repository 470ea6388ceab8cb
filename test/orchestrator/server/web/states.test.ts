import { expect, test } from 'vitest';
import { outcomeSchema, type Report } from '../../../../lib/contracts/run-report.js';
import { DAY_MS } from '../../../../lib/util/time.js';
import { STATUSES } from '../../../../orchestrator/server/web/status.js';
import type { PullRequestRow } from '../../../../orchestrator/store/pull-requests.js';
import { updateBreaker } from '../../../../orchestrator/store/queue.js';
import { type Status, statusSchema } from '../../../../orchestrator/store/run-status.js';
import { iso, type Tables } from '../../../../orchestrator/store/tables.js';
import { STORES } from '../../../support/postgres.js';
import { REQUEST } from '../../../support/runs.js';
import { fullDiff, fullReport, site } from './site.js';

const ESCALATE = { outcome: 'escalate', next_step: 'Ask the supplier.' } as const;

async function world(kind?: string) {
  const made = await site({ kind, token: '' });
  const { url, db, clock, store, ended } = made;
  const html = async (path: string) => (await fetch(url + path)).text();
  const linked = (page: string) => page.match(/(?<=<p><a href="\/runs\/)\w+/g) ?? [];

  /** A run whose incident has these facts. */
  async function incident(facts: Record<string, string>, report: Partial<Report> = ESCALATE) {
    const run_id = await ended({ alerts: 3 }, report);
    const id = (await store.get(run_id)).destination?.incident_id ?? '';
    const all = JSON.stringify({ run_id, alerts: 3, failure: { error: 'NUL \0 and \ud800' }, ...facts });
    const closed_at = facts.closed ? iso(clock.now) : null;
    await db.updateTable('incidents').set({ facts: all, closed_at }).where('id', '=', id).execute();
    return run_id;
  }
  async function chain(state: Tables['chains']['state']) {
    const run_id = await incident({});
    const facts = JSON.stringify({ decided_by: 'ada', decided_at: iso(clock.now) });
    await db
      .insertInto('chains')
      .values({ run_id, state, expires_at: iso(clock.now), facts })
      .execute();
    return run_id;
  }
  async function proposal(state: PullRequestRow['state'], rest?: Partial<PullRequestRow>, facts = {}) {
    const id = await incident(facts, {});
    await made.recordPullRequest(id, state, rest);
    return id;
  }
  /** The words of the top box. */
  async function box(id: string) {
    const [section = ''] = /<section id="verdict"[^]*?<\/section>/.exec(await html(`/runs/${id}`)) ?? [];
    return section.replace(/<[^>]*>/g, '').replace(/\s+/g, ' ');
  }
  /** The runs under each heading of the home page. */
  async function home(query = '') {
    const sections = (await html(`/${query}`)).matchAll(/<section id="(\w+)"[^]*?<\/section>/g);
    return Object.fromEntries([...sections].map(([section, id]) => [id, linked(section).toSorted()]));
  }
  return { ...made, html, linked, incident, chain, proposal, box, home };
}

test.each(STORES)(
  'on %s, the filter, the row, the page and the home page agree on every status',
  async (kind) => {
    const { db, clock, store, start, ended, html, linked, incident, chain, proposal, box, home } =
      await world(kind);
    const unfollowed = await ended();
    clock.now += 8 * DAY_MS;
    const outcomes: Record<string, string[]> = {};
    for (const outcome of outcomeSchema.options) outcomes[outcome] = [await incident({}, { outcome })];
    const [resolved, worse] = [
      await incident({ closed: 'success' }),
      await proposal('merged', { phase: 'worse' }),
    ];
    const revert = { earlier: worse, request: { mode: 'revert' as const } };
    const [dryRevert, openRevert] = [await ended(revert), await ended(revert)];
    const scan = await ended({ request: { mode: 'scan' } }, { branch: 'midwatch/scan' });
    const outlived = await proposal('open', { phase: 'open' }, { closed: 'success' });
    const ids: Record<string, string[]> = {
      ...outcomes,
      pull_request: [...(outcomes.pull_request ?? []), openRevert, scan, outlived],
      queued: [await store.create(REQUEST, { audience: {} })],
      running: [await start()],
      retrying: [await incident({ retry_at: '2030-02-01T04:05:00.000Z' }, { outcome: 'failed' })],
      waiting: [await chain('waiting')],
      approved: [await chain('continued')],
      rejected: [await chain('rejected')],
      expired: [await chain('expired')],
      updated: [await ended({ earlier: outlived, request: { mode: 'follow_up' } })],
      unfollowed: [unfollowed],
      merged: [await proposal('merged', { phase: 'merged' })],
      worse: [worse, await ended({ earlier: worse, request: { mode: 'verify' } }, ESCALATE)],
      reverted: [await proposal('merged', { reverted_at: iso(clock.now) })],
      closed: [await proposal('closed')],
      superseded: [await proposal('superseded')],
      resolved: [
        resolved,
        await proposal('open', {}, { closed: 'success' }),
        await proposal(
          'merged',
          { facts: JSON.stringify({ resolved_at: iso(clock.now) }) },
          { closed: 'success' },
        ),
      ],
      replaced: [await incident({ run_id: resolved }), dryRevert],
      same_cause: [
        await incident({
          closed: 'merged',
          merged_into: (await store.get(worse)).destination?.incident_id ?? '',
        }),
      ],
      incident_closed: [await incident({ closed: 'cooldown' })],
    };
    expect(Object.keys(ids).toSorted()).toEqual(statusSchema.options.toSorted());
    const of = (...statuses: Status[]) => statuses.flatMap((status) => ids[status] ?? []).toSorted();

    for (const status of statusSchema.options) {
      const page = await html(`/runs?status=${status}`);
      const [, label] = STATUSES[status];
      expect(linked(page).toSorted(), status).toEqual(of(status));
      expect(page.match(/(?<=&nbsp;)[^<]+/g)).toEqual(of(status).map(() => label));
      expect(page).toContain(`selected>${label}<`);
      for (const id of of(status)) expect(await box(id)).toContain(label);
    }

    const settled = of(
      'resolved',
      'approved',
      'rejected',
      'merged',
      'closed',
      'replaced',
      'retrying',
      'same_cause',
      'incident_closed',
    );
    for (const id of settled) expect(await box(id)).not.toMatch(/Next:|Ask the supplier/);
    const boxOf = (status: Status) => box(ids[status]?.[0] ?? '');
    expect(await boxOf('retrying')).toContain('will try again at 2030-02-01 04:05 UTC');
    expect(await boxOf('replaced')).toContain('A later run replaced this one');
    expect(await boxOf('same_cause')).toContain(`same cause as run ${worse}`);
    expect(await boxOf('incident_closed')).toContain('no success was reported');

    // An approval moves its incident on to the next run, which is left out here.
    await db
      .updateTable('incidents')
      .set({ closed_at: iso(clock.now) })
      .where('facts', 'like', `%${of('approved')[0]}%`)
      .execute();
    expect(await home()).toEqual({
      worse: [worse],
      approvals: of('waiting'),
      incidents: of('escalate', 'operation', 'retry', 'advice', 'capped', 'failed', 'expired', 'reverted'),
      reviews: of('pull_request').filter((id) => id !== openRevert),
      in_progress: of('nothing_to_do', 'retrying', 'rejected', 'merged', 'closed', 'superseded'),
    });
  },
);

test('a failure that stays in the queue comes to need a person', async () => {
  const { db, clock, incident, home } = await world();
  const id = await incident({});
  await db.updateTable('runs').set({ state: 'queued' }).execute();
  expect(await home()).toEqual({ in_progress: [id] });
  clock.now += 20 * 60_000;
  expect(await home()).toEqual({ incidents: [id] });
});

test('the home page is bounded, and leads to the rest', async () => {
  const { incident, html, home } = await world();
  const ids: string[] = [];
  for (let i = 0; i < 32; i++) ids.push(await incident({}));
  expect(await home()).toEqual({ incidents: ids.slice(22) });
  expect(await html('/')).toMatch(/Open incidents \(32\)[^]*href="\/\?show=incidents"\s*>22 more/);
  expect(await html('/?show=incidents')).toMatch(/page=2"\s*>2 more/);
  expect(await home('?show=incidents&page=2')).toEqual({ incidents: ids.slice(0, 2) });
});

test.each(STORES)("on %s, a pipeline's whole name selects it alone", async (kind) => {
  const { ended, html, linked } = await world(kind);
  const [orders, eu] = [await ended({ pipeline: 'Orders' }), await ended({ pipeline: 'orders_eu' })];
  expect(linked(await html('/runs?pipeline=orders'))).toEqual([orders]);
  expect(linked(await html('/runs?pipeline=order'))).toEqual([eu, orders]);
  expect(linked(await html('/?pipeline=orders_eu'))).toEqual([eu]);
});

test('the top box gives the cause of a failed or a paused run', async () => {
  const { db, store, start, box, html } = await world();
  const failed = await start();
  await store.stop(failed, { reason: 'outage', message: 'The warehouse did not answer.' });
  expect(await box(failed)).toMatch(/The warehouse did not answer[^]*No owner is set/);

  const paused = await store.create(REQUEST, { audience: {} });
  await updateBreaker(db, { fault: '"The API key was rejected."', fault_since: '2030-01-07T02:00:00.000Z' });
  expect(await box(paused)).toMatch(/paused its runs.*2030-01-07 02:00 UTC.*The API key was rejected/);
  expect(await html('/')).toMatch(/paused its runs[^]*The API key was rejected/);
});

test('a fix with no branch offers its diff, in which a mode line stands under its own file', async () => {
  const { ended, box, html } = await world();
  const diff = `${fullDiff()}diff --git a/new.sql b/new.sql
new file mode 100644
index 0000000..3333333
--- /dev/null
+++ b/new.sql
@@ -0,0 +1 @@
+select 1
diff --git a/load.sh b/load.sh
old mode 100644
new mode 100755
`;
  const report = { ...fullReport(), branch: undefined, pull_request_url: undefined };
  for (const table of report.proof?.tables ?? [])
    table.totals = [{ column: 'paid', before: '1234567.5', after: '2000' }];
  const id = await ended({}, report, diff);
  expect(await box(id)).toContain('There is no branch');
  const page = await html(`/runs/${id}`);
  expect(page).not.toContain('undefined');
  expect(page).toContain('1,234,567.5 → 2,000');
  expect(page).toMatch(
    /<\/ins><b>new.sql<\/b><span class="dim">new file mode[^]*<\/ins><b>load.sh<\/b><span class="dim">old mode/,
  );
  expect(await html(`/runs/${id}/diff`)).toBe(diff);
});

test('a browser gets a page for an unknown path, and a program gets JSON', async () => {
  const { url } = await world();
  const browser = await fetch(`${url}/incidents`, { headers: { accept: 'text/html' } });
  expect([browser.status, browser.headers.get('content-type')]).toEqual([404, 'text/html; charset=UTF-8']);
  expect(await browser.text()).toContain('There is no page /incidents.');
  expect(await (await fetch(`${url}/incidents`)).json()).toHaveProperty('error');
});

test.each(STORES)('without %s, every page answers 503', async (kind) => {
  const { url, db, ended } = await world(kind);
  const id = await ended();
  await db.destroy();
  for (const path of ['/', '/runs', `/runs/${id}`, '/scorecard']) {
    const response = await fetch(url + path);
    expect([response.status, response.headers.get('retry-after')], path).toEqual([503, '5']);
    expect(await response.text()).toContain('<h1>midwatch cannot read its store</h1>');
  }
});
