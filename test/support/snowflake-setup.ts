import { randomUUID } from 'node:crypto';
import { literal } from '../../lib/warehouses/snowflake/names.js';
import { midwatch } from './cli.js';
import { tempDir } from './repo.js';
import { newKeyPair, type Snowflake } from './snowflake.js';

export interface Settings {
  pipelines: object[];
  snowflake?: object;
  [key: string]: unknown;
}

/**
 * Runs `midwatch snowflake setup --apply`, so create production's databases first. `midwatch serve` takes the
 * `cwd` and `env` that come back, and polls five times a second from when it logs "Watching Snowflake".
 */
export async function applySetup(server: Snowflake, settings: Settings, files: Record<string, string> = {}) {
  const { account, url, adminLogin } = server;
  const snowflake = { account, url, request_seconds: 0.2, history_minutes: 0.2 / 60, ...settings.snowflake };
  const config = { version: 1, ...settings, snowflake };
  const cwd = tempDir({ 'midwatch.json': JSON.stringify(config), ...files });
  const env = {
    MIDWATCH_SNOWFLAKE_KEY: newKeyPair().privateKey,
    MIDWATCH_SNOWFLAKE_DISPATCHER_KEY: newKeyPair().privateKey,
  };
  async function apply(...flags: string[]): Promise<void> {
    const args = ['snowflake', 'setup', '--apply', '--user', adminLogin.user, ...flags];
    const asAdmin = { ...env, MIDWATCH_SNOWFLAKE_ADMIN_KEY: adminLogin.privateKey };
    const { code, stderr } = await midwatch(args, { cwd, env: asAdmin });
    if (code !== 0) throw new Error(stderr);
  }
  await apply();
  return { config, cwd, env, apply };
}

export interface TaskRun {
  /** DATABASE.SCHEMA.NAME. A task that does not exist is made. */
  name: string;
  /** By default FAILED if there is a `code`, else SUCCEEDED. */
  state?: string;
  code?: string;
  message?: string;
  sql?: string;
  /** Milliseconds since the epoch; by default, now. */
  scheduled?: number;
  completed?: number;
  graph_scheduled?: number;
  /** A second record with the same task, graph run and attempt replaces the first. */
  graph_run?: string;
  attempt?: number;
  /** It is a refresh of a dynamic table. */
  is_refresh?: boolean;
}

export async function recordTaskRun(server: Snowflake, given: TaskRun | TaskRun[]): Promise<void> {
  const now = Date.now();
  const runs = [given].flat().map((run) => ({
    state: run.code ? 'FAILED' : 'SUCCEEDED',
    scheduled: now,
    completed: run.state === 'EXECUTING' ? null : now,
    graph_scheduled: run.scheduled ?? now,
    graph_run: randomUUID(),
    attempt: 1,
    is_refresh: false,
    ...run,
  }));
  await server.admin(`standin record ${literal(JSON.stringify(runs))}`);
}
