import { existsSync, readdirSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { z } from 'zod';
import { UsageError } from '../../lib/util/errors.js';
import { packageRoot } from '../../lib/util/paths.js';
import { allOrMergeErrors } from '../../lib/util/problems.js';
import { didYouMean } from '../../lib/util/text.js';
import { readTemplate } from './instructions.js';
import { parseJson } from './json-file.js';
import { resolvePath, resolveRepo } from './locations.js';
import { workflowSchema } from './schemas.js';
import { readText } from './text-file.js';

export interface Workflow extends z.output<typeof workflowSchema> {
  name: string;
  /** The text of the `instructions` files, with its variables not yet filled in. */
  template: string;
}

/** The shipped workflows, overridden and extended by the folders in `userDir`. */
export async function loadWorkflows(userDir: string | undefined): Promise<Workflow[]> {
  const roots = userDir ? [userDir, packageRoot] : [packageRoot];
  const files = new Map<string, string[]>();
  for (const file of roots.toReversed().flatMap((root) => listFiles(join(root, 'workflows'), /\.json$/i))) {
    const name = basename(file).slice(0, -'.json'.length).toLowerCase();
    files.set(name, [...(files.get(name) ?? []), file]);
  }
  const workflows = await allOrMergeErrors(
    [...files].map(([name, layers]) => loadWorkflow(name, layers, roots)),
  );
  checkChains(workflows);
  return workflows;
}

async function loadWorkflow(name: string, layers: string[], roots: string[]): Promise<Workflow> {
  const [first = '', ...overrides] = layers;
  if (!/^\w[\w.-]*$/.test(name)) {
    throw new UsageError(
      `${first}: a workflow's name may hold letters, digits, "-", "_" and ".". Rename the file.`,
    );
  }
  const schema = buildSchema(name, roots);
  const workflow = parseJson(await readText(first), schema, first);
  for (const file of overrides)
    Object.assign(workflow, parseJson(await readText(file), schema.partial(), file));
  if (workflow.kind !== 'scan' && (workflow.schedule ?? 'off') !== 'off')
    throw new UsageError(
      `${layers.at(-1)}: only a scan can have a "schedule". Remove it, or set "kind" to "scan".`,
    );

  const templates = await allOrMergeErrors(
    workflow.instructions.flatMap((path) => findFile(path, roots) ?? []).map(readTemplate),
  );
  const repos = workflow.repos?.map((repo) => ({ ...repo, url: resolveRepo(roots[0] ?? '', repo.url) }));
  return { ...workflow, name, repos, template: templates.join('\n\n') };
}

/** Checks against the file system belong in the schema, so that their errors have a line too. */
function buildSchema(name: string, roots: string[]) {
  const { shape } = workflowSchema;
  const known = roots.flatMap((root) =>
    listFiles(join(root, 'instructions'), /\.md$/i).map((file) => `instructions/${basename(file)}`),
  );
  const instruction = shape.instructions.element.refine((path) => findFile(path, roots), {
    error: ({ input }) =>
      `names no file.${didYouMean(String(input), known) || ' Give a path from the folder of midwatch.json.'}`,
  });
  return workflowSchema.extend({
    name: shape.name.refine(
      (given) => given === undefined || given.toLowerCase() === name,
      `must be "${name}", as the file is named. Change it, or rename the file.`,
    ),
    instructions: z.array(instruction).min(1),
  });
}

/** In any letter case, so that a file which overrides on macOS does on Linux too. */
function findFile(path: string, roots: string[]): string | undefined {
  return roots
    .map((root) => resolvePath(root, path))
    .flatMap((wanted) =>
      existsSync(wanted)
        ? [wanted]
        : listFiles(dirname(wanted), /./).filter((file) => file.toLowerCase() === wanted.toLowerCase()),
    )[0];
}

/** Hidden files are editors' locks, macOS's metadata or the internals of a mounted ConfigMap. */
function listFiles(folder: string, pattern: RegExp): string[] {
  const names = existsSync(`${folder}/`) ? readdirSync(folder).sort() : [];
  return names
    .filter((name) => pattern.test(name) && !name.startsWith('.'))
    .map((name) => join(folder, name));
}

/** Refuses a chain that names no workflow, or that could run for ever. */
function checkChains(workflows: Workflow[]): void {
  const names = workflows.map(({ name }) => name);
  const checked = new Set<Workflow>();
  function follow(workflow: Workflow, path: string[]): void {
    if (checked.has(workflow)) return;
    for (const [outcome, step] of Object.entries(workflow.next ?? {})) {
      const refuse = (problem: string) =>
        new UsageError(`workflows/${workflow.name}.json: next.${outcome} ${problem}`);
      const next = workflows.find(({ name }) => name === step.workflow);
      if (!next)
        throw refuse(
          `names no workflow.${didYouMean(step.workflow, names) || ` They are ${names.join(', ')}.`}`,
        );
      if (path.includes(next.name))
        throw refuse(
          `makes a cycle: ${[...path.slice(path.indexOf(next.name)), next.name].join(' > ')}. Remove one step.`,
        );
      if (next.kind === 'revert')
        throw refuse('names a revert, which needs a merged run. Use `midwatch revert`.');
      if (step.approvers && !step.after)
        throw refuse('lists approvers but does not wait for approval. Add "after": "approval".');
      follow(next, [...path, next.name]);
    }
    checked.add(workflow);
  }
  for (const workflow of workflows) follow(workflow, [workflow.name]);
}
