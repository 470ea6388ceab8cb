// Where production is, from a pipeline's `warehouse`, a dbt profile and MIDWATCH_POSTGRES_URL.
import { z } from 'zod';
import { readLoginVariable } from '../../../lib/warehouses/postgres/connection.js';
import { type Login, parseLocation } from '../../../lib/warehouses/postgres/location.js';
import type { PipelineSettings, ProfileTarget } from '../../pipelines/dbt/profile.js';
import { ansiQuote } from '../../sql/names.js';
import type { PostgresSetup } from './open-warehouse.js';

const text = z.union([z.string(), z.number()]).transform(String).nullish();
const LOGIN_KEYS = [
  'host',
  'port',
  'user',
  'password',
  'pass',
  'role',
  'sslmode',
  'sslrootcert',
  'sslcert',
  'sslkey',
] as const;
const targetSchema = z.record(z.string(), text.catch(undefined));

/** The variable wins, so that a deployment reads with its own role, or from a replica. */
function chooseLogin(database: string, fallback: () => Login): Login {
  return { database, ...(readLoginVariable() ?? fallback()) };
}

export function readSetting(warehouse: string) {
  const location = parseLocation(warehouse);
  if (!location) return undefined;
  const { database, schema, login } = location;
  const setup = (): PostgresSetup => ({
    database,
    login: chooseLogin(database, () => login),
    // Without the variable, this is only whom midwatch reads as.
    projectUser: readLoginVariable() && login.user,
    searchPath: schema ? `${ansiQuote(schema)}, public` : /search_path=(\S+)/.exec(login.options ?? '')?.[1],
  });
  return { database, schema, setup };
}

/** `setup` is called only when a run needs data, since a check without data has no credentials. */
export function readTarget(
  { parse, render, refuse, profile, schema }: ProfileTarget,
  { pipeline }: PipelineSettings,
) {
  const target = parse(targetSchema);
  const read = (key: string) => (target[key] ? render(key, target[key]) || undefined : undefined);
  const given = parseLocation(pipeline.warehouse ?? '');
  const database =
    given?.database ??
    read('dbname') ??
    read('database') ??
    refuse(`target "${profile.target}" has no "dbname". Add it.`);

  function readLogin(): Login {
    if (given?.login.host) return given.login;
    const {
      port,
      pass,
      password = pass,
      ...rest
    } = Object.fromEntries(LOGIN_KEYS.map((key) => [key, read(key)]));
    if (port && !/^\d+$/.test(port))
      refuse(`target "${profile.target}" has the port "${port}". Use a number.`);
    return { ...rest, password, port: Number(port) || undefined };
  }
  /** With a login of its own, a deployment need not have the variables that the profile's login reads. */
  function readIfSet(key: string): string | undefined {
    try {
      return read(key);
    } catch {
      return undefined;
    }
  }
  const setup = (): PostgresSetup => ({
    database,
    login: chooseLogin(database, readLogin),
    projectUser: readIfSet('role') ?? readIfSet('user'),
    searchPath: read('search_path'),
  });
  const passwords = `${target.password} ${target.pass}`;
  const secretVariables = pipeline.variables.filter((name) => new RegExp(`['"]${name}['"]`).test(passwords));
  return { database, schema: given?.schema ?? render('schema', schema), setup, secretVariables };
}
