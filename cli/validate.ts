import { readdir, readFile } from 'node:fs/promises';
import { isAbsolute, join, posix, resolve } from 'node:path';
import { Command } from 'commander';
import { findPolicies, parsePolicy } from '../agent-image/proof/policy-file.js';
import { allOrMergeErrors } from '../lib/util/problems.js';
import { count } from '../lib/util/text.js';
import { checkPipelines } from '../orchestrator/config/check.js';
import { type Config, CONFIG_FILE, loadConfig } from '../orchestrator/config/config.js';
import { printJson } from './shared/terminal.js';

export function validateCommand(): Command {
  return new Command('validate')
    .argument('[CONFIG]', `${CONFIG_FILE} or its folder (default: $MIDWATCH_CONFIG, then ./${CONFIG_FILE})`)
    .option('--json', 'print one JSON document')
    .action(validate);
}

async function validate(path: string | undefined, { json }: { json?: boolean }): Promise<void> {
  const config = await loadConfig(path);
  const file = config.file ?? null;
  const pipelines = config.pipelines.map(({ id }) => id);
  const workflows = config.workflows.map(({ name }) => name);
  const policies = await checkPolicies(config);
  const warnings = await checkPipelines(config);
  if (json) return printJson({ valid: true, file, pipelines, workflows, policies, warnings });

  const listed = `${count(workflows.length, 'workflow')} (${workflows.join(', ')})`;
  for (const warning of warnings) console.error(`warning: ${warning}`);
  console.log(
    file
      ? `${file} is valid: ${count(pipelines.length, 'pipeline')}, ${listed}.`
      : `No ${CONFIG_FILE} here; \`midwatch init\` writes one. Shipped and valid: ${listed}.`,
  );
  for (const policy of policies) console.log(`${policy} is a valid policy.`);
}

/** Reads this folder's and the local pipelines' policies from disk, to catch a mistake before it is committed. */
async function checkPolicies({ pipelines }: Config): Promise<string[]> {
  const projects = [
    { root: resolve('.'), path: '.' },
    ...pipelines.flatMap(({ repo = '', path }) => (isAbsolute(repo) ? [{ root: repo, path }] : [])),
  ];
  const texts = new Map<string, string>();
  for (const { root, path } of projects) {
    const listFolder = async (folder: string) =>
      (await readdir(join(root, folder)).catch(() => [])).map((name) => posix.join(folder, name));
    const files = [...new Set([...(await listFolder(path)), ...(await listFolder('.'))])];
    const read = (file: string) => readFile(join(root, file), 'utf8');
    for await (const { file, text } of findPolicies(files, path, read)) texts.set(join(root, file), text);
  }
  await allOrMergeErrors([...texts].map(async ([file, text]) => parsePolicy(text, file)));
  return [...texts.keys()];
}
