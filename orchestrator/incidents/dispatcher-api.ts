import type { Run } from '../store/run.js';
import type { queryStats } from '../store/stats.js';
import type { Trigger } from './trigger.js';

/** A stored trigger's key was sent again with different content. */
export class KeyReusedError extends Error {}

export interface Acceptance {
  /** One for each cause among the trigger's failures. None for a success. */
  run_ids: string[];
}

export type Stats = Awaited<ReturnType<typeof queryStats>>;

/** What the HTTP API needs from the dispatcher. */
export interface DispatcherApi {
  /** Resolves once the trigger is stored. It redacts and clips text. An unknown pipeline is accepted too. */
  accept(trigger: Trigger): Promise<Acceptance>;
  run(id: string): Promise<Run | undefined>;
  /** Newest first, from just below the id `before`. */
  runs(page: { limit: number; before?: string }): Promise<Run[]>;
  /** Rejects when the store cannot be reached, or its disk is full. */
  ping(): Promise<void>;
  stats(): Promise<Stats>;
}
