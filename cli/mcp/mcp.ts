import { once } from 'node:events';
import { resolve } from 'node:path';
import { Command } from 'commander';
import { packageVersion } from '../../lib/util/versions.js';
import { loadConfig } from '../../orchestrator/config/config.js';
import { discoverPipeline } from '../../orchestrator/config/discover.js';
import { type RunOptions, withWarehouseOptions } from '../shared/options.js';

export function mcpCommand(): Command {
  return withWarehouseOptions(new Command('mcp'))
    .argument('<DIR>', 'a dbt project or a folder of SQL files, in a git checkout')
    .option('--no-data', 'open no warehouse, and report only what the code shows')
    .action(async (dir: string, options: RunOptions) => {
      // Fail on bad options at startup, not at the first call.
      await discoverPipeline(await loadConfig(options.config), dir, options);
      const { mcpServer } = await import('./server.js');
      const { StdioServerTransport } = await import('@modelcontextprotocol/sdk/server/stdio.js');
      const stopping = new AbortController();
      const { server, idle } = mcpServer(resolve(dir), options, packageVersion(), stopping.signal);
      await server.connect(new StdioServerTransport());
      await Promise.race([once(process.stdin, 'end'), once(process, 'SIGTERM'), once(process, 'SIGINT')]);
      stopping.abort(new Error('The client disconnected.'));
      await idle();
      await server.close();
    });
}
