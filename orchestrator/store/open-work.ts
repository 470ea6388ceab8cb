// What the home page reads: the work that is still open. No query here grows with the number of past runs.
import { type Kysely, sql } from 'kysely';
import { z } from 'zod';
import { jsonField } from './json-field.js';
import { WATCH_MS } from './pull-requests.js';
import { joinRuns, selectStatus, type Status } from './run-status.js';
import { loadStatuses, PAGE_SIZE, type RunStatus } from './run-views.js';
import { iso, type Tables } from './tables.js';

const PREVIEW_SIZE = 10;
/** After this long in the queue, as when the day's budget is spent, a failure cannot count on midwatch. */
const MAX_QUEUED_MS = 15 * 60_000;

/** The most urgent first. `in_progress`: open incidents that wait for midwatch or for production, and not for a person. */
const groupSchema = z.enum(['worse', 'approvals', 'incidents', 'reviews', 'in_progress']);
export type WorkGroup = z.infer<typeof groupSchema>;

export const workQuerySchema = z.object({
  show: groupSchema.optional(),
  page: z.coerce.number().int().min(1).max(1_000_000).default(1),
});
export type WorkQuery = z.infer<typeof workQuerySchema>;

export interface WorkList {
  group: WorkGroup;
  total: number;
  /** How many come after those that are shown. */
  more: number;
  shown: (RunStatus & { revert?: { id: string; status: Status } })[];
}

const GROUPS: Partial<Record<Status, WorkGroup>> = {
  worse: 'worse',
  waiting: 'approvals',
  pull_request: 'reviews',
};
const IN_PROGRESS: Status[] = ['running', 'retrying', 'nothing_to_do'];
const DECIDED: Status[] = ['rejected', 'closed', 'superseded', 'merged'];

/** The start of every group, or one page of the group that is asked for. Newest first. */
export async function listOpenWork(
  db: Kysely<Tables>,
  { show, page }: WorkQuery,
  now: number,
): Promise<WorkList[]> {
  const candidates = await listCandidates(db, now);
  const groups = groupCandidates(candidates, now);
  const size = show ? PAGE_SIZE : PREVIEW_SIZE;
  const start = show ? (page - 1) * size : 0;
  const lists: WorkList[] = [];
  for (const group of show ? [show] : groupSchema.options) {
    const all = groups.filter((item) => item.group === group);
    const shown = (await loadStatuses(db, all.slice(start, start + size), now)).map((status) => ({
      ...status,
      revert: candidates.find((other) => isOpenRevert(other) && other.earlier_id === status.run.id),
    }));
    lists.push({ group, total: all.length, more: Math.max(0, all.length - start - size), shown });
  }
  return lists;
}

type Candidate = Awaited<ReturnType<typeof listCandidates>>[number];

/** Every run that may stand for open work. Each part of the union has an index of its own. */
function listCandidates(db: Kysely<Tables>, now: number) {
  const currentRunId = jsonField(db, 'incidents.facts', 'run_id');
  const ids = sql<string>`(
    select ${currentRunId} from incidents where closed_at is null
    union select run_id from chains where state = 'waiting'
    union select run_id from pull_requests where phase in ('unseen', 'open', 'worse')
    union select run_id from pull_requests where state = 'open' and is_stale = 0
    union select id from runs where outcome = 'pull_request' and (incident_id is null or mode = 'revert')
      and ended_at >= ${iso(now - WATCH_MS)}
    union select id from runs where settled = 0 and mode = 'revert')`;
  const rejectedAt = sql`case when chains.state = 'rejected' then ${jsonField(db, 'chains.facts', 'decided_at')} end`;
  return joinRuns(db)
    .select([
      'runs.id',
      'runs.mode',
      'runs.earlier_id',
      'runs.created_at',
      'pr.phase',
      'incidents.last_alert_at',
    ])
    .select(selectStatus(db, now).as('status'))
    .select(
      sql<string | null>`case when incidents.closed_at is null then incidents.id end`.as('open_incident_id'),
    )
    .select(sql<string | null>`coalesce(pr.closed_at, ${rejectedAt})`.as('decided_at'))
    .where('runs.id', 'in', ids)
    .where('runs.mode', 'not in', ['follow_up', 'verify'])
    .orderBy('runs.id', 'desc')
    .execute();
}

/** Each piece of work once: a pull request or an approval stands for its incident, and a bad merge for its revert. */
function groupCandidates(candidates: Candidate[], now: number): { id: string; group: WorkGroup }[] {
  const worse = new Set(candidates.filter(({ status }) => status === 'worse').map(({ id }) => id));
  const listed = new Set(
    candidates.filter(({ status }) => GROUPS[status]).map((run) => run.open_incident_id),
  );
  return candidates.flatMap((run) => {
    const { id, mode, status, earlier_id, open_incident_id } = run;
    const group = GROUPS[status];
    if (mode === 'revert' && (!group || worse.has(earlier_id ?? ''))) return [];
    if (group) return [{ id, group }];
    if (!open_incident_id || listed.has(open_incident_id)) return [];
    listed.add(open_incident_id);
    return [{ id, group: needsPerson(run, now) ? 'incidents' : 'in_progress' }];
  });
}

function needsPerson(
  { status, created_at, phase, decided_at, last_alert_at }: Candidate,
  now: number,
): boolean {
  if (status === 'queued') return created_at < iso(now - MAX_QUEUED_MS);
  // A decision settles it until the pipeline fails again. While a merge is watched, such a failure makes it `worse`.
  if (DECIDED.includes(status)) return phase !== 'merged' && (last_alert_at ?? '') > (decided_at ?? '');
  return !IN_PROGRESS.includes(status);
}

export function isOpenRevert({ mode, status }: { mode?: string; status: Status }): boolean {
  return mode === 'revert' && ['queued', 'running', 'pull_request'].includes(status);
}
