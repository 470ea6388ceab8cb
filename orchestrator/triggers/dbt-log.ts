import { z } from 'zod';
import { createMessageLimiter, hasFailed, lenient, type NodeResult } from '../../lib/dbt/artifacts.js';
import { JsonShortener, MAX_STRING_LENGTH } from '../config/dbt-files.js';
import { streamText } from '../config/text-file.js';
import type { DbtRun } from './dbt-run.js';

const text = lenient(z.string().min(1));
const eventSchema = z.object({
  info: z.object({ name: z.string(), invocation_id: text, ts: text }),
  data: z.object({
    node_info: lenient(z.object({ unique_id: z.string().min(1), node_status: text })),
    run_result: lenient(z.object({ status: z.string(), message: text })),
    args: lenient(z.object({ invocation_command: z.string() })),
    success: lenient(z.boolean()),
    target_name: text,
    msg: text,
    exc: text,
  }),
});
type Event = z.output<typeof eventSchema>;

const END_EVENTS = ['EndOfRunSummary', 'CommandCompleted', 'MainEncounteredError'];
/** The events that describe the whole invocation. */
const INVOCATION_EVENTS = [
  ...END_EVENTS,
  'RunResultError',
  'LogStartLine',
  'ConcurrencyLine',
  'MainReportArgs',
];
/** Several dbt commands may write to one log at the same time. */
const MAX_INVOCATIONS = 32;
/** What may remain of a line once its strings are truncated. */
const MAX_LINE_LENGTH = 1_000_000;
/** A scheduler may put its own prefix before each line. */
const EVENT_START = /\{\s*"(data|info)"/;

interface Invocation {
  last: Event['info'];
  /** The first event of each name. */
  firstEvents: Map<string, Event['data']>;
  results: Map<string, NodeResult>;
  limitMessage: ReturnType<typeof createMessageLimiter>;
}

/**
 * Follows dbt's JSON log, at any log level, without keeping it. Other lines are skipped.
 * `invocations` stays in the order of their latest events.
 */
function readLine(invocations: Invocation[], line: string): void {
  const event = parseEvent(line);
  if (!event) return;
  const { info, data } = event;
  const at = invocations.findLastIndex(({ last }) => last.invocation_id === info.invocation_id);
  const [known] = at < 0 ? [] : invocations.splice(at, 1);
  const { firstEvents = new Map(), results = new Map(), limitMessage = createMessageLimiter() } = known ?? {};
  invocations.push({ last: info, firstEvents, results, limitMessage });
  if (invocations.length > MAX_INVOCATIONS) invocations.shift();

  if (INVOCATION_EVENTS.includes(info.name) && !firstEvents.has(info.name)) firstEvents.set(info.name, data);
  const result = toNodeResult(event);
  if (result) results.set(result.unique_id, limitMessage(result));
}

export function parseLog(log: string): DbtRun | undefined {
  const invocations: Invocation[] = [];
  for (const line of log.split(/[\r\n]+/)) readLine(invocations, line);
  return buildLastRun(invocations);
}

/** Memory does not grow with the file, or with one line. */
export async function readLogFile(file: string): Promise<DbtRun | undefined> {
  const invocations: Invocation[] = [];
  let line = '';
  let longLine: JsonShortener | undefined;
  function endLine(): void {
    readLine(invocations, longLine ? (longLine.end() ?? '') : line);
    [line, longLine] = ['', undefined];
  }
  for await (const chunk of streamText(file)) {
    for (const [index, part] of chunk.split(/[\r\n]/).entries()) {
      if (index > 0) endLine();
      if (longLine) longLine.write(part);
      else if ((line += part).length > MAX_STRING_LENGTH) {
        longLine = new JsonShortener(MAX_LINE_LENGTH);
        longLine.write(line.slice(line.search(EVENT_START)));
      }
    }
  }
  endLine();
  return buildLastRun(invocations);
}

function buildLastRun(invocations: Invocation[]): DbtRun | undefined {
  const invocation = invocations.at(-1);
  if (!invocation) return undefined;
  const { last, firstEvents } = invocation;
  const results = [...invocation.results.values()];
  return {
    metadata: { invocation_id: last.invocation_id, generated_at: last.ts },
    args: {
      target: firstEvents.get('ConcurrencyLine')?.target_name,
      ...parseCommand(firstEvents.get('MainReportArgs')?.args?.invocation_command),
    },
    results,
    error: firstEvents.get('MainEncounteredError')?.exc ?? findErrorOutsideNodes(firstEvents, results),
  };
}

function findErrorOutsideNodes(events: Invocation['firstEvents'], results: NodeResult[]): string | undefined {
  if (results.some(hasFailed)) return undefined;
  const hasEnded = END_EVENTS.some((name) => events.has(name));
  if (!hasEnded && events.has('LogStartLine')) return "dbt's log stops in the middle of the run.";
  if (events.get('CommandCompleted')?.success !== false && !events.has('RunResultError')) return undefined;
  return events.get('RunResultError')?.msg ?? 'dbt failed outside any model or test.';
}

function parseEvent(line: string): Event | undefined {
  const start = line.search(EVENT_START);
  if (start < 0 || !line.includes('"invocation_id"')) return undefined;
  try {
    return eventSchema.parse(JSON.parse(line.slice(start)));
  } catch {
    return undefined;
  }
}

function toNodeResult({ info, data }: Event): NodeResult | undefined {
  if (!data.node_info) return undefined;
  const { unique_id, node_status } = data.node_info;
  if (/^Log(Model|Test|Seed|Snapshot|Function|Freshness)Result$/.test(info.name) && node_status)
    return { unique_id, status: node_status };
  if (info.name === 'NodeFinished' && data.run_result && hasFailed(data.run_result))
    return { unique_id, ...data.run_result };
  return info.name === 'RunResultError' ? { unique_id, status: 'error', message: data.msg } : undefined;
}

/** The logged command has lost its quotes: a selection survives that, and `--vars` does not. */
function parseCommand(command: string | undefined): DbtRun['args'] {
  if (!command) return {};
  const splitFlag = (flag: string) => flag.trim().split(/^([\w-]+)=|\s+/);
  const flags = command.split(/\s(?=-)/).map((flag) => splitFlag(flag).filter(Boolean));
  const has = (name: string) => flags.some(([flag]) => flag === name);
  const flagValues = (...names: string[]) => {
    const values = flags.flatMap(([flag = '', ...rest]) => (names.includes(flag) ? rest : []));
    return values.length > 0 ? values : undefined;
  };
  return {
    select: flagValues('--select', '-s', '--models', '-m'),
    exclude: flagValues('--exclude'),
    selector: flagValues('--selector')?.[0],
    vars: has('--vars') ? undefined : {},
    empty: has('--empty'),
    full_refresh: has('--full-refresh') || undefined,
    warn_error: has('--warn-error') || undefined,
  };
}
