import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { isAbsolute, join, posix, resolve } from 'node:path';
import { z } from 'zod';
import { NoWarehouse, UsageError } from '../../../lib/util/errors.js';
import type { RunSpec } from '../../../lib/contracts/run-spec.js';
import { didYouMean } from '../../../lib/util/text.js';
import { literal, ansiQuote } from '../../sql/names.js';
import { type Database, databaseIn, type DuckdbSetup } from '../../warehouses/duckdb/duckdb-warehouse.js';
import { isCarried, needsNetwork } from '../../warehouses/duckdb/settings.js';
import { snowflakePlaceOf } from '../../warehouses/snowflake/connect.js';
import { BASE_REF, type Repository } from '../../repo/repository.js';
import { parseYaml, projectOf, readYaml } from '../../repo/dbt-project.js';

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
  external_root: z.string().optional(),
  attach: z
    .array(z.object({ path: z.string(), alias: z.string().nullish(), type: z.string().nullish() }))
    .nullish(),
  extensions: z.array(z.union([z.string(), z.object({ name: z.string() })])).nullish(),
  settings: settingsSchema,
  config_options: settingsSchema,
});

/** What dbt Cloud gives a job unless told otherwise. */
const CLOUD_THREADS = 4;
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
  /** More of the target's keys, which name no secret. */
  extras?: Record<string, string>;
  caveat?: string;
  warehouse: { duckdb: DuckdbSetup } | { snowflake: SnowflakeTarget };
}

/** The base commit. `tree` is where it is checked out, and `read` takes a path from there. */
export interface Source {
  tree: string;
  read: (path: string) => Promise<string | undefined>;
}

export function baseSource(repository: Repository): Source {
  return { tree: repository.tree, read: (path) => repository.read(BASE_REF, path) };
}

/** What the sandbox takes from the user's profile. dbt itself never sees that file. */
export async function readProfile(
  { pipeline, failure, without_data }: Pick<RunSpec, 'pipeline' | 'failure' | 'without_data'>,
  { tree, read }: Source,
): Promise<Profile> {
  const projectDir = join(tree, pipeline.path);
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

  const project = projectOf(await read(posix.join(pipeline.path, 'dbt_project.yml')));
  const committed = pipeline.profiles_dir ? undefined : await read(file);
  // As on dbt Cloud, where the connection is no part of the project.
  if (!pipeline.profiles_dir && committed === undefined && pipeline.warehouse)
    return profileOfWarehouse(pipeline, pipeline.warehouse, failure.target);
  const yaml = pipeline.profiles_dir ? await readYaml(file) : parseYaml(committed);
  const profiles = z.record(z.string(), z.unknown()).safeParse(yaml).data;
  if (!profiles) {
    return refuse(
      'is missing or is not YAML. Give its folder as "profiles_dir". A dbt Cloud project has none: give its "warehouse".',
    );
  }
  const [only = '', ...others] = Object.keys(profiles).filter((key) => key !== 'config');
  const name = render('profile', project.profile ?? (others.length ? '' : only));
  const profile = profileSchema.safeParse(profiles[name]).data;
  if (!profile) return refuse(`has no profile "${name}" with "outputs". Check "profile" in dbt_project.yml.`);
  const target = failure.target ?? pipeline.target ?? render('target', profile.target);
  // A scheduler may have its own name for the target. The file's default is no stand-in: that is often `dev`.
  const chosen = Object.hasOwn(profile.outputs, target) ? target : (pipeline.target ?? target);
  const output = outputSchema.safeParse(profile.outputs[chosen]).data;
  if (!output) {
    const advice = didYouMean(
      chosen,
      Object.keys(profile.outputs).filter((other) => other !== chosen),
    );
    return refuse(
      `profile "${name}" has no valid target "${chosen}".${advice || ` Check it with \`dbt debug\`, or set the pipeline's "target" to the one that stands for it.`}`,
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
    .filter(([key]) => isCarried(key))
    .map(([key, value]) => `set global ${key} = ${literal(render(key, String(value)))}`);
  const extensions = (output.extensions ?? []).map((entry) =>
    typeof entry === 'string' ? entry : entry.name,
  );
  const duckdb = {
    main: pipeline.warehouse ? databaseIn(pipeline.warehouse) : locate('path', render('path', output.path)),
    attached,
    hasSearchPath: 'file_search_path' in { ...output.config_options, ...output.settings },
    settings: [
      ...extensions.filter((each) => !needsNetwork(each)).map((each) => `load ${ansiQuote(each)}`),
      ...settings,
    ],
  };
  const extras = output.external_root
    ? { external_root: render('external_root', output.external_root) }
    : undefined;
  return { ...common, extras, schema: render('schema', output.schema), warehouse: { duckdb } };
}

function profileOfWarehouse(pipeline: RunSpec['pipeline'], warehouse: string, recorded?: string): Profile {
  const common = { name: 'default', target: recorded ?? pipeline.target ?? 'default', threads: 1 };
  const place = snowflakePlaceOf(warehouse);
  if (!place) {
    const duckdb = { main: databaseIn(warehouse), attached: [], settings: [] };
    const caveat = 'There is no profiles.yml, so the default schema was taken to be `main`.';
    return { ...common, caveat, schema: 'main', warehouse: { duckdb } };
  }
  const snowflake = { account: pipeline.snowflake?.account, database: place.database };
  return { ...common, threads: CLOUD_THREADS, schema: place.schema, warehouse: { snowflake } };
}
