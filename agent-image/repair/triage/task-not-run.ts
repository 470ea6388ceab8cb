import type { Failure } from '../../../lib/contracts/run-spec.js';
import { clip } from '../../../lib/util/text.js';
import type { Conclusion } from '../../agent/task.js';
import { maskError } from '../../lineage/private-errors.js';
import type { Node } from '../../pipelines/graph.js';
import { type Build, type Fault, listFaults } from '../../pipelines/pipeline.js';
import { sameName } from '../../sql/names.js';
import type { TaskFailure, Workspace } from '../../workspace.js';
import { describeScope } from './reproduce.js';

const MAX_STATEMENT = 1000;

/** A task, and why the sandbox cannot run it. */
interface UnrunTask {
  task: string;
  why: string;
  node?: Node;
}

/**
 * The sandbox cannot run a task, so all that is known of its failure is in the warehouse's history. `first` is the
 * build's main fault, if it has one.
 */
export async function taskNotRun(
  workspace: Workspace,
  build: Build,
  first?: Fault,
): Promise<Conclusion | undefined> {
  const { failure, pipeline } = workspace.job.spec;
  const unrun = listUnrunTasks(failure, build, first);
  if (!unrun[0]) return undefined;
  const history = await readHistory(
    workspace,
    build,
    unrun.map(({ task }) => task),
  );
  const { task, why, node } = unrun.find((each) => sameName(each.task, history?.task ?? '')) ?? unrun[0];
  const file = node?.file;

  const { error, statement, role, query_id, at } = history ?? {};
  const owner = node?.owner ?? pipeline.owner ?? (role && `role ${role}`);
  const sentences = [
    error
      ? `${task} failed in production${at ? ` at ${at}` : ''} with: ${clip(error.replace(/\s+/g, ' '), 700).replace(/(?<![.!?])$/, '.')}`
      : `midwatch could not find a failed run of ${task} in the task history, which can lag by 45 minutes.`,
    error &&
      (statement
        ? `The query history shows the statement that failed, here without its literals: \`${clip(statement, MAX_STATEMENT)}\`.`
        : 'midwatch could not get the statement that failed from the query history.'),
    `The cause is not established, and no fix was tried, because midwatch could not run the task: ${why}`,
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
    ...describeScope(workspace, build),
    next_step: `${owner ? `Ask ${owner} to start` : 'No owner is known. Start'} from the ${statement ? 'failing statement' : "task's history"}${file ? ` and ${file}` : ''}.`,
  };
  return { outcome: 'escalate', diagnosis };
}

function listUnrunTasks(
  { node: name, task_run }: Failure,
  build: Build,
  first: Fault | undefined,
): UnrunTask[] {
  const named = name ? build.graph.find(name) : undefined;
  if (name && !named)
    return task_run?.task === name ? [{ task: name, why: 'no file of the pipeline defines it.' }] : [];
  // Another task that cannot run may be all that kept the named one from running.
  if (!first?.limit || !first.node?.task || (named && named.task !== first.node.task)) return [];
  return (named ? [first] : listFaults(build)).flatMap(({ node, limit }) =>
    node?.task && limit ? { task: node.task, why: limit, node } : [],
  );
}

/** The trigger's account is the newest. Without one, the run looks for itself. */
async function readHistory(
  workspace: Workspace,
  { graph }: Build,
  tasks: string[],
): Promise<Partial<TaskFailure> | undefined> {
  const { node, error, task_run } = workspace.job.spec.failure;
  if (node && error && task_run?.task === node) return { ...task_run, error };
  const found = await workspace.findTaskFailure?.(tasks);
  const masked = found && { ...found, error: await maskError(workspace, graph, found.error) };
  if (!node || !error) return masked;
  // The history may be of an earlier failure.
  const isSame = masked && (error.includes(masked.error) || masked.error.includes(error));
  return isSame ? masked : { error };
}
