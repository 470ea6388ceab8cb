import type { Failure } from '../../../lib/contracts/run-spec.js';
import { clip } from '../../../lib/util/text.js';
import type { Conclusion } from '../../agent/task.js';
import { describeLimit } from '../../pipelines/limits.js';
import { type Build, type Fault, faultsOf, nameOfFault } from '../../pipelines/pipeline.js';
import type { Dialect } from '../../sandbox/dialect.js';
import type { Workspace } from '../../workspace.js';

const MAX_LISTED = 5;

/** A sandbox limit kept the failed node from running, so the cause in production is unknown. */
export function notRun({ job, warehouse }: Workspace, build: Build, fault: Fault): Conclusion {
  const { failure } = job.spec;
  const node = failure.node ? build.graph.find(failure.node) : undefined;
  const name = node?.name ?? failure.node;
  const production =
    productionError(warehouse.dialect, failure, name) ?? 'The production error is not known.';
  const diagnosis = {
    title: `midwatch could not run ${nameOfFault(fault)}`,
    root_cause: `Not established. ${production} ${describeLimit(fault)} That is a limit of midwatch's sandbox, and not the cause of the failure.`,
    symptom: name && failure.error ? { node: name, file: node?.file, error: failure.error } : undefined,
    evidence: limitsOf(build).filter((limit) => !limit.endsWith(describeLimit(fault))),
    tried: [],
    found_by: 'triage',
    next_step: 'Start from the production error. If you can remove the limit, run midwatch again.',
  };
  return { outcome: 'escalate', diagnosis };
}

export function productionError(dialect: Dialect, { error }: Failure, name = 'The run'): string | undefined {
  return (
    error &&
    `${name} failed in production with: ${clip(dialect.parseError(error).summary, 500).replace(/(?<![.!?])$/, '.')}`
  );
}

/** Evidence lines for the nodes that a sandbox limit kept from running. */
export function limitsOf(build: Build): string[] {
  return faultsOf(build)
    .filter(({ limit }) => limit)
    .slice(0, MAX_LISTED)
    .map((fault) => `Not checked: ${describeLimit(fault)}`);
}
