import { Command, Option } from 'commander';
import { UsageError } from '../lib/util/errors.js';
import { type RunOptions, withRunOptions } from './shared/options.js';

interface ScanOptions extends RunOptions {
  findingsOnly?: boolean;
  sarif?: boolean;
}

const EXAMPLES = `
Examples:
  midwatch scan analytics
  midwatch scan . --findings-only --sarif > midwatch.sarif
  midwatch scan . --target prod --publish`;

export function scanCommand(): Command {
  return withRunOptions(new Command('scan'))
    .argument('<DIR>', 'a dbt project or a folder of SQL files, in a git checkout')
    .addOption(
      new Option('--findings-only', 'only list the findings; needs no warehouse, packages or key').conflicts(
        'publish',
      ),
    )
    .addOption(new Option('--sarif', 'with --findings-only: print SARIF').conflicts('json'))
    .addHelpText('after', EXAMPLES)
    .action(scan);
}

async function scan(dir: string, options: ScanOptions): Promise<void> {
  if (options.findingsOnly) {
    const { printFindings } = await import('./shared/print-findings.js');
    return printFindings(dir, { format: options.sarif ? 'sarif' : options.json ? 'json' : 'text' });
  }
  if (options.sarif) throw new UsageError('--sarif needs --findings-only. Add it, or use --json.');
  const { loadConfig } = await import('../orchestrator/config/config.js');
  const { buildDirectoryRequest, SCAN_WORKFLOW } = await import('../orchestrator/incidents/requests.js');
  const { conclude, execute } = await import('./shared/execute.js');
  const config = await loadConfig(options.config);
  const request = await buildDirectoryRequest(config, dir, options, SCAN_WORKFLOW);
  conclude(await execute(request, config.limits), options);
}
