import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { isAbsolute, join, resolve } from 'node:path';
import { Command } from 'commander';
import { isSomethingElse, parsePolicy, policyPaths } from '../agent-image/proof/policy-file.js';
import { allOrRefuse } from '../lib/problems.js';
import { count } from '../lib/text.js';
import { checkPipelines } from '../orchestrator/config/check.js';
import { type Config, CONFIG_FILE, loadConfig } from '../orchestrator/config/config.js';
import { printJson } from './terminal.js';

export function validateCommand(): Command {
  return new Command('validate')
    .argument('[CONFIG]', `${CONFIG_FILE} or its folder (default: $MIDWATCH_CONFIG, then ./${CONFIG_FILE})`)
    .option('--json', 'print one JSON document')
    .action(async (path: string | undefined, { json }: { json?: boolean }) => {
      const result = await validate(path);
      if (json) return printJson({ valid: true, ...result });

      const { file, pipelines, workflows, policies, warnings } = result;
      const listed = `${count(workflows.length, 'workflow')} (${workflows.join(', ')})`;
      for (const warning of warnings) console.error(`warning: ${warning}`);
      console.log(
        file
          ? `${file} is valid: ${count(pipelines.length, 'pipeline')}, ${listed}.`
          : `No ${CONFIG_FILE} here; \`midwatch init\` writes one. Shipped and valid: ${listed}.`,
      );
      for (const policy of policies) console.log(`${policy} is a valid policy.`);
    });
}

async function validate(path: string | undefined) {
  const config = await loadConfig(path);
  return {
    file: config.file ?? null,
    pipelines: config.pipelines.map(({ id }) => id),
    workflows: config.workflows.map(({ name }) => name),
    policies: await checkPolicies(config),
    warnings: await checkPipelines(config),
  };
}

/** Those in this folder and in local pipelines, as they are on disk: a mistake is best found before its commit. */
async function checkPolicies({ pipelines }: Config): Promise<string[]> {
  const places = [
    ...policyPaths('.').map((file) => resolve(file)),
    ...pipelines.flatMap(({ repo = '', path }) =>
      isAbsolute(repo) ? policyPaths(path).map((file) => join(repo, file)) : [],
    ),
  ];
  const checked = [...new Set(places)].filter(existsSync).map(async (file) => {
    const text = await readFile(file, 'utf8');
    if (isSomethingElse(text)) return [];
    parsePolicy(text, file);
    return [file];
  });
  return (await allOrRefuse(checked)).flat();
}
