import { Command } from 'commander';
import { count } from '../lib/text.js';
import { checkPipelines } from '../orchestrator/config/check.js';
import { CONFIG_FILE, loadConfig } from '../orchestrator/config/config.js';
import { printJson } from './terminal.js';

export function validateCommand(): Command {
  return new Command('validate')
    .description('check the configuration, workflows and instructions without running anything')
    .argument('[CONFIG]', `${CONFIG_FILE} or its folder (default: $MIDWATCH_CONFIG, then ./${CONFIG_FILE})`)
    .option('--json', 'print one JSON document')
    .action(async (path: string | undefined, { json }: { json?: boolean }) => {
      const result = await validate(path);
      if (json) return printJson({ valid: true, ...result });

      const { file, pipelines, workflows, warnings } = result;
      const listed = `${count(workflows.length, 'workflow')} (${workflows.join(', ')})`;
      for (const warning of warnings) console.error(`warning: ${warning}`);
      console.log(
        file
          ? `${file} is valid: ${count(pipelines.length, 'pipeline')}, ${listed}.`
          : `No ${CONFIG_FILE} here; \`midwatch init\` writes one. Shipped and valid: ${listed}.`,
      );
    });
}

async function validate(path: string | undefined) {
  const config = await loadConfig(path);
  return {
    file: config.file ?? null,
    pipelines: config.pipelines.map(({ id }) => id),
    workflows: config.workflows.map(({ name }) => name),
    warnings: await checkPipelines(config),
  };
}
