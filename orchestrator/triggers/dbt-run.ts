import { z } from 'zod';
import {
  commandSchema,
  describeResult,
  findUnusualFlags,
  hasBuilt,
  hasFailed,
  isNode,
  isSource,
  lenient,
  listsEveryFailure,
  NOT_RUN,
  PASSED,
  statusSchema,
} from '../../lib/dbt/artifacts.js';
import { exposuresSchema, traceExposures } from './dbt-exposures.js';
import { findAncestors } from './dbt-lineage.js';
import { parseTime, type TriggerPayload } from './source.js';

/** Each failure may get a run, and each run stores the list. A digest drops failures only far above this. */
const MAX_LISTED_FAILURES = 100;
/** Over all failures: when thousands fail at once, each keeps only its nearest ancestors. */
const MAX_UPSTREAM = 100_000;

const text = lenient(z.string().min(1));
/** Old versions record one string. */
const selection = lenient(z.union([z.array(z.string()).min(1), z.string().min(1)]));
export const parentMapSchema = z.record(z.string(), z.array(z.string()));

/** The parts of run_results.json that midwatch uses, from v2 to v6. sources.json and logs are read into the same shape. */
export const dbtRunSchema = z.object({
  metadata: lenient(z.object({ invocation_id: text, generated_at: text })),
  args: lenient(
    commandSchema.extend({
      target: text,
      vars: lenient(z.record(z.string(), z.json())),
      select: selection,
      models: selection,
      exclude: selection,
      selector: text,
      selector_name: text,
      resource_types: selection,
      exclude_resource_types: selection,
    }),
  ),
  results: z.array(
    z.object({ unique_id: z.string(), status: statusSchema, message: text, max_loaded_at: text }),
  ),
  parent_map: parentMapSchema.optional().describe('From manifest.json, to group failures by lineage.'),
  exposures: lenient(exposuresSchema).describe(
    'From manifest.json, to name the owners of affected dashboards.',
  ),
  error: text.describe('A failure outside any node, such as a project that does not parse.'),
});
export type DbtRun = z.output<typeof dbtRunSchema>;

/** Nothing for a command that neither failed nor built. */
export function toTriggerPayloads(run: DbtRun): TriggerPayload[] {
  const { metadata, args = {}, results, parent_map } = run;
  const failed = results.filter(hasFailed);
  const isNamed = ({ unique_id }: { unique_id: string }) => isNode(unique_id) || isSource(unique_id);
  const nodes = failed.filter(isNamed);
  const others = failed.filter((result) => !isNamed(result));
  const otherErrors = others.map(({ unique_id, status, message }) => `${unique_id}: ${message ?? status}`);
  const error = [run.error, ...otherErrors].filter(Boolean).join('\n') || undefined;
  const status = error || failed.length > 0 ? 'failed' : 'succeeded';

  const passed = results.flatMap((result) =>
    (hasBuilt(args) || isSource(result.unique_id)) && PASSED.includes(result.status)
      ? [result.unique_id]
      : [],
  );
  if (status === 'succeeded' && passed.length === 0) return [];

  const limit = Math.ceil(MAX_UPSTREAM / nodes.length);
  const findExposures = traceExposures(run);
  const failures = nodes.map(({ unique_id, ...result }) => ({
    node: unique_id,
    error: describeResult(result),
    upstream: parent_map && findAncestors([unique_id], parent_map, limit),
    exposures: findExposures(unique_id, result.status),
  }));
  const { target, vars, select = args.models, exclude, selector = args.selector_name } = args;
  const flags = findUnusualFlags(args);
  return [
    {
      pipeline_id: inferProject(run),
      status,
      key: metadata?.invocation_id && `${metadata.invocation_id} ${status}`,
      at: parseTime(metadata?.generated_at),
      failures,
      is_complete: isComplete(run) || undefined,
      error,
      passed: status === 'succeeded' && isWholeProject(run) ? undefined : passed,
      invocation: { target, vars, select: toList(select), exclude: toList(exclude), selector, flags },
    },
  ];
}

const toList = (given?: string | string[]) => (typeof given === 'string' ? [given] : given);

function isComplete({ args, results, error }: DbtRun): boolean {
  // A log, which may lack any of its lines, is read without `which`.
  if (!args?.which || error) return false;
  const failures = results.filter(hasFailed).length;
  return failures > 0 && failures <= MAX_LISTED_FAILURES && listsEveryFailure(args, results);
}

/** `dbt run` does not cover the tests, and a selection does not cover what it left out. */
function isWholeProject({ args = {}, results }: DbtRun): boolean {
  // A status that is not known here may be a failure.
  if (results.some(({ status }) => !PASSED.includes(status) && !NOT_RUN.includes(status))) return false;
  const { select, models, exclude, selector, selector_name, resource_types, exclude_resource_types } = args;
  const filters = [select, models, exclude, selector, selector_name, resource_types, exclude_resource_types];
  return args.which === 'build' && !filters.some(Boolean) && !/\sretry\b/.test(args.invocation_command ?? '');
}

/** The results do not name their project. With nodes from several packages, any choice would be a guess. */
function inferProject({ results }: DbtRun): string | undefined {
  const [name, other] = new Set(results.map(({ unique_id }) => unique_id.split('.')[1]));
  return other ? undefined : name;
}
