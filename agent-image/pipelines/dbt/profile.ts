import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { isAbsolute, join, resolve } from 'node:path';
import { z } from 'zod';
import { NoWarehouse, UsageError } from '../../../lib/errors.js';
import type { RunSpec } from '../../../lib/run-spec.js';
import { didYouMean } from '../../../lib/text.js';
import { literal, quoted } from '../../sql/names.js';
import { type Database, databaseIn, type DuckdbSetup } from '../../warehouse/duckdb/duckdb-warehouse.js';
import { snowflakePlaceOf } from '../../warehouse/snowflake/connect.js';
import { BASE_REF, type Repository } from '../../workspace/repository.js';
import { parseYaml, readProject, readYaml } from './project.js';

const profileSchema = z.object({
  target: z.string().default('default'),
  outputs: z.record(z.string(), z.unknown()),
});
const settingsSchema = z.record(z.string(), z.unknown()).nullish();
const outputSchema = z.object({
  type: z.string(),
  account: z.string().optional(),
  database: z.string().optional(),
  path: z.string().default(':memory:'),
  schema: z.string().default('main'),
  threads: z.unknown().optional(),
  attach: z
    .array(z.object({ path: z.string(), alias: z.string().nullish(), type: z.string().nullish() }))
    .nullish(),
  extensions: z.array(z.union([z.string(), z.object({ name: z.string() })])).nullish(),
  settings: settingsSchema,
  config_options: settingsSchema,
});

/** Settings that change results or use of memory. The others may hold credentials or name places. */
const CARRIED_SETTING =
  /^(timezone|calendar|default_(collation|null_order|order)|integer_division|ieee_\w+|old_implicit_casting|order_by_\w+|scalar_subquery_\w+|preserve_\w+|lambda_syntax|max_expression_depth|memory_limit|max_memory|threads)$/i;
const ENV_VAR =
  /\{\{-?\s*env_var\(\s*(['"])(\w+)\1\s*(?:,\s*(?:default\s*=\s*)?(['"]?)(.*?)\3\s*)?\)[\s|\w]*-?\}\}/g;

/** Where production builds. The profile's user, role and credentials are never used. */
interface SnowflakeTarget {
  account?: string;
  database: string;
}

export interface Profile {
  name: string;
  target: string;
  schema: string;
  threads: number;
  warehouse: { duckdb: DuckdbSetup } | { snowflake: SnowflakeTarget };
}

/** What the sandbox takes from the user's profile. dbt itself never sees that file. */
export async function readProfile(
  { pipeline, failure, without_data }: RunSpec,
  repository: Repository,
): Promise<Profile> {
  const projectDir = join(repository.tree, pipeline.path);
  const file = join(pipeline.profiles_dir ?? pipeline.path, 'profiles.yml');
  const refuse = (problem: string): never => {
    throw new UsageError(`${file}: ${problem}`);
  };
  const lack = (problem: string): never => {
    throw new NoWarehouse(`${file}: ${problem}`);
  };
  const render = (key: string, text: string): string => {
    const rendered = text.replace(ENV_VAR, (_call, _quote, name: string, _other, fallback?: string) => {
      const value = (pipeline.variables.includes(name) ? process.env[name] : undefined) ?? fallback;
      return value ?? lack(`"${key}" reads ${name}. Set it, and list it in the pipeline's "variables".`);
    });
    return /\{[{%]/.test(rendered)
      ? refuse(`"${key}" uses Jinja other than env_var. Write it out.`)
      : rendered;
  };

  const yaml = pipeline.profiles_dir
    ? await readYaml(file)
    : parseYaml(await repository.read(BASE_REF, file));
  const profiles = z.record(z.string(), z.unknown()).safeParse(yaml).data;
  if (!profiles) return refuse('is missing or is not YAML. Give its folder as "profiles_dir".');
  const [only = '', ...others] = Object.keys(profiles).filter((key) => key !== 'config');
  const name = render('profile', (await readProject(projectDir)).profile ?? (others.length ? '' : only));
  const profile = profileSchema.safeParse(profiles[name]).data;
  if (!profile) return refuse(`has no profile "${name}" with "outputs". Check "profile" in dbt_project.yml.`);
  const target = failure.target ?? pipeline.target ?? render('target', profile.target);
  const output = outputSchema.safeParse(profile.outputs[target]).data;
  if (!output) {
    const advice = didYouMean(
      target,
      Object.keys(profile.outputs).filter((other) => other !== target),
    );
    return refuse(
      `profile "${name}" has no valid target "${target}".${advice || ' Check it with `dbt debug`.'}`,
    );
  }
  const type = render('type', output.type);
  const common = { name, target, threads: Number(output.threads) || 1 };
  const given = snowflakePlaceOf(pipeline.warehouse);
  if (type === 'snowflake') {
    if (pipeline.warehouse && !given)
      refuse(`target "${target}" is on Snowflake, and "warehouse" is a file. Remove it.`);
    const database =
      given?.database ??
      render('database', output.database ?? refuse(`target "${target}" has no "database". Add it.`));
    const account =
      pipeline.snowflake?.account ??
      (without_data ? undefined : output.account && render('account', output.account));
    const schema = given?.schema ?? render('schema', output.schema);
    return { ...common, schema, warehouse: { snowflake: { account, database } } };
  }
  if (type !== 'duckdb' || given)
    refuse(`target "${target}" is not ${given ? '' : 'DuckDB or '}Snowflake. Choose one that is.`);

  // dbt resolves a relative path from the folder that it is run in, which is usually the project's.
  const folders = isAbsolute(pipeline.repo)
    ? [join(pipeline.repo, pipeline.path), pipeline.repo]
    : [projectDir];
  const locate = (key: string, path: string): Database => {
    if (path === ':memory:') return { name: 'memory' };
    if (/^\w{2,}:/.test(path)) refuse(`"${key}" is not a local file, so it cannot be copied to a sandbox.`);
    const places = folders.map((folder) => resolve(folder, path.replace(/^~(?=\/)/, homedir)));
    const found = places.find((place) => without_data || existsSync(place));
    return found
      ? databaseIn(found)
      : lack(`"${key}" leads to ${places[0]}, which does not exist. Give the file with --warehouse.`);
  };
  const attached = (output.attach ?? []).map(({ path, alias, type }) => {
    if (type && type !== 'duckdb')
      refuse(`"attach" holds a ${type} database, which cannot be copied to a sandbox.`);
    const database = locate('attach', render('attach', path));
    return { ...database, name: alias ? render('alias', alias) : database.name };
  });
  const settings = Object.entries({ ...output.config_options, ...output.settings })
    .filter(([key]) => CARRIED_SETTING.test(key))
    .map(([key, value]) => `set global ${key} = ${literal(render(key, String(value)))}`);
  const extensions = (output.extensions ?? []).map((entry) =>
    typeof entry === 'string' ? entry : entry.name,
  );
  const duckdb = {
    main: pipeline.warehouse ? databaseIn(pipeline.warehouse) : locate('path', render('path', output.path)),
    attached,
    settings: [...extensions.map((extension) => `load ${quoted(extension)}`), ...settings],
  };
  return { ...common, schema: render('schema', output.schema), warehouse: { duckdb } };
}
