import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, it, onTestFinished } from 'vitest';
import { startGitea } from '../support/gitea.js';
import { newDatabase, STORES } from '../support/postgres.js';
import { PATIENCE, served } from '../support/served.js';

const ROUNDS = Number(process.env.SOAK_ROUNDS ?? 3);
const SEED = Number(process.env.SOAK_SEED ?? 5);
/** From before a trigger is stored to after its pull request is open. */
const LATEST_KILL_MS = 7000;

it.each(STORES)(
  `loses and repeats nothing over ${ROUNDS} kills on %s`,
  async (store) => {
    const gitea = await startGitea();
    onTestFinished(gitea.stop);
    const env = store === 'PostgreSQL' ? { MIDWATCH_DATABASE_URL: await newDatabase() } : {};
    const { start, pulls, slack } = await served(gitea, 'soak', {}, env);
    const acknowledged = new Map<string, string>();

    for (const [round, share] of fc
      .sample(fc.noBias(fc.nat(1000)), { seed: SEED, numRuns: ROUNDS })
      .entries()) {
      const server = await start();
      const killed = sleep((share / 1000) * LATEST_KILL_MS).then(() => server.stop('SIGKILL'));
      // A new failure, and repeats of it and the last one, until the dispatcher dies.
      for (let sent = 0; ; sent++) {
        const pipeline_id = `etl-${Math.max(0, round - (sent % 2))}`;
        const id = await server
          .post({ pipeline_id, node: 'parcels', error: 'broken' })
          .catch(() => undefined);
        if (!id) break;
        expect(id).toBe(acknowledged.get(pipeline_id) ?? id);
        acknowledged.set(pipeline_id, id);
        await sleep(100);
      }
      expect((await killed).code).toBeNull();
    }

    const server = await start();
    for (const id of acknowledged.values()) await server.ended(id);
    // A trigger may have been stored just before its answer was lost.
    const runs = await Promise.all((await server.runs()).map(({ run_id }) => server.ended(run_id)));
    expect(runs.filter(({ outcome }) => outcome !== 'pull_request')).toEqual([]);
    expect(runs.length).toBeGreaterThan(0);
    expect(new Set(runs.map((run) => Reflect.get(run, 'pipeline_id'))).size).toBe(runs.length);
    expect((await pulls()).sort()).toEqual(runs.map(({ branch }) => String(branch)).sort());
    await expect.poll(() => slack.replies().length, PATIENCE).toBe(runs.length);
    expect(slack.posts()).toHaveLength(runs.length);
  },
  180_000 + ROUNDS * 30_000,
);
