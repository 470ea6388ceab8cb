import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { Command, InvalidArgumentError } from 'commander';
import { UsageError } from '../lib/util/errors.js';
import { jsonLog as log } from '../lib/util/log.js';
import { WAREHOUSE_FORMATS } from '../lib/warehouses/registry.js';
import { openCheckout } from '../orchestrator/config/checkout.js';
import { type Config, CONFIG_FILE, findPipelineEntry, loadConfig } from '../orchestrator/config/config.js';
import { discoverPipeline, discoverPipelines } from '../orchestrator/config/discover.js';
import { checkPublishCredential } from '../orchestrator/incidents/requests.js';
import { chooseLauncher } from '../orchestrator/launchers/choose.js';
import { createMounts } from '../orchestrator/server/routes.js';
import { listen } from '../orchestrator/server/server.js';
import { pages } from '../orchestrator/server/web/pages.js';
import { createService } from '../orchestrator/service.js';
import { openJobTokens } from '../orchestrator/store/job-tokens.js';
import { openStore } from '../orchestrator/store/open-store.js';
import { CONFIG_OPTION } from './shared/options.js';

interface ServeOptions {
  port: number;
  host: string;
  config?: string;
  warehouse?: string;
  publish?: boolean;
}

export function serveCommand(): Command {
  return new Command('serve')
    .argument('[DIR]', `a folder with ${CONFIG_FILE}, or a checkout whose projects are the pipelines`)
    .option('--port <N>', 'the port; 0 takes a free one', parsePort, 8080)
    .option('--host <ADDRESS>', 'the address; any but loopback needs MIDWATCH_TOKEN', '127.0.0.1')
    .option(...CONFIG_OPTION)
    .option('--warehouse <FILE>', `with DIR: production's warehouse: ${WAREHOUSE_FORMATS}`)
    .option('--publish', 'push fixes and open pull requests on GitHub')
    .action(serve);
}

export function parsePort(text: string): number {
  if (/^\d{1,5}$/.test(text) && Number(text) < 2 ** 16) return Number(text);
  throw new InvalidArgumentError('Give a number from 0 to 65535.');
}

async function serve(dir: string | undefined, options: ServeOptions): Promise<void> {
  const { host, port, publish } = options;
  const config = await loadServeConfig(dir, options);
  // On Kubernetes only a Job's publish stage has the credential, and diagnose mode publishes nothing.
  if (publish && !config.kubernetes && config.mode !== 'diagnose') checkPublishCredential();
  const stopping = new AbortController();
  for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => stopping.abort());

  const db = await openStore();
  try {
    const tokenFor = await openJobTokens(db);
    const overrides = { publish, runsInCluster: Boolean(config.kubernetes) };
    const launcher = await chooseLauncher(config, tokenFor);
    const service = createService({ db, config, overrides, log, launcher });
    const server = await listen({
      dispatcherApi: service.dispatcherApi,
      config,
      host,
      port,
      log,
      env: process.env,
      mounts: createMounts(service, tokenFor, process.env),
      pages: (token) => pages({ db, publicUrl: config.public_url }, token),
    });
    const pipelines = config.pipelines.length;
    log('info', 'Listening', { url: server.url, pipelines, publish: Boolean(publish) });
    await service.run(stopping.signal).finally(() => server.close());
    log('info', 'Stopped');
  } finally {
    await db.destroy();
  }
}

async function loadServeConfig(dir: string | undefined, options: ServeOptions): Promise<Config> {
  const hasOwnFile = dir !== undefined && existsSync(join(dir, CONFIG_FILE));
  const config = await loadConfig(options.config ?? (hasOwnFile ? dir : undefined));
  if (dir !== undefined && !hasOwnFile) {
    const { root } = await openCheckout(dir);
    for (const { id, path } of await discoverPipelines(dir)) {
      if (!findPipelineEntry(config, id))
        config.pipelines.push(await discoverPipeline(config, join(root, path), options));
    }
  }
  if (config.pipelines.length > 0) return config;
  throw new UsageError(
    `There is no pipeline to serve. Give a project's folder, or write ${CONFIG_FILE} with \`midwatch init\`.`,
  );
}
