import { z } from 'zod';
import type { Failure } from './run-spec.js';
import { redact } from './secrets.js';
import { clip, withoutBom } from './text.js';

const FAILED = ['error', 'fail', 'runtime error', 'partial success'];
export const MAX_ERROR_LENGTH = 4000;

/** dbt versions differ in what they record, so a field that is not understood is only left out. */
export const lenient = <T extends z.ZodType>(schema: T) => schema.optional().catch(undefined);
/** Old versions record one string. */
const selection = lenient(
  z.union([
    z.array(z.string()).min(1),
    z
      .string()
      .min(1)
      .transform((one) => [one]),
  ]),
);
export const statusSchema = z.string().trim().toLowerCase();
export const hasFailed = ({ status }: { status: string }) => FAILED.includes(status);

const runResultsSchema = z.object({
  metadata: lenient(z.object({ generated_at: z.string() })),
  args: lenient(
    z.object({
      target: lenient(z.string().min(1)),
      vars: lenient(z.record(z.string(), z.json())).prefault({}),
      select: selection,
      exclude: selection,
      selector: lenient(z.string().min(1)),
    }),
  ),
  results: z.array(z.object({ unique_id: z.string(), status: statusSchema, message: lenient(z.string()) })),
});

export interface RecordedFailure {
  /** `vars` is set, if only to `{}`, whenever the invocation was recorded. */
  failure: Failure;
  /** The name of the YAML selector that chose the nodes, which `failure` cannot express. */
  selector?: string;
  /** In milliseconds since the epoch; NaN when dbt did not say. */
  at: number;
}

/** The first failure in the text of a run_results.json. `undefined` when it has none, or cannot be read. */
export function recordedFailure(text: string): RecordedFailure | undefined {
  const { metadata, args, results } = parse(text) ?? {};
  const all = results?.filter(hasFailed) ?? [];
  const [failed] = all;
  if (!failed) return undefined;
  const { selector, ...invocation } = args ?? {};
  const error = failed.message && clip(redact(failed.message), MAX_ERROR_LENGTH);
  return {
    failure: { node: failed.unique_id, nodes: all.map(({ unique_id }) => unique_id), error, ...invocation },
    selector,
    at: Date.parse(metadata?.generated_at ?? ''),
  };
}

export function isRunResults(text: string): boolean {
  return parse(text) !== undefined;
}

function parse(text: string) {
  try {
    return runResultsSchema.parse(JSON.parse(withoutBom(text)));
  } catch {
    return undefined;
  }
}
