import { z } from 'zod';
import { lenient } from '../../lib/dbt-artifacts.js';
import { type DbtRun, hasFailed } from './dbt-run.js';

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

const ENDINGS = ['EndOfRunSummary', 'CommandCompleted', 'MainEncounteredError'];

/** The last invocation in dbt's JSON log, at any log level. Other lines are skipped. */
export function runFromLog(log: string): DbtRun | undefined {
  const all = log.split(/[\r\n]+/).flatMap(eventsIn);
  const last = all.at(-1)?.info;
  if (!last) return undefined;
  const events = all.filter(({ info }) => info.invocation_id === last.invocation_id);
  const dataOf = (name: string) => events.find(({ info }) => info.name === name)?.data;
  const results = resultsOf(events);
  const hasEnded = ENDINGS.some(dataOf);
  const unexplained = results.some(hasFailed)
    ? undefined
    : dataOf('CommandCompleted')?.success === false || dataOf('RunResultError')
      ? (dataOf('RunResultError')?.msg ?? 'dbt failed outside any model or test.')
      : undefined;
  const isCutShort = !hasEnded && dataOf('LogStartLine') && !results.some(hasFailed);
  return {
    metadata: { invocation_id: last.invocation_id, generated_at: last.ts },
    args: {
      target: dataOf('ConcurrencyLine')?.target_name,
      ...argsOf(dataOf('MainReportArgs')?.args?.invocation_command),
    },
    results,
    error:
      dataOf('MainEncounteredError')?.exc ??
      (isCutShort ? "dbt's log stops in the middle of the run." : unexplained),
  };
}

function eventsIn(line: string): Event[] {
  // A scheduler may put its own prefix before each line.
  const start = line.search(/\{\s*"(data|info)"/);
  if (start < 0 || !line.includes('"invocation_id"')) return [];
  try {
    return [eventSchema.parse(JSON.parse(line.slice(start)))];
  } catch {
    return [];
  }
}

function resultsOf(events: Event[]): DbtRun['results'] {
  const results = new Map<string, DbtRun['results'][number]>();
  for (const { info, data } of events) {
    if (!data.node_info) continue;
    const { unique_id, node_status } = data.node_info;
    if (/^Log(Model|Test|Seed|Snapshot|Function|Freshness)Result$/.test(info.name) && node_status) {
      results.set(unique_id, { unique_id, status: node_status });
    } else if (info.name === 'NodeFinished' && data.run_result && hasFailed(data.run_result)) {
      results.set(unique_id, { unique_id, ...data.run_result });
    } else if (info.name === 'RunResultError') {
      results.set(unique_id, { unique_id, status: 'error', message: data.msg });
    }
  }
  return [...results.values()];
}

/** The logged command has lost its quotes: a selection survives that, and `--vars` does not. */
function argsOf(command: string | undefined): DbtRun['args'] {
  if (!command) return {};
  const flags = command.split(/\s(?=-)/).map((flag) =>
    flag
      .trim()
      .split(/^([\w-]+)=|\s+/)
      .filter(Boolean),
  );
  const has = (name: string) => flags.some(([flag]) => flag === name);
  const valuesOf = (...names: string[]) => {
    const values = flags.flatMap(([flag = '', ...rest]) => (names.includes(flag) ? rest : []));
    return values.length > 0 ? values : undefined;
  };
  return {
    select: valuesOf('--select', '-s', '--models', '-m'),
    exclude: valuesOf('--exclude'),
    vars: has('--vars') ? undefined : {},
    empty: has('--empty'),
  };
}
