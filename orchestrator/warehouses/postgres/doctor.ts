import type { PipelineSpec } from '../../../lib/contracts/run-spec.js';
import { count } from '../../../lib/util/text.js';
import { connect, describeLogin, readLoginVariable } from '../../../lib/warehouses/postgres/connection.js';
import { postgres } from '../../../lib/warehouses/postgres/index.js';
import { type Login, URL_VARIABLE } from '../../../lib/warehouses/postgres/location.js';
import { inspectStatistics, type Statistics } from '../../../lib/warehouses/postgres/statistics.js';
import {
  CHECK_TIMEOUT_MS,
  type CheckResult,
  type CheckResults,
  type Deployment,
  distinctWarehouses,
  fail,
  failure,
  formatList,
  ok,
  skip,
  warn,
} from '../../doctor/check.js';
import { type Audit, auditLogin } from './audit.js';

const SET_UP = `Create a role that only reads with \`midwatch postgres setup\`, and put its login in ${URL_VARIABLE}.`;
const LOCAL_HOST = /^(\/|localhost$|127\.|::1$)/;

export async function* checkPostgres(deployment: Deployment): CheckResults {
  const { config, env } = deployment;
  const login = readLoginVariable(env);
  const pipelines = await findPipelines(deployment);
  if (!login && pipelines.size === 0) return yield skip('No pipeline is known to be on PostgreSQL.');

  if (login) {
    const databases = login.database ? [login.database] : [...new Set(pipelines.values())];
    for (const database of databases) yield* checkRole({ ...login, database }, env);
    if (databases.length === 0)
      yield warn(
        `Neither ${URL_VARIABLE} nor a pipeline's "warehouse" names a database, so the role was not checked.`,
        'Add the database to the URL, and run this again.',
      );
  } else if (config.kubernetes) {
    yield skip(
      `The role was not checked: only Jobs get the repair Secret. To check it, run this with ${URL_VARIABLE} set.`,
    );
  } else {
    yield warn(
      `${URL_VARIABLE} is not set, so a deployment would read production with the pipeline's own login, from its profile or "warehouse". That login was not checked, and can probably write.`,
      SET_UP,
    );
  }
  if (config.kubernetes)
    return yield skip("The sandbox was not started: Jobs run it from the agent image's binaries.");
  for (const pipeline of pipelines.keys()) yield* await checkSandbox(deployment, pipeline);
}

/** Each with its database. The `warehouse` check reports a pipeline whose profile cannot be read. */
async function findPipelines({ pipelines, findWarehouse }: Deployment): Promise<Map<PipelineSpec, string>> {
  const found = new Map<PipelineSpec, string>();
  for (const pipeline of distinctWarehouses(pipelines)) {
    const warehouse = await findWarehouse(pipeline).catch(() => undefined);
    if (warehouse?.type === postgres.id) found.set(pipeline, warehouse.database);
  }
  return found;
}

function checkSandbox({ openWarehouse }: Deployment, pipeline: PipelineSpec): Promise<CheckResult[]> {
  const advice =
    'Nothing, unless the pipeline depends on that. Then install what is missing where its runs start.';
  return openWarehouse(pipeline).then(
    (lines) => lines.map((line, at) => (at === 0 ? ok(line) : warn(line, advice))),
    (error: unknown) => [failure(pipeline.id, 'Correct that, then run `midwatch doctor` again.')(error)],
  );
}

async function* checkRole(login: Login, env: NodeJS.ProcessEnv): CheckResults {
  const subject = describeLogin(login);
  try {
    const client = await connect(login);
    try {
      await client.query(`set statement_timeout = ${CHECK_TIMEOUT_MS}`);
      const audit = await auditLogin(client);
      yield* assessWrites(subject, audit);
      yield* assessReads(audit);
      yield assessTls(login, audit, env);
      if (audit.isReplica) yield assessReplica(audit);
      yield assessStatistics(await inspectStatistics(client));
    } finally {
      await client.end();
    }
  } catch (error) {
    yield failure(
      URL_VARIABLE,
      'Correct the URL. `midwatch postgres setup` prints the SQL for its role.',
    )(error);
  }
}

