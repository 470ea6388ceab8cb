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
    const branches = Array.from({ length: ROUNDS }, (_, round) => `r${round}`);
    const { start, pulls, slack } = await served(gitea, 'soak', {}, env, branches);
    const acknowledged = new Map<string, string>();

    for (const [round, share] of fc
      .sample(fc.noBias(fc.nat(1000)), { seed: SEED, numRuns: ROUNDS })
      .entries()) {
      const server = await start();
      const killed = sleep((share / 1000) * LATEST_KILL_MS).then(() => server.stop('SIGKILL'));
      // A new failure and repeats of the last one, until the dispatcher dies. Every third is in two pipelines.
      const pipelines = [`r${round}-a`, `r${Math.max(0, round - 1)}-a`, `r${round}-${round % 3 ? 'a' : 'b'}`];
      for (let sent = 0; ; sent++) {
        const pipeline_id = pipelines[sent % pipelines.length] ?? '';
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
    const pipelineOf = (run: object) => String(Reflect.get(run, 'pipeline_id'));
    const branchesOf = (some: object[]) => some.map((run) => pipelineOf(run).slice(0, -2)).sort();
    const fixes = runs.filter(({ outcome }) => outcome === 'pull_request');
    const repeats = runs.filter((run) => !fixes.includes(run));
    expect(fixes.length).toBeGreaterThan(0);
    expect(new Set(runs.map(pipelineOf)).size).toBe(runs.length);
    expect(branchesOf(fixes)).toEqual([...new Set(branchesOf(runs))]);
    expect(repeats).toMatchObject(repeats.map(() => ({ outcome: 'nothing_to_do', same_as: {} })));
    expect((await pulls()).sort()).toEqual(fixes.map(({ branch }) => String(branch)).sort());
    // One with the result of each fix, and one in its thread for each repeat.
    await expect.poll(() => slack.replies().length, PATIENCE).toBe(runs.length);
    expect(slack.posts()).toHaveLength(runs.length);
  },
  180_000 + ROUNDS * 30_000,
);
