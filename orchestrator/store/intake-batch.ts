import { keyOf } from './pull-requests.js';
import type { Tables } from './tables.js';
import { type Incident, incidentOf, IncidentStore, openIncidents } from './incident-store.js';

/** One trigger can open any number of incidents, and a statement takes only so many values. */
const MAX_UNWRITTEN = 50;

/** What filing one trigger will ask the store about. */
export interface Subject {
  trigger_id: string;
  pipeline_id: string;
  scope: string;
}

/**
 * The ledger of triggers that share a commit. It reads ahead and writes behind, so that a group of alerts for open
 * incidents takes as many statements as one. Nothing that it has read can go stale, since it holds the lock.
 */
export class BatchIncidentStore extends IncidentStore {
  private readonly triggers = new Map<string, Tables['triggers']>();
  private readonly watched = new Set<string | null>();
  private readonly open = new Map<string, Incident[]>();
  private readonly unwritten = new Map<string, Incident>();
  private readonly received: Tables['triggers'][] = [];

  async readAhead(subjects: Subject[]): Promise<void> {
    const ids = subjects.map(({ trigger_id }) => trigger_id);
    for (const row of await this.tx.selectFrom('triggers').selectAll().where('id', 'in', ids).execute())
      this.triggers.set(row.id, row);

    const pipelines = subjects.map(({ pipeline_id }) => keyOf(pipeline_id));
    const pulls = this.tx.selectFrom('pull_requests').select('pipeline').where('phase', 'is not', null);
    for (const { pipeline } of await pulls.where('pipeline', 'in', pipelines).execute())
      this.watched.add(pipeline);

    const scopes = subjects.map(({ scope }) => scope);
    for (const scope of scopes) this.open.set(scope, []);
    for (const row of await openIncidents(this.tx, scopes)) this.open.get(row.scope)?.push(incidentOf(row));
  }

  async writeBehind(): Promise<void> {
    await this.writeIncidents();
    if (this.received.length > 0) await this.tx.insertInto('triggers').values(this.received).execute();
  }

  /** An earlier delivery of one of the subjects, perhaps in this group. */
  delivered(triggerId: string): Tables['triggers'] | undefined {
    return this.triggers.get(triggerId);
  }

  receive(trigger: Tables['triggers']): void {
    this.triggers.set(trigger.id, trigger);
    this.received.push(trigger);
  }

  /** Whether a pull request waits for news of one of the subjects' pipelines. */
  isWatched(pipelineId: string): boolean {
    return this.watched.size > 0 && this.watched.has(keyOf(pipelineId));
  }

  override async get(id: string): Promise<Incident> {
    return this.unwritten.get(id) ?? super.get(id);
  }

  override async openIn(scope: string): Promise<Incident[]> {
    return this.open.get(scope)?.slice() ?? super.openIn(scope);
  }

  override async save(incident: Incident): Promise<void> {
    const others = this.open.get(incident.scope)?.filter(({ id }) => id !== incident.id);
    if (others)
      this.open.set(incident.scope, incident.closed ? others : [incident, ...others].sort(byLatestAlert));
    this.unwritten.set(incident.id, incident);
    // A closed incident must free its cause for the next one, and a scope that was not read ahead is read from the store.
    if (incident.closed || !others || this.unwritten.size >= MAX_UNWRITTEN) await this.writeIncidents();
  }

  private async writeIncidents(): Promise<void> {
    if (this.unwritten.size > 0) await this.write([...this.unwritten.values()]);
    this.unwritten.clear();
  }
}

function byLatestAlert(a: Incident, b: Incident): number {
  return Date.parse(b.last_alert_at) - Date.parse(a.last_alert_at);
}
