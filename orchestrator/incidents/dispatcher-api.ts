import type { Outcome } from '../../lib/contracts/run-report.js';
import type { Run } from '../store/run.js';
import type { Trigger } from './trigger.js';

/** The key of a stored trigger came again with other content. */
export class KeyReusedError extends Error {}

export interface Acceptance {
  /** One for each cause among the trigger's failures. None for a success. */
  run_ids: string[];
}

export interface Stats {
  runs: { state: Run['state']; outcome: Outcome | null; count: number }[];
  open_incidents: number;
  open_pull_requests: number;
  oldest_queued_seconds: number;
  spent_today_usd: number;
  breaker_open: boolean;
  undelivered_notices: number;
}

/** What the HTTP API needs from the dispatcher. */
export interface DispatcherApi {
  /** Resolves once the trigger is stored. It redacts and clips text. An unknown pipeline is accepted too. */
  accept(trigger: Trigger): Promise<Acceptance>;
  run(id: string): Promise<Run | undefined>;
  /** Newest first, from just below the id `before`. */
  runs(page: { limit: number; before?: string }): Promise<Run[]>;
  /** Rejects when the store cannot be reached. */
  ping(): Promise<void>;
  stats(): Promise<Stats>;
}
