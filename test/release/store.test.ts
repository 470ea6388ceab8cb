import { describe, expect, it } from 'vitest';
import { midwatch } from '../support/cli.js';
import { STORES } from '../support/postgres.js';
import { tempDir } from '../support/repo.js';
import { serve } from '../support/served.js';
import { startSlack } from '../support/slack-server.js';
import { startSmtp } from '../support/smtp-server.js';
import { asIfJustWritten, deploymentOf } from './deployment.js';
import { rawStore } from './raw-store.js';
import { RELEASES } from './releases.js';

const PATIENCE = { timeout: 60_000, interval: 100 };

describe.each(RELEASES.flatMap((release) => STORES.map((kind) => [kind, release.version, release] as const)))(
  'a %s store that %s wrote',
  (kind, _, release) => {
    const dump = release.text(`store/${kind.toLowerCase()}.sql`);
    const facts = () => release.json(`store/${kind.toLowerCase()}.json`);

    it('keeps every value of every row when it is migrated', async () => {
      const home = tempDir();
      const store = await rawStore(kind, home);
      await store.restore(dump);
      const before = await store.tables();

      // It opens the store and only reads.
      expect(await midwatch(['stats'], { home, env: store.env })).toMatchObject({ code: 0 });
      const after = await store.tables();
      expect(Object.keys(before)).toContain('kysely_migration');
      for (const [table, rows] of Object.entries(before)) {
        expect(rows, table).not.toEqual([]);
        for (const row of rows) expect(after[table], table).toContainEqual(expect.objectContaining(row));
      }
    });

    it('carries on with its incidents, notices, pull request, chain, queue and scans', async () => {
      const { written_at, runs, alerts, pull_requests, slack_messages } = facts();
      const { cli, store, fill } = await deploymentOf(release, kind, pull_requests);
      await store.restore(asIfJustWritten(fill(dump), written_at));
      const [slack, smtp] = [await startSlack(), await startSmtp()];
      slack.messages.push(...slack_messages);
      const server = await serve({ ...cli, env: { ...cli.env, ...slack.env, ...smtp.env } });
      const start = async (workflow: string, params: object) =>
        (await server.call<{ run_id: string }>(`/v1/workflows/${workflow}/runs`, params)).run_id;
      const postsOn = (text: string) => slack.posts().filter(({ shown }) => shown.includes(text));
      const metrics = async () => (await fetch(`${server.url}/metrics`)).text();

      // Finished runs read as they did.
      for (const run of [runs.escalated, runs.proposed, runs.waiting, runs.scan])
        expect(await server.call(`/v1/runs/${run.run_id}`)).toMatchObject(run);

      // The notices that waited go out, before anything new could cause them.
      await expect.poll(metrics, PATIENCE).toContain('midwatch_undelivered_notices 0\n');
      const mailed = smtp.mails.map(({ text }) => text).join('\n');
      for (const run of [runs.escalated, runs.proposed, runs.waiting, runs.scan])
        expect(mailed).toContain(run.run_id);
      expect(postsOn(runs.waiting.pipeline_id)).not.toEqual([]);
      expect(JSON.stringify(slack.messages)).toContain('"action_id":"approve"');
      expect(postsOn('pairs.sql')).toHaveLength(1);

      // A repeat joins its incident.
      expect(await server.post(alerts.escalated)).toBe(runs.escalated.run_id);
      expect(await server.post(alerts.proposed)).toBe(runs.proposed.run_id);
      expect(await start('diagnose-then-fix', alerts.waiting)).toBe(runs.waiting.run_id);

      // A merge is noticed, and told in the thread that the release began.
      const [thread] = postsOn(runs.proposed.pull_request_url);
      expect(slack_messages).toContain(thread);
      pull_requests[0].merge_commit_sha = pull_requests[0].head.sha;
      await expect
        .poll(() => slack.replies().filter(({ thread_ts }) => thread_ts === thread?.ts), PATIENCE)
        .toContainEqual(expect.objectContaining({ shown: expect.stringContaining('was merged') }));

      // The chain goes on, the queued run starts, and the scan knows its finding.
      expect(await server.call('/v1/approvals')).toMatchObject({
        approvals: [{ run_id: runs.waiting.run_id }],
      });
      const { next_run_id } = await server.call<{ next_run_id: string }>(
        `/v1/approvals/${runs.waiting.run_id}`,
        { by: 'owner@example.com', decision: 'approve' },
      );
      const scan = await start('code-smells', { pipeline_id: runs.scan.pipeline_id });
      // Both reach the same patch, so one proposes it.
      const ended = [await server.ended(runs.queued.run_id), await server.ended(next_run_id)];
      const [proposer, ...others] = ended.filter(({ outcome }) => outcome === 'pull_request');
      expect([proposer?.pull_request_url, others]).toEqual([expect.stringContaining('/pull/'), []]);
      expect(ended.filter((run) => run !== proposer)).toMatchObject([
        { same_as: { run_id: proposer?.run_id } },
      ]);
      expect((await server.ended(scan)).scan?.findings).toContainEqual(
        expect.objectContaining({ rule: 'or-join', is_new: false }),
      );

      // The stored proof still has the digest that the release published, and now records the merge.
      const { pull_request_body = '' } = await server.ended(runs.proposed.run_id);
      const [, digest = ''] = /Proof digest: `(\w+)`/.exec(pull_request_body) ?? [];
      const record = (await midwatch(['runs', 'proof', runs.proposed.run_id], cli)).stdout;
      const verified = await midwatch(['verify', 'record.json', '--digest', digest], {
        cwd: tempDir({ 'record.json': record }),
      });
      expect(verified).toMatchObject({ code: 0, stdout: expect.stringContaining('merged') });

      expect(slack.posts().filter(({ shown }) => shown.includes(runs.proposed.pipeline_id))).toEqual([
        thread,
      ]);
      expect(server.output.stdout).not.toContain('"level":"error"');
    });
  },
);
