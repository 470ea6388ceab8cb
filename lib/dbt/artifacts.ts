import { z } from 'zod';
import type { Failure } from '../contracts/run-spec.js';
import { redact } from '../util/secrets.js';
import { clip, withoutBom } from '../util/text.js';

const FAILED = ['error', 'fail', 'runtime error', 'partial success'];
export const PASSED = ['success', 'pass', 'warn'];
export const NOT_RUN = ['skipped', 'no-op', 'reused'];
/** Other commands, such as `compile` and `docs generate`, record a "success" for models that never ran. */
const BUILDING = ['build', 'run', 'test', 'seed', 'snapshot', 'retry'];
export const MAX_ERROR_LENGTH = 4000;
/** Over all failures of one file. It is more than a request's body can hold. */
const MAX_MESSAGES_LENGTH = 10_000_000;

/** dbt versions differ in what they record, so a field that does not parse is left out. */
export const lenient = <T extends z.ZodType>(schema: T) => schema.optional().catch(undefined);
const nonEmpty = z.string().min(1);
/** Old versions record one string. */
const selection = lenient(z.union([z.array(z.string()).min(1), nonEmpty.transform((one) => [one])]));
export type NodeResult = { unique_id: string; status: string; message?: string };
export const statusSchema = z.string().trim().toLowerCase();
export const hasFailed = ({ status }: { status: string }) => FAILED.includes(status);

/** Keeps only the messages of failures, until those of one file reach the limit. */
export function createMessageLimiter() {
  let remaining = MAX_MESSAGES_LENGTH;
  return ({ message = '', ...result }: NodeResult): NodeResult =>
    message && hasFailed(result) && (remaining -= message.length) >= 0 ? { ...result, message } : result;
}

/** Hooks and sources have results too, but a run cannot build them. */
export const isNode = (id: string) => /^(model|test|unit_test|seed|snapshot|function)\./.test(id);

/** A source's only result is that of its freshness check. */
export const isSource = (id: string) => /^source\.[^.]+\.[^.]+\../.test(id);

/** sources.json has no message for a stale source. */
export function describeResult({ message, max_loaded_at }: { message?: string; max_loaded_at?: string }) {
  return message ?? (max_loaded_at && `The freshness check failed. It was last loaded at ${max_loaded_at}.`);
}

/** The arguments that say how much a command ran. */
export const commandSchema = z.object({
  which: lenient(z.string().trim().toLowerCase().min(1)),
  invocation_command: lenient(nonEmpty),
  empty: lenient(z.boolean()),
  fail_fast: lenient(z.boolean()),
  full_refresh: lenient(z.boolean()),
  warn_error: lenient(z.boolean()),
});
type Command = z.output<typeof commandSchema>;

export const hasBuilt = ({ which = 'build', empty }: Command) => BUILDING.includes(which) && !empty;

const CHANGES_WHAT_FAILS =
  /(?<=\s)--(full-refresh|warn-error(-options)?|empty|sample|event-time-start)(?![\w-])/g;

/** The parts of a command that can make it fail where a plain `dbt build` passes. */
export function findUnusualFlags(command: Command): string[] | undefined {
  const { which, invocation_command = '' } = command;
  const flags = new Set([
    ...(which === 'run-operation' ? [which] : []),
    ...(['full_refresh', 'warn_error', 'empty'] as const).flatMap((name) =>
      command[name] ? `--${name.replace('_', '-')}` : [],
    ),
    ...(invocation_command.match(CHANGES_WHAT_FAILS) ?? []),
  ]);
  return flags.size > 0 ? [...flags] : undefined;
}

/** dbt tried all that it had selected, and only nodes failed. */
export function listsEveryFailure(command: Command, results: NodeResult[]): boolean {
  // An older `midwatch report` sends the command line, and not `fail_fast`.
  const stopsEarly = command.fail_fast ?? /\s(-x|--fail-fast)(\s|$)/.test(command.invocation_command ?? '');
  const isUnderstood = (result: NodeResult) =>
    hasFailed(result) ? isNode(result.unique_id) : [...PASSED, ...NOT_RUN].includes(result.status);
  return hasBuilt(command) && !stopsEarly && results.every(isUnderstood);
}

const runResultsSchema = z.object({
  metadata: lenient(z.object({ generated_at: z.string() })),
  args: lenient(
    commandSchema.extend({
      target: lenient(nonEmpty),
      vars: lenient(z.record(z.string(), z.json())).prefault({}),
      select: selection,
      exclude: selection,
      selector: lenient(nonEmpty),
    }),
  ),
  results: z.array(
    z.object({
      unique_id: z.string(),
      status: statusSchema,
      message: lenient(z.string()),
      max_loaded_at: lenient(z.string()),
    }),
  ),
});

interface RecordedFailure {
  /** `vars` is set, if only to `{}`, whenever the invocation was recorded. */
  failure: Failure;
  /** The name of the YAML selector that chose the nodes. */
  selector?: string;
  /** In milliseconds since the epoch; NaN when dbt did not record it. */
  at: number;
}

/** The first failure in the text of a run_results.json or a sources.json. `undefined` when it has none, or cannot be read. */
export function parseRecordedFailure(text: string): RecordedFailure | undefined {
  const { metadata, args, results = [] } = parse(text) ?? {};
  const all = results.filter(hasFailed);
  const [failed] = all;
  if (!failed) return undefined;
  const { target, vars, select, exclude, selector } = args ?? {};
  const nodes = listsEveryFailure(args ?? {}, results) ? all.map(({ unique_id }) => unique_id) : undefined;
  const message = describeResult(failed);
  const error = message && clip(redact(message), MAX_ERROR_LENGTH);
  const sources = isSource(failed.unique_id) ? all.map(({ unique_id }) => unique_id) : undefined;
  const flags = findUnusualFlags(args ?? {});
  const failure = { node: failed.unique_id, nodes, sources, error, target, vars, select, exclude, flags };
  return { failure, selector, at: Date.parse(metadata?.generated_at ?? '') };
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
