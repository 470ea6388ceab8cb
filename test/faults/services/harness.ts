import type { Kysely } from 'kysely';
import { onTestFinished } from 'vitest';
import { type Config, loadConfig } from '../../../orchestrator/config/config.js';
import type { DispatcherOptions } from '../../../orchestrator/dispatch/dispatcher.js';
import { createService } from '../../../orchestrator/service.js';
import { noticeSchema } from '../../../orchestrator/store/notice.js';
import type { Tables } from '../../../orchestrator/store/tables.js';
import { tempDir } from '../../support/repo.js';

/** One replica on this store, with this launcher. Every `etl-*` pipeline is known. */
export async function replicaOn(
  db: Kysely<Tables>,
  launcherFor: (config: Config) => DispatcherOptions['launcher'],
  settings: object = {},
) {
  onTestFinished(() => db.destroy());
  const pipelines = [{ id: 'etl-*', repo: 'https://git.example.com/acme/etl' }];
  const config = await loadConfig(
    tempDir({
      'midwatch.json': JSON.stringify({ version: 1, pipelines, ...settings }),
      'workflows/fix-broken-pipeline.json': JSON.stringify({ notifications: { slack: '#alerts' } }),
    }),
  );
  const logs: string[] = [];
  const log = (_level: string, message: string) => void logs.push(message);
  return {
    ...createService({ db, config, overrides: {}, launcher: launcherFor(config), log }),
    logs,
    notices: async () =>
      (await db.selectFrom('outbox').select('notice').execute()).map(({ notice }) =>
        noticeSchema.parse(JSON.parse(notice)),
      ),
  };
}
