import { spawn } from 'node:child_process';
import { loadConfig } from '../../orchestrator/config/config.js';
import { chooseLauncher } from '../../orchestrator/launchers/choose.js';
import { listen } from '../../orchestrator/server/server.js';
import { pages } from '../../orchestrator/server/web/pages.js';
import { createService } from '../../orchestrator/service.js';
import { openJobTokens } from '../../orchestrator/store/job-tokens.js';
import { openStore } from '../../orchestrator/store/open-store.js';
import { upsertPullRequest } from '../../orchestrator/store/pull-requests.js';

/** Serves the demo's store on loopback until it is interrupted. No dispatcher runs, so nothing new starts. */
export async function serveDemo(folder: string, port: number): Promise<void> {
  const stopped = new Promise((resolve) =>
    ['SIGINT', 'SIGTERM', 'SIGHUP'].forEach((signal) => process.once(signal, resolve)),
  );
  const config = await loadConfig(folder);
  const log = () => {};
  const db = await openStore();
  try {
    const launcher = await chooseLauncher(config, await openJobTokens(db));
    const { dispatcherApi } = createService({ db, config, overrides: {}, log, launcher });
    const server = await listen({
      dispatcherApi,
      config,
      host: '127.0.0.1',
      port,
      log,
      env: {},
      pages: (token) => pages({ db }, token),
    });
    console.log(`The demo's runs are at ${server.url}/runs\nPress Ctrl-C to stop, and to delete them.`);
    if (process.stdout.isTTY) openBrowser(`${server.url}/runs`);
    await stopped;
    await server.close();
  } finally {
    await db.destroy();
  }
}

/** The demo has no GitHub to poll, so it records its own merge. */
export async function recordDemoMerge(run_id: string): Promise<void> {
  const db = await openStore();
  const merge = { state: 'merged', closed_at: new Date().toISOString() } as const;
  await upsertPullRequest(db, run_id, merge).finally(() => db.destroy());
}

/** Where there is no browser, the printed address is enough. */
function openBrowser(url: string): void {
  const opener = process.platform === 'darwin' ? 'open' : 'xdg-open';
  spawn(opener, [url], { stdio: 'ignore', detached: true })
    .on('error', () => {})
    .unref();
}
