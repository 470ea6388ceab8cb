import { execFile } from 'node:child_process';
import { existsSync, realpathSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { delimiter, dirname, join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { z } from 'zod';
import { errorMessage, UsageError } from '../util/errors.js';
import { SYSTEM_VARIABLES } from '../util/git.js';
import { pickVariables } from '../util/secrets.js';
import { isAtLeastVersion } from '../util/versions.js';
import { WAREHOUSE_TYPES } from '../warehouses/registry.js';

const ADAPTERS = WAREHOUSE_TYPES.map(({ dbt }) => dbt.adapter);
const PACKAGES = ['dbt', 'dbt-core', ...WAREHOUSE_TYPES.flatMap(({ dbt }) => dbt.engine ?? [])];

export const DBT_ADVICE = `Install dbt-core 1.8 to 1.12 with its adapter (${ADAPTERS.join(' or ')}), or set MIDWATCH_DBT to such a dbt program. midwatch does not support dbt 2 (Fusion) or the dbt Cloud CLI.`;

/** Not `dbt --version`, which is slow and asks PyPI for the latest release. */
const PRINT_VERSIONS = `
import json
from importlib.metadata import distributions
print(json.dumps({name: found.version for name in ${JSON.stringify(PACKAGES)} for found in list(distributions(name=name))[:1]}))`;
const versionsSchema = z.record(z.string(), z.string());

export interface DbtInstallation {
  program: string;
  /** The interpreter that it runs on. */
  python: string;
  /** The version of dbt-core. */
  core?: string;
  /** The versions of the embedded engines there, by Python package. */
  engines: Record<string, string>;
}

/** Refuses dbt 2, whose own engine would run statements that midwatch never sees. */
export async function findDbt(env = process.env): Promise<DbtInstallation> {
  const { program, python } = await findProgram(env);
  const versions = await readVersions(python, env).catch((error: unknown) => {
    const reason = errorMessage(error).split('\n').findLast(Boolean);
    throw new UsageError(`${program} does not start: ${reason}\n${DBT_ADVICE}`);
  });
  const { dbt, 'dbt-core': core, ...engines } = versions;
  const unsupported = [dbt, core].find((version) => version && isAtLeastVersion(version, '2'));
  if (unsupported) throw new UsageError(`${program} is dbt 2 (${unsupported}). ${DBT_ADVICE}`);
  return { program, python, core, engines };
}

async function findProgram(env: NodeJS.ProcessEnv) {
  const name = env.MIDWATCH_DBT || 'dbt';
  const folders = (env.PATH ?? '').split(delimiter);
  const candidates = name.includes('/') ? [resolve(name)] : folders.map((dir) => resolve(dir, name));
  const program = candidates.find(existsSync);
  if (!program) throw new UsageError(`This is a dbt project, and "${name}" was not found. ${DBT_ADVICE}`);
  const handle = await open(program);
  const { buffer } = await handle.read(Buffer.alloc(1000), 0, 1000, 0).finally(() => handle.close());
  const start = buffer.toString();
  const shebang = /^#!(\/\S*python[\d.]*)\s/.exec(start)?.[1];
  // A shim, or a path with a space in it, has no such first line. Its interpreter is in the same folder.
  const beside = ['python', 'python3'].map((python) => join(dirname(realpathSync(program)), python));
  const python = start.startsWith('#!') ? [shebang ?? '', ...beside].find(existsSync) : undefined;
  if (!python) throw new UsageError(`${program} is not dbt Core's Python program. ${DBT_ADVICE}`);
  return { program, python };
}

async function readVersions(python: string, env: NodeJS.ProcessEnv) {
  const { stdout } = await promisify(execFile)(python, ['-c', PRINT_VERSIONS], {
    // Python would import from the working folder, which may be the project's.
    cwd: '/',
    env: pickVariables(SYSTEM_VARIABLES, env),
  });
  return versionsSchema.parse(JSON.parse(stdout));
}
