import type { z } from 'zod';
import type { Log } from '../../lib/util/log.js';
import type { Trigger } from '../incidents/trigger.js';

/** The part of a trigger that a payload holds. The URL gives the rest. */
export type Reading = Omit<Trigger, 'source' | 'workflow' | 'pipeline_id'> & { pipeline_id?: string };

export interface Surroundings {
  env: NodeJS.ProcessEnv;
  log: Log;
}

/** A system that reports on pipelines in a format of its own. */
export interface Source {
  name: string;
  paths: string[];
  /** With `schema`, for the OpenAPI document. */
  summary: string;
  schema: z.ZodType;
  /** Takes the place of the bearer token. It throws a Refusal. */
  verify?(body: Buffer, authorization: string | undefined, env: NodeJS.ProcessEnv): void;
  /** Nothing for an event to ignore. It throws a Refusal at a body that is not in the format. */
  read(body: string, surroundings: Surroundings): Reading[] | Promise<Reading[]>;
}

/** A time as `Trigger.at` takes it. One without a zone is in UTC, and a placeholder such as year 1 is none. */
export function timeOf(text: string | undefined): string | undefined {
  const time = new Date(text && /T[\d:.]+$/.test(text) ? `${text}Z` : (text ?? NaN));
  const year = time.getUTCFullYear();
  return year > 1970 && year <= 9999 ? time.toISOString() : undefined;
}
