import { execFileSync } from 'node:child_process';
import { Command } from 'commander';
import { UsageError } from '../lib/util/errors.js';
import { DecisionError } from '../orchestrator/chains/chains.js';
import { loadConfig } from '../orchestrator/config/config.js';
import { parseJson } from '../orchestrator/config/json-file.js';
import { chainDocument } from '../orchestrator/server/chain-routes.js';
import { approvalSchema, decisionSchema } from '../orchestrator/triggers/request-schemas.js';
import { postWithRetries, serverUrl, urlOption } from './shared/client.js';
import { conclude, runNext, withChains } from './shared/execute.js';
import { type RunOptions, withRunOptions } from './shared/options.js';
import { print, printJson } from './shared/terminal.js';

interface Options extends RunOptions {
  as?: string;
  feedback?: string;
  reject?: boolean;
  url?: string;
}

export function approveCommand(): Command {
  return withRunOptions(new Command('approve'))
    .argument('<RUN>', "the waiting run's full id")
    .option('--as <NAME>', "your name in the list of approvers (default: git's user.email)")
    .option('--feedback <TEXT>', "instructions for the next run's agent")
    .option('--reject', 'end the chain instead')
    .addOption(urlOption())
    .action(approve);
}

async function approve(runId: string, options: Options): Promise<void> {
  const id = runId.trim().toLowerCase();
  const body = JSON.stringify({
    by: options.as ?? readGitEmail(),
    decision: options.reject ? 'reject' : 'approve',
    feedback: options.feedback,
  });
  const decision = parseJson(body, decisionSchema, 'The options');
  if (options.url) {
    const url = serverUrl(options.url, `/v1/approvals/${encodeURIComponent(id)}`);
    return printDecision(await postWithRetries({ url, body, schema: approvalSchema }, 0), options);
  }
  const config = await loadConfig(options.config);
  const chain = await withChains(config, options, async (chains) => {
    const found = await chains.find(id);
    // Its next run needs the server's configuration and flags, which this process does not have.
    if (found?.run.destination)
      throw new UsageError(
        `Run ${id} belongs to \`midwatch serve\`. Set MIDWATCH_URL or --url to its address.`,
      );
    return chains.decide(id, decision, { callerRunsNext: true }).catch((error: unknown) => {
      throw error instanceof DecisionError ? new UsageError(error.message) : error;
    });
  });
  if (chain.state === 'continued') conclude(await runNext(chain, config, options), options);
  else printDecision(chainDocument(chain), options);
}

function printDecision(document: { next_run_id: string | null }, { json }: Options): void {
  if (json) printJson(document);
  else print(document.next_run_id ? `Approved. Run ${document.next_run_id} is queued.` : 'Rejected.');
}

function readGitEmail(): string {
  try {
    return execFileSync('git', ['config', 'user.email'], { encoding: 'utf8' }).trim();
  } catch {
    throw new UsageError('Give your name with --as, such as --as ada@example.com.');
  }
}
