import type { z } from 'zod';
import type { runParamsSchema } from '../http/schemas.js';
import type { Trigger } from './trigger.js';

/** It adds no time of its own, so that a repeat under the same key has the same content. */
export function genericTrigger(
  workflow: string,
  { pipeline_id, status, node, error, ...invocation }: z.output<typeof runParamsSchema>,
  key: string | undefined,
): Trigger {
  const trigger = { source: 'api', workflow, pipeline_id: String(pipeline_id), status, key, invocation };
  if (status === 'succeeded') return { ...trigger, failures: [], passed: node ? [node] : undefined };
  return node ? { ...trigger, failures: [{ node, error }] } : { ...trigger, failures: [], error };
}
