// Separates failures caused by the sandbox's limits from real ones. A limit is never a root cause or a verdict.
import type { Failure } from '../../lib/contracts/run-spec.js';
import type { ParsedError } from '../sandbox/errors.js';
import type { Warehouse } from '../sandbox/warehouse.js';
import { type Build, type Fault, faultName, type Pipeline, wrapBuilds } from './pipeline.js';

/** dbt's errors for something that production has and the sandbox lacks, each with its explanation. */
const DBT_LIMITS: [RegExp, (found: string) => string][] = [
  [
    /Env var required but not provided: '(\w+)'/,
    (name) =>
      `dbt was not given ${name}. Set it, and list it in the pipeline's "variables" if it has that list.`,
  ],
  [
    /Plugin '?([\w.-]+)'? not found/,
    (name) => `the sandbox does not load the profile's plugins, such as ${name}.`,
  ],
  [/No module named '([\w.]+)'/, (name) => `the Python that runs dbt here has no module ${name}.`],
  [
    /(?:FileNotFound|Permission|OS)Error: (.*)/,
    (detail) => `in the sandbox, Python sees only the files in git and cannot write others (${detail}).`,
  ],
  [/Could not find adapter type (\w+)/, (type) => `dbt-${type} is not installed with dbt. Install it.`],
  [
    /(dbt (?:expects|found) \d+ package\(s\))/,
    () => "dbt's packages are not all installed. Run `dbt deps` in the checkout.",
  ],
  [
    /Installed version of dbt: =?(\S+)/,
    (version) => `the project does not accept dbt ${version}. Set MIDWATCH_DBT to production's dbt.`,
  ],
  [
    /^dbt was killed by (\w+)/,
    (signal) => `dbt was killed by ${signal}. The machine may have run out of memory.`,
  ],
];

export function withLimits(pipeline: Pipeline, warehouse: Warehouse, production: Failure): Pipeline {
  const { parseError } = warehouse.dialect;
  const findLimit = (error: string) =>
    isSameError(parseError(error), parseError(production.error ?? ''))
      ? undefined
      : explainLimit(parseError(error), warehouse);
  function markLimits(build: Build): Build {
    for (const [id, result] of build.results)
      if (result.status === 'fail')
        result.limit =
          findLimit(result.message) ?? pythonLimit(build, id, parseError(result.message), production);
    if (build.fatal) build.fatal.limit = findLimit(build.fatal.error);
    return build;
  }
  return wrapBuilds(pipeline, (run) => run().then(markLimits));
}

export function describeLimit(fault: Fault): string {
  return `midwatch could not run ${faultName(fault)}: ${fault.limit}`;
}

/** A Python model can read anything, and what it lacks here can show as any error. */
function pythonLimit(
  { graph }: Build,
  id: string,
  error: ParsedError,
  production: Failure,
): string | undefined {
  const [node, failed] = [graph.get(id), production.node ? graph.find(production.node) : undefined];
  if (!node?.file?.endsWith('.py') || !failed || failed === node) return undefined;
  const hasPassed = graph.upstream([failed]).includes(node) && !production.nodes?.includes(id);
  return hasPassed
    ? `it passed in production's run, and in the sandbox Python sees only the files in git (${error.summary}).`
    : undefined;
}

/** If so, the sandbox has reproduced production's failure. */
function isSameError(error: ParsedError, production: ParsedError): boolean {
  // A Python traceback ends with the error.
  const keyLines = [error.summary, ...(error.message.match(/^\s*\w+Error: .*/gm) ?? [])];
  return (
    keyLines.every((line) =>
      production.message.includes(line.trim().replace(/^(Python model failed: )?(\w+Error: )?/, '')),
    ) ||
    (error.is('out_of_memory') && production.is('out_of_memory'))
  );
}

function explainLimit(error: ParsedError, warehouse: Warehouse): string | undefined {
  const own = warehouse.findLimit?.(error.message);
  if (own) return own;
  for (const [pattern, describe] of DBT_LIMITS) {
    const found = pattern.exec(error.message)?.[1];
    if (found) return describe(found);
  }
  if (error.is('out_of_memory')) return 'the sandbox ran out of memory.';
  if (!error.is('access_denied')) return undefined;
  const isDenial = (line: string) => warehouse.dialect.parseError(line).is('access_denied');
  const denial = error.message.split('\n').find(isDenial)?.trim() ?? '';
  // midwatch's own permission errors are whole sentences.
  return (
    /Permission Error: ((?!Cannot |Scanning |File system ).*\.)$/.exec(denial)?.[1] ??
    `the sandbox does not allow this access (${error.summary}).`
  );
}
