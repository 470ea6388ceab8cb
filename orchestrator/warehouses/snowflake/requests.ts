import { z } from 'zod';
import { UsageError } from '../../../lib/util/errors.js';
import { redact } from '../../../lib/util/secrets.js';
import { clip } from '../../../lib/util/text.js';
import type { Session } from '../../../lib/warehouses/snowflake/session.js';
import { type Config, getWorkflow } from '../../config/config.js';
import type { SnowflakeSettings } from '../../config/snowflake-schema.js';
import { parseJsonBody, validateInput } from '../../http/body.js';
import { HttpError } from '../../http/http-error.js';
import type { DispatcherApi } from '../../incidents/dispatcher-api.js';
import type { Trigger } from '../../incidents/trigger.js';
import { requestTriggers } from '../../triggers/generic.js';
import { ownName, snowflakeSettings } from './account.js';

const PAGE = 500;
const MAX_PARAMS_LENGTH = 100_000;
/** Snowflake enforces no unique key. Identical rows count as one request. */
const HANDLE = "md5(id || '|' || coalesce(workflow, '') || '|' || coalesce(params, ''))";
const IS_OPEN = "status in ('pending', 'accepted')";

const rowSchema = z.object({
  handle: z.string(),
  workflow: z.string().nullable(),
  params: z.string().nullable(),
  status: z.string(),
  run_ids: z.string().nullable(),
});
type Row = z.infer<typeof rowSchema>;

interface Status {
  status: 'accepted' | 'ended' | 'rejected';
  run_ids?: string;
  outcome?: string;
  pull_request?: string;
  detail?: string;
}

/** The statements on the request table. */
export class RequestRows {
  private readonly table: string;

  constructor(private readonly settings: SnowflakeSettings) {
    this.table = ownName(settings, 'REQUESTS');
  }

  /** SHOW needs no running warehouse. */
  async querySize(session: Session, signal?: AbortSignal): Promise<string> {
    const [size] = await session.records(
      `show tables like 'REQUESTS' in schema ${this.settings.database}.PUBLIC`,
      z.object({ rows: z.string().nullable(), bytes: z.string().nullable() }),
      { signal },
    );
    if (size) return JSON.stringify(size);
    throw new Error(`The dispatcher cannot see ${this.table}. Run \`midwatch snowflake setup\`.`);
  }

  queryOpen(session: Session, signal?: AbortSignal): Promise<Row[]> {
    return session.records(
      `select ${HANDLE} as handle, left(workflow, 200) as workflow, left(params, ${MAX_PARAMS_LENGTH + 1}) as params, status, run_ids
from ${this.table} where ${IS_OPEN} order by status desc, requested_at limit ${PAGE}`,
      rowSchema,
      { signal },
    );
  }

  async update(session: Session, handle: string, next: Status, signal?: AbortSignal): Promise<void> {
    const { status, run_ids, outcome, pull_request, detail } = next;
    const values = [status, run_ids, outcome, pull_request, detail && clip(redact(detail), 10_000)];
    await session.execute(
      `update ${this.table} set status = ?, run_ids = ?, outcome = ?, pull_request = ?, detail = ?, updated_at = current_timestamp()
where ${IS_OPEN} and ${HANDLE} = ?`,
      { binds: [...values.map((value) => value || null), handle], signal },
    );
  }
}

/**
 * Turns rows of the request table into runs, and writes back how they end. A row's status is the only
 * cursor, so a late commit is seen, and every step can be repeated by a restart or by another replica.
 */
export class RequestTable {
  private open: Row[] = [];
  private lastSize?: string;
  private readonly rows: RequestRows;

  constructor(
    private readonly config: Config,
    private readonly dispatcherApi: DispatcherApi,
  ) {
    this.rows = new RequestRows(snowflakeSettings(config));
  }

  /** Makes the next poll read the rows, even if the table looks the same. */
  invalidate(): void {
    this.lastSize = undefined;
  }

  /** An error on one row does not stop the others: it is thrown at the end. */
  async poll(session: Session, signal?: AbortSignal): Promise<void> {
    // Measured first, so that a row committed during the read changes the next measurement.
    const size = await this.rows.querySize(session, signal);
    if (size !== this.lastSize) {
      this.open = await this.rows.queryOpen(session, signal);
      const mayHaveMore = this.open.length === PAGE && this.open.at(-1)?.status === 'pending';
      this.lastSize = mayHaveMore ? undefined : size;
    }
    const problems: unknown[] = [];
    for (const row of this.open) {
      signal?.throwIfAborted();
      await this.advance(session, row, signal).catch((error: unknown) => problems.push(error));
    }
    this.open = this.open.filter(({ status }) => status === 'pending' || status === 'accepted');
    if (problems.length > 0) throw problems[0];
  }

  private async advance(session: Session, row: Row, signal?: AbortSignal): Promise<void> {
    const next = await this.resolveStatus(row);
    if (next.status === row.status) return;
    await this.rows.update(session, row.handle, next, signal);
    Object.assign(row, { status: next.status, run_ids: next.run_ids });
  }

  private async resolveStatus(row: Row): Promise<Status> {
    if (row.status === 'accepted') return this.readProgress(row.run_ids?.split(',') ?? []);
    const ids: string[] = [];
    try {
      for (const trigger of this.buildTriggers(row))
        ids.push(...(await this.dispatcherApi.accept(trigger)).run_ids);
    } catch (error) {
      if (!(error instanceof UsageError || error instanceof HttpError)) throw error;
      return { status: 'rejected', detail: error.message.replace(/^The body/, 'The text of the parameters') };
    }
    return this.readProgress(ids);
  }

  private buildTriggers({ handle, workflow, params }: Row): Trigger[] {
    if ((params?.length ?? 0) > MAX_PARAMS_LENGTH)
      throw new UsageError(`The parameters are over ${MAX_PARAMS_LENGTH} characters.`);
    const { name } = getWorkflow(this.config, workflow?.trim() ?? '');
    const given = validateInput(z.record(z.string(), z.unknown()), parseJsonBody(params?.trim() || '{}'));
    const triggers = requestTriggers(this.config, name, given, handle);
    return triggers.map((trigger) => ({ ...trigger, source: 'snowflake-request' }));
  }

  /** Callers may read less of production than a run can, so no finding is written here. */
  private async readProgress(ids: string[]): Promise<Status> {
    const run_ids = ids.join(',');
    const [outcomes, pullRequests, details] = [new Set<string>(), [] as string[], [] as string[]];
    for (const id of ids) {
      const run = await this.dispatcherApi.run(id);
      if (run && run.state !== 'ended') return { status: 'accepted', run_ids };
      const { outcome = 'failed', pull_request_url, branch, stopped } = run?.report ?? {};
      outcomes.add(outcome);
      const pullRequest = pull_request_url ?? branch;
      if (pullRequest) pullRequests.push(pullRequest);
      if (!run) details.push(`Run ${id} is not in the dispatcher's store.`);
      else if (stopped && !run.started_at) details.push(stopped.message);
      else details.push(`${run.request.pipeline.id}: ${outcome}. See \`midwatch runs show ${id}\`.`);
    }
    return {
      status: 'ended',
      run_ids,
      outcome: [...outcomes].join(','),
      pull_request: pullRequests.join(','),
      detail: details.join('\n'),
    };
  }
}
