import { z } from 'zod';
import type { PipelineSettings, ProfileTarget } from '../../../../agent-image/pipelines/dbt/profile.js';
import { readSetting, readTarget } from '../../../../agent-image/warehouses/postgres/target.js';
import { UsageError } from '../../../../lib/util/errors.js';
import { findBinaries } from '../../../../lib/warehouses/postgres/binaries.js';
import { connect } from '../../../../lib/warehouses/postgres/connection.js';
import { postgres } from '../../../../lib/warehouses/postgres/index.js';
import { LOCATION_FORMAT, type Login } from '../../../../lib/warehouses/postgres/location.js';
import { mentions } from '../../data/columns.js';
import type { FindProduction } from '../warehouse.js';
import { Dumps } from './dumps.js';
import { type Environment, readEnvironment } from './environment.js';
import { ServerCopy } from './server-copy.js';

/** libpq reads them by itself. */
const LOGIN_VARIABLE = /^PG(HOST|PORT|PASS|SERVICE|SSL|OPTIONS)/;
const LOGIN_KEY = /^(host|port|pass|ssl)/;
/** A shorter text may be part of another value by chance. */
const DISTINCT_LENGTH = 10;

export const findProduction: FindProduction = async (spec, target) => {
  const place = target ? readTarget(target, spec) : readSetting(spec.pipeline.warehouse ?? '');
  if (!place) throw new UsageError(`--warehouse must be ${LOCATION_FORMAT}.`);
  const setup = place.setup();
  const { login } = setup;
  const client = await connect(login);
  const environment = await readEnvironment(client, setup).finally(() => client.end());
  const binaries = await findBinaries(environment.major);
  Dumps.check(binaries, environment.major);
  return {
    profile: { schema: place.schema ?? 'public' },
    withheldVariables: listLoginVariables(spec, target, login, environment),
    settings: postgres.variables.filter((name) => name.startsWith('MIDWATCH_')),
    openCopy: (_folders, signal) => ServerCopy.open({ login, environment, binaries }, signal),
  };
};

/** By their names, by the profile's use of them, and by their values. */
function listLoginVariables(
  { pipeline }: PipelineSettings,
  target: ProfileTarget | undefined,
  { host = process.env.PGHOST, password = process.env.PGPASSWORD }: Login,
  { database, user }: Environment,
): string[] {
  const keys = Object.entries(target?.parse(z.record(z.string(), z.unknown())) ?? {});
  const inProfile = JSON.stringify(keys.filter(([key]) => LOGIN_KEY.test(key)).map(([, value]) => value));
  // A host or a password may be a common word, such as the name of the database.
  const secrets = [host, password].flatMap((each) =>
    each && each !== database && each !== user ? each : [],
  );
  const holdsSecret = (value: string) =>
    secrets.some((secret) => (secret.length < DISTINCT_LENGTH ? value === secret : value.includes(secret)));
  return pipeline.variables.filter((name) => {
    const value = process.env[name] ?? '';
    const holdsLogin = /postgres(ql)?(\+\w+)?:\/\/|\bpassword *=/.test(value) || holdsSecret(value);
    return LOGIN_VARIABLE.test(name) || mentions(inProfile, name) || holdsLogin;
  });
}
