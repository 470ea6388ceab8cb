import { onTestFinished } from 'vitest';
import { Watcher } from '../../../../orchestrator/warehouses/snowflake/watcher.js';
import { deployment } from '../../../support/service.js';
import type { Settings } from '../../../support/snowflake-setup.js';

export const REPO = 'https://git.example.com/acme/etl';
export const SCAN_WORKFLOW = {
  'workflows/scan.json': JSON.stringify({
    instructions: ['instructions/scan.md'],
    model: 'opus',
    max_turns: 1,
    timeout_minutes: 1,
    max_cost_usd: 1,
  }),
  'instructions/scan.md': 'Look.',
};

/** Replicas with a new store and the real clock, whose polls and Jobs the test runs by hand. */
export async function watching(settings: Settings, env: NodeJS.ProcessEnv, store = 'SQLite', replicas = 1) {
  const service = await deployment(store, settings, replicas, SCAN_WORKFLOW);
  // Each read advances this clock, and the cursor must not start in the future.
  service.clock.now = Date.now() - 5;
  const { config } = service;
  async function start(replica = 0) {
    const { stores, dispatcherApi } = service.replicas[replica] ?? service;
    const watcher = new Watcher({ config, stores, dispatcherApi, log: () => {} }, env);
    onTestFinished(() => watcher.close());
    await watcher.start();
    return watcher;
  }
  const runs = async () => (await service.store.list({ limit: 200 })).reverse();
  return { ...service, start, runs, watcher: await start() };
}
