import { byLatestAlert, type Incident } from './incident.js';
import { digestKeys, listKeys } from './incident-keys.js';
import { IncidentStore } from './incident-store.js';

/** One trigger can open any number of incidents, and a statement takes only so many values. */
const MAX_UNWRITTEN = 50;

/** For one batch of triggers: it reads each incident once, and writes them together. Call `flush` at the end. */
export class CachedIncidentStore extends IncidentStore {
  private readonly read = new Map<string, Incident>();
  private readonly unwritten = new Map<string, Incident>();
  /** The keys and scopes whose incidents have been read. */
  private readonly asked = new Set<string>();
  /** The ids of the incidents that have had each key, and the digest of the keys that each had last. */
  private readonly holders = new Map<string, Set<string>>();
  private readonly digests = new Map<string, string>();

  override async get(id: string): Promise<Incident> {
    return this.read.get(id) ?? super.get(id);
  }

  override async listOpen(scope: string): Promise<Incident[]> {
    this.remember(await super.listOpen(scope));
    return this.listRead(scope);
  }

  override async listRecent(scope: string): Promise<Incident[]> {
    if (!this.asked.has(scope)) this.remember(await super.listRecent(scope));
    this.asked.add(scope);
    return this.listRead(scope);
  }

  override async listByKeys(keys: string[]): Promise<Incident[]> {
    this.remember(await super.listByKeys(keys.filter((key) => !this.asked.has(key))));
    for (const key of keys) this.asked.add(key);
    const ids = new Set(keys.flatMap((key) => [...(this.holders.get(key) ?? [])]));
    return [...ids].flatMap((id) => this.read.get(id) ?? []).filter(({ closed }) => !closed);
  }

  override async save(incident: Incident): Promise<void> {
    this.put(incident);
    this.unwritten.set(incident.id, incident);
    // A closed incident must free its cause for the next one.
    if (incident.closed || this.unwritten.size >= MAX_UNWRITTEN) await this.flush();
  }

  async flush(): Promise<void> {
    if (this.unwritten.size > 0) await this.write([...this.unwritten.values()]);
    this.unwritten.clear();
  }

  private listRead(scope: string): Incident[] {
    const open = [...this.read.values()].filter((incident) => incident.scope === scope && !incident.closed);
    // Within a batch the times are equal, and the one that was saved last comes first.
    return open.reverse().sort(byLatestAlert);
  }

  private remember(stored: Incident[]): void {
    for (const incident of stored.toReversed()) if (!this.read.has(incident.id)) this.put(incident);
  }

  private put(incident: Incident): void {
    const { id } = incident;
    this.read.delete(id);
    this.read.set(id, incident);
    const digest = digestKeys(incident);
    if (this.digests.get(id) === digest) return;
    this.digests.set(id, digest);
    for (const key of listKeys(incident))
      this.holders.set(key, (this.holders.get(key) ?? new Set<string>()).add(id));
  }
}
