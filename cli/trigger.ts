import { randomUUID } from 'node:crypto';
import { Command } from 'commander';
import { z } from 'zod';
import { postWithRetries, serverUrl, urlOption } from './shared/client.js';
import { print, printJson } from './shared/terminal.js';

const RETRIES = 7;
const schema = z.looseObject({ run_id: z.string().nullable(), run_ids: z.array(z.string()).optional() });

export function triggerCommand(): Command {
  return new Command('trigger')
    .argument('<WORKFLOW>', "the workflow's name")
    .argument('[PARAMS_JSON]', 'the parameters, such as \'{"pipeline_id": "shop"}\'', '{}')
    .addOption(urlOption())
    .option('--key <KEY>', 'an idempotency key: calls with the same key count once')
    .option('--json', 'print one JSON document')
    .action(
      async (workflow: string, body: string, options: { url?: string; key?: string; json?: boolean }) => {
        const url = serverUrl(options.url, `/v1/workflows/${encodeURIComponent(workflow)}/runs`);
        const accepted = await postWithRetries(
          { url, body, key: options.key ?? randomUUID(), schema },
          RETRIES,
        );
        if (options.json) printJson(accepted);
        else
          print(
            accepted.run_id
              ? `Run ${accepted.run_ids?.join(', ') ?? accepted.run_id}`
              : 'Accepted. No run was started.',
          );
      },
    );
}