function* assessWrites(
  subject: string,
  { user, isSuperuser, writes, definers }: Audit,
): Generator<CheckResult, void, void> {
  if (isSuperuser) return yield fail(`${subject}: it is a superuser.`, SET_UP);
  yield writes.length > 0
    ? fail(
        `${subject} does not only read. It:${formatList(writes)}`,
        `Revoke these, from PUBLIC too where that has them. ${SET_UP}`,
      )
    : ok(
        `${subject}: neither it nor a role that it can switch to may write or create anything but temporary tables in that database.`,
      );
  if (definers.length > 0)
    yield warn(
      `${user} may call functions that run with their owner's rights, and could write:${formatList(definers)}`,
      'midwatch sends no call to them, but anyone with its password could. Revoke EXECUTE from PUBLIC, and grant it to those who need it.',
    );
}

function* assessReads({ user, readable, unreadable, filtered }: Audit) {
  const grant =
    'Run the SQL of `midwatch postgres setup` in this database, with each schema that a pipeline uses.';
  if (unreadable.length === 0) yield ok(`${user} can read every table and view, ${readable} in all.`);
  else if (readable === 0) yield fail(`${user} can read no table or view.`, grant);
  else
    yield warn(
      `${user} cannot read ${count(unreadable.length, 'table or view', 'tables and views')}, so no run can check what uses them:${formatList(unreadable)}`,
      grant,
    );
  if (filtered.length > 0)
    yield warn(
      `Row-level security may hide rows from ${user} in:${formatList(filtered)}`,
      'Give the role BYPASSRLS, or a policy that shows it every row.',
    );
}

function assessTls(login: Login, { hasTls }: Audit, env: NodeJS.ProcessEnv): CheckResult {
  const {
    host = env.PGHOST ?? 'localhost',
    sslmode = env.PGSSLMODE,
    sslrootcert = env.PGSSLROOTCERT,
  } = login;
  // Behind a pooler, the server sees only the pooler's own connection.
  if (sslmode === 'verify-full' && !host.startsWith('/'))
    return ok("TLS is on, and the server's certificate and name are verified.");
  if (LOCAL_HOST.test(host)) return ok(`The server is on this machine, and TLS is ${hasTls ? 'on' : 'off'}.`);
  const isEncrypted = hasTls || sslmode === 'require' || sslmode === 'verify-ca';
  return warn(
    isEncrypted
      ? "TLS is on, but the server's name is not verified."
      : 'The server sees no TLS, so rows cross the network in the clear.',
    `Add sslmode=verify-full to the URL${sslrootcert ? '' : ', and sslrootcert=FILE for a private CA'}.`,
  );
}

function assessReplica({ sendsFeedback }: Audit): CheckResult {
  return sendsFeedback
    ? ok('It is a replica, with hot_standby_feedback on.')
    : warn(
        "It is a replica with hot_standby_feedback off, so the primary's writes can end a run's snapshot.",
        'Turn it on, if runs report that they lost their snapshot.',
      );
}

function assessStatistics(statistics: Statistics): CheckResult {
  const loss = 'so runs report outside readers as unknown';
  if ('problem' in statistics) return warn(`${statistics.problem}, ${loss}.`, statistics.remedy);
  if (statistics.isHidden)
    return warn(
      `pg_stat_statements hides other roles' queries, ${loss}.`,
      "Grant pg_read_all_stats to midwatch's role.",
    );
  if (statistics.isReplica)
    return warn(
      "pg_stat_statements has only this replica's queries, so the primary's readers and the costs of builds are unknown.",
      'Nothing, or point the URL at the primary.',
    );
  return ok("pg_stat_statements is on, and shows every role's queries.");
}
