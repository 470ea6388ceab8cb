// The dispatcher's part of `doctor --live`.
import { HOUR_MS } from '../../../lib/util/time.js';
import { expectResult, type Form, runForms } from '../../../lib/warehouses/forms.js';
import { DISPATCHER_KEY, REPAIR_KEY } from '../../../lib/warehouses/snowflake/access.js';
import { queryFailedStatement } from '../../../lib/warehouses/snowflake/failed-statement.js';
import { exactName } from '../../../lib/warehouses/snowflake/names.js';
import { listExpiredSandboxes, sandboxPrefix } from '../../../lib/warehouses/snowflake/sandboxes.js';
import type { Session } from '../../../lib/warehouses/snowflake/session.js';
import { type CheckResults, type Deployment, skip } from '../../doctor/check.js';
import { reportForms } from '../../doctor/checks/live.js';
import { hasKey, logIn, snowflakeSettings } from './account.js';
import { type ExecutionKind, queryClock, queryDynamicUpstream, queryExecutions } from './history.js';
import { RequestRows } from './requests.js';
import { sweepAsDispatcher } from './sweeper.js';
import { recentQueries } from './task-run.js';
import { listObjects } from './watched.js';

const KINDS: ExecutionKind[] = ['task', 'dynamic table'];

export async function* checkDispatcherLive(deployment: Deployment): CheckResults {
  const { config, env, live } = deployment;
  if (!live || live.signal.aborted) return;
  if (!hasKey(DISPATCHER_KEY, env)) {
    if (hasKey(REPAIR_KEY, env)) yield skip(`Snowflake's polling was not run: ${DISPATCHER_KEY} is not set.`);
    return;
  }
  const settings = snowflakeSettings(config);
  const session = await logIn(settings, 'dispatcher', env, live.signal);
  try {
    yield* reportForms(
      "Snowflake's dispatcher",
      runForms(listForms(session, deployment, live.signal), live.signal),
    );
  } finally {
    await session.close();
  }
  if (settings.task_retries > 0)
    yield skip('EXECUTE TASK … RETRY LAST was not run: it would start a production task.');
}

function listForms(session: Session, { config, env }: Deployment, signal: AbortSignal): Form[] {
  const settings = snowflakeSettings(config);
  const requests = new RequestRows(settings);

  async function readHistory(kind: ExecutionKind): Promise<void> {
    const to = Date.now();
    await queryExecutions(session, kind, { from: to - HOUR_MS, to, onOverflow() {} }, signal);
  }

  /** Only the repair user can make a sandbox. This one has expired, so any sweep drops it if this process dies. */
  async function sweep(): Promise<void> {
    const { sandbox_database } = settings;
    const name = `${sandboxPrefix(Date.now() - HOUR_MS)}DOCTOR`;
    const repair = await logIn(settings, 'repair', env, signal);
    try {
      await repair.execute(`create transient schema ${exactName(sandbox_database, name)}`);
      await sweepAsDispatcher(session, settings, Date.now(), signal);
      const left = await listExpiredSandboxes(repair, sandbox_database, Date.now(), signal);
      expectResult(left.includes(name) ? 'kept' : 'dropped', 'dropped');
    } finally {
      await repair
        .execute(`drop schema if exists ${exactName(sandbox_database, name)}`)
        .finally(() => repair.close());
    }
  }

  return [
    { name: 'measure the request table', run: () => requests.querySize(session, signal) },
    { name: 'read open requests', run: () => requests.queryOpen(session, signal) },
    // No row has an empty handle.
    {
      name: "write a request's status",
      run: () => requests.update(session, '', { status: 'ended' }, signal),
    },
    { name: 'read the clock', run: () => queryClock(session, signal) },
    ...KINDS.flatMap((kind) => [
      { name: `list ${kind}s`, run: () => listObjects(session, config, kind, signal) },
      { name: `read the history of ${kind}s`, run: () => readHistory(kind) },
    ]),
    {
      name: "find a procedure's failing statement",
      run: () =>
        queryFailedStatement(session, recentQueries(Date.now()), { query_id: '', error: '' }, signal),
    },
    { name: 'read the graph of dynamic tables', run: () => queryDynamicUpstream(session, signal) },
    ...(hasKey(REPAIR_KEY, env) ? [{ name: 'drop an expired sandbox', run: sweep }] : []),
  ];
}
