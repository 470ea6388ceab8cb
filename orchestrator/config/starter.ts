import { writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { isAbsolute, join, relative, resolve } from 'node:path';
import { errorMessage, UsageError } from '../../lib/util/errors.js';
import { isWithin } from '../../lib/util/paths.js';
import { WAREHOUSE_FORMATS } from '../../lib/warehouses/registry.js';
import { type Checkout, openCheckout } from './checkout.js';
import { CONFIG_FILE } from './config.js';
import { findProfile, findVariables, findWarehouseFile } from './dbt-project.js';
import { findProjectsAtFolder, noProjectError, type Project } from './discover.js';
import { isRemote } from './locations.js';
import type { PipelineEntry } from './schemas.js';

interface Starter {
  file: string;
  pipelines: PipelineEntry[];
  /** What is left for the user to fill in. */
  notes: string[];
}

/** Writes a first midwatch.json in `dir`, with a pipeline for each project there. */
export async function writeStarter(dir: string): Promise<Starter> {
  const checkout = await openCheckout(dir);
  const projects = await findProjectsAtFolder(checkout);
  if (projects.length === 0) throw noProjectError(dir);
  const repo =
    checkout.remote && isRemote(checkout.remote) ? checkout.remote : toPortablePath(checkout, checkout.root);

  const starter: Starter = { file: resolve(dir, CONFIG_FILE), pipelines: [], notes: [] };
  const taken = new Set<string>();
  for (const project of projects) {
    let id = project.id;
    for (let n = 2; taken.has(id.toLowerCase()); n++) id = `${project.id}-${n}`;
    taken.add(id.toLowerCase());
    const note = (text: string) => starter.notes.push(`${id}: ${text}`);
    if (project.kind === 'sql')
      note(`set "warehouse" to the one that these SQL files build: ${WAREHOUSE_FORMATS}.`);
    const details = project.kind === 'dbt' ? await readDbtSettings(checkout, project, note) : {};
    starter.pipelines.push({ id, repo, path: project.path, ...details });
  }

  const text = `${JSON.stringify({ version: 1, pipelines: starter.pipelines }, null, 2)}\n`;
  await writeFile(starter.file, text, { flag: 'wx' }).catch((error: NodeJS.ErrnoException) => {
    throw new UsageError(
      error.code === 'EEXIST'
        ? `${starter.file} already exists. Edit it, or move it away to start again.`
        : `${starter.file} cannot be written (${error.message}). Check the folder's permissions.`,
    );
  });
  return starter;
}

async function readDbtSettings(checkout: Checkout, { path }: Project, note: (text: string) => void) {
  const profile = await findProfile(checkout, path).catch((error: unknown) => {
    if (!(error instanceof UsageError)) throw error;
    note(`set "profiles_dir". ${errorMessage(error).replace(/(?<=\.) [A-Z].*--profiles-dir.*/, '')}`);
    return undefined;
  });
  const variables = await findVariables(checkout, path, profile);
  const database = profile && findWarehouseFile(profile);
  const isRelative = database && !isAbsolute(database) && !database.startsWith('~');
  return {
    // A run works in a fresh clone, where a relative path in the profile points to nothing.
    warehouse: isRelative ? toPortablePath(checkout, join(checkout.root, path, database)) : undefined,
    profiles_dir: profile?.dir && toPortablePath(checkout, profile.dir),
    variables: variables.length > 0 ? variables : undefined,
  };
}

/** A form of `path` that also works in a colleague's checkout. */
function toPortablePath({ root, folder }: Checkout, path: string): string {
  if (isWithin(path, root)) return relative(join(root, folder), path) || '.';
  return isWithin(path, homedir()) ? join('~', relative(homedir(), path)) : path;
}
