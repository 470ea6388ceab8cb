import { randomUUID } from 'node:crypto';
import { Command } from 'commander';
import { z } from 'zod';
import { postWithRetries, serverUrl, urlOption } from './shared/client.js';
import { print, printJson } from './shared/terminal.js';

const RETRIES = 7;
const schema = z.looseObject({ run_id: z.string().nullable(), run_ids: z.array(z.string()).optional() });

type Options = { url?: string; key?: string; json?: boolean };

export function triggerCommand(): Command {
  return new Command('trigger')
    .argument('<WORKFLOW>', "the workflow's name")
    .argument('[PARAMS_JSON]', 'the parameters, such as \'{"pipeline_id": "shop"}\'', '{}')
    .addOption(urlOption())
    .option('--key <KEY>', 'an idempotency key: calls with the same key count once')
    .option('--json', 'print one JSON document')
    .action(trigger);
}

async function trigger(workflow: string, body: string, options: Options): Promise<void> {
  const url = serverUrl(options.url, `/v1/workflows/${encodeURIComponent(workflow)}/runs`);
  const accepted = await postWithRetries({ url, body, key: options.key ?? randomUUID(), schema }, RETRIES);
  if (options.json) return printJson(accepted);
  const { run_id, run_ids } = accepted;
  print(run_id ? `Run ${run_ids?.join(', ') ?? run_id}` : 'Accepted. No run was started.');
}
