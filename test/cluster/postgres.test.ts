import { execFileSync } from 'node:child_process';
import { appendFileSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { connect } from '../../lib/warehouses/postgres/connection.js';
import { parseUrl } from '../../lib/warehouses/postgres/location.js';
import { setupScript } from '../../orchestrator/warehouses/postgres/setup.js';
import { postgresFolder, startPostgres } from '../support/postgres.js';
import { tempRepo } from '../support/repo.js';
import { HOST } from './kube.js';
import { releases } from './release.js';

const install = releases();

/** Pods reach it only over TLS, with a password. */
async function startProduction() {
  let ca = '';
  const prepare = (data: string) => {
    const request = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=db -addext subjectAltName=IP:${HOST}`;
    execFileSync('openssl', `${request} -keyout server.key -out server.crt`.split(' '), {
      cwd: data,
      stdio: 'ignore',
    });
    appendFileSync(join(data, 'postgresql.conf'), 'ssl = on\n');
    appendFileSync(join(data, 'pg_hba.conf'), 'hostssl postgres reader all scram-sha-256\n');
    ca = readFileSync(join(data, 'server.crt'), 'utf8');
  };
  const server = await startPostgres(postgresFolder() ?? '', prepare, HOST);
  onTestFinished(() => server.stop());
  const admin = await connect({ ...parseUrl(server.url), database: 'postgres' });
  await admin.query(`${setupScript('reader', [])} alter role reader password 'only-reads'`);
  await admin.query(`create schema raw; create schema marts;
    create table raw.parcels as select n as id, n * 31 % 97 as weight from generate_series(1, 200) as n;
    create table marts.parcels as table raw.parcels; alter table raw.parcels rename weight to grams`);
  await admin.end();
  const address = `${HOST}:${new URL(server.url).port}`;
  return { ca, url: `postgres://reader:only-reads@${address}?sslmode=verify-full&sslrootcert=/tls/ca.crt` };
}

it('repairs a dbt project on PostgreSQL in one Job, with a role that only reads', async () => {
  const { ca, url } = await startProduction();
  const { git } = tempRepo({
    'dbt_project.yml': 'name: post\nprofile: post\nmodels: { +materialized: table }\n',
    'models/sources.yml': 'sources: [{ name: raw, tables: [{ name: parcels }] }]\n',
    'models/parcels.sql': "select id, weight from {{ source('raw', 'parcels') }}\n",
  });
  const release = await install({
    example: { git },
    pipeline: { warehouse: 'postgres:postgres.marts' },
    kubernetes: { warehouse_claim: undefined, tls_secret: 'ca' },
    secrets: { repair: { MIDWATCH_POSTGRES_URL: url }, ca: { 'ca.crt': ca } },
  });

  const run = await release.ended(await release.post());
  expect(run).toMatchObject({ outcome: 'pull_request', verdict: 'pass', turns: 0 });
  expect(run.proof?.rollback.map(({ text }) => text).join()).toContain('Rehearsed in the sandbox');
  expect(await release.pulls()).toEqual([run.branch]);
});
