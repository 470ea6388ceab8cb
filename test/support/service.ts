import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import type { Report, RunEvent } from '../../lib/contracts/run-report.js';
import type { RunSpec } from '../../lib/contracts/run-spec.js';
import { loadConfig } from '../../orchestrator/config/config.js';
import type { Trigger } from '../../orchestrator/incidents/trigger.js';
import type { JobListener, Launcher } from '../../orchestrator/launchers/launcher.js';
import { createService } from '../../orchestrator/service.js';
import { openStore } from '../../orchestrator/store/open-store.js';
import { openSqlite } from '../../orchestrator/store/sqlite.js';
import { newDatabase } from './postgres.js';
import { tempDir } from './repo.js';
import { DIAGNOSIS } from './runs.js';

export function alert(facts: Partial<Trigger> = {}): Trigger {
  return {
    source: 'api',
    workflow: 'fix-broken-pipeline',
    pipeline_id: 'etl-shop',
    status: 'failed',
    failures: [],
    invocation: {},
    ...facts,
  };
}

/** Replicas on one store, with a clock and Jobs that only the test moves. Every `etl-*` pipeline is known. */
export async function deployment(
  store: string,
  settings: object = {},
  replicaCount = 1,
  files = {},
  overrides = {},
) {
  const folder = tempDir({
    'midwatch.json': JSON.stringify({
      version: 1,
      pipelines: [{ id: 'etl-*', repo: 'https://git.example.com/acme/etl' }],
      ...settings,
    }),
    'workflows/fix-broken-pipeline.json': JSON.stringify({ notifications: { slack: '#alerts' } }),
    ...files,
  });
  const config = await loadConfig(folder);
  const url = store === 'PostgreSQL' ? await newDatabase() : undefined;
  const clock = { now: Date.parse('2030-01-01T01:00:00Z') };
  const jobs = new Map<string, { spec: RunSpec; listener: JobListener }>();
  const launched: RunSpec[] = [];
  const launcher = (listener: JobListener): Launcher => ({
    async ensure(spec) {
      launched.push(spec);
      jobs.set(spec.run_id, { spec, listener });
      return true;
    },
    inspect: async (id) => (jobs.has(id) ? { state: 'running', stage: 'repair' } : { state: 'absent' }),
    remove: async (id) => void jobs.delete(id),
    detach: async () => {},
  });
  async function replica() {
    const db = await (url ? openStore(url) : openSqlite(join(folder, 'midwatch.db')));
    onTestFinished(() => db.destroy());
    return createService({ db, config, overrides, launcher, log: () => {}, now: () => clock.now++ });
  }
  const [first, ...others] = await Promise.all([
    replica(),
    ...Array.from({ length: replicaCount - 1 }, replica),
  ]);
  const replicas = [first, ...others];

  /** Twice: one pass removes a Job, and the next records its result. */
  async function tick() {
    for (let pass = 0; pass < 2; pass++)
      await Promise.all(replicas.map(({ dispatcher }) => dispatcher.reconcile()));
  }
  const report = (id: string, event: RunEvent) => jobs.get(id)?.listener.report(id, 'publish', event);
  return {
    ...first,
    config,
    url,
    replicas,
    clock,
    jobs,
    launched,
    tick,
    report,
    /** Returns the id of its first run. */
    send: async (facts?: Partial<Trigger>) => {
      const { run_ids } = await first.dispatcherApi.accept(alert(facts));
      await tick();
      return run_ids[0] ?? '';
    },
    finish: async (id: string, ending: Partial<Report> = {}) => {
      await report(id, { type: 'finished', report: { ...DIAGNOSIS, outcome: 'escalate', ...ending } });
      await tick();
    },
    notices: async () => {
      const rows = await first.stores.db.selectFrom('outbox').select('notice').execute();
      return rows.map(({ notice }) => JSON.parse(notice) as Record<string, unknown>);
    },
  };
}
