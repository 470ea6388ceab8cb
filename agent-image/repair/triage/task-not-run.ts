import { clip } from '../../../lib/util/text.js';
import type { Conclusion } from '../../agent/task.js';
import { maskError } from '../../lineage/private-errors.js';
import type { Node } from '../../pipelines/graph.js';
import { type Build, type Fault, listFaults } from '../../pipelines/pipeline.js';
import type { TaskFailure, Workspace } from '../../workspace.js';

const MAX_STATEMENT = 1000;

/** The sandbox cannot run a task, so all that is known of its failure is in the warehouse's history. */
export async function taskNotRun(workspace: Workspace, build: Build, first: Fault): Promise<Conclusion | undefined> {
  const { graph } = build;
  const { failure, pipeline } = workspace.job.spec;
  const named = failure.node ? graph.find(failure.node) : undefined;
  // Another task that cannot run may be all that kept the named one from running.
  if (!first.node?.task || (named && named.task !== first.node.task)) return undefined;
  const candidates = failure.node ? [first] : listFaults(build).filter(({ node, limit }) => limit && node?.task);
  const history = await readHistory(workspace, build, candidates.flatMap(({ node }) => node ?? []));
  const isOf = ({ node }: Fault) => node?.task === graph.find(history?.task ?? '')?.task;
  const { node = first.node, limit } = candidates.find(isOf) ?? first;
  const { task = node.name, file } = node;

  const { error, statement, role, query_id, at } = history ?? {};
  const owner = node.owner ?? pipeline.owner ?? (role && `role ${role}`);
  const sentences = [
    error
      ? `${task} failed in production${at ? ` at ${at}` : ''} with: ${clip(error.replace(/\s+/g, ' '), 700).replace(/(?<![.!?])$/, '.')}`
      : `midwatch could not find a failed run of ${task} in the task history, which can lag by 45 minutes.`,
    error &&
      (statement
        ? `The query history shows the statement that failed, here without its literals: \`${clip(statement, MAX_STATEMENT)}\`.`
        : 'midwatch could not get the statement that failed from the query history.'),
    `The cause is not established, and no fix was tried, because midwatch could not run the task: ${limit}`,
  ];
  const diagnosis = {
    title: error ? `${task} fails, and midwatch cannot run it` : `midwatch could not run ${task}`,
    root_cause: sentences.filter(Boolean).join(' '),
    symptom: error ? { node: task, file, error } : undefined,
    evidence: [
      query_id && `The query id of the failed run is ${query_id}.`,
      role && `The role ${role} owns the task.`,
    ].filter((line) => typeof line === 'string'),
    tried: [],
    owner,
    found_by: 'triage',
    next_step: `${owner ? `Ask ${owner} to start` : 'Start'} from the ${statement ? 'failing statement' : "task's history"} and ${file}.${owner ? '' : ' No owner is known: add that file to CODEOWNERS.'}`,
  };
  return { outcome: 'escalate', diagnosis };
}

/** The trigger's account is the newest. Without one, the run looks for itself. */
async function readHistory(workspace: Workspace, { graph }: Build, nodes: Node[]): Promise<Partial<TaskFailure> | undefined> {
  const { node, error, task_run } = workspace.job.spec.failure;
  if (node && error && task_run?.task === node) return { ...task_run, error };
  const found = await workspace.findTaskFailure?.(nodes.flatMap(({ task }) => task ?? []));
  const masked = found && { ...found, error: await maskError(workspace, graph, found.error) };
  if (!node || !error) return masked;
  // The history may be of an earlier failure.
  const isSame = masked && (error.includes(masked.error) || masked.error.includes(error));
  return isSame ? masked : { error };
}
